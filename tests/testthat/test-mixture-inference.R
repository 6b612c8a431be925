test_that("select_mixture() finds two classes of networks, and one where there is one", {
  skip_on_cran()
  set.seed(1)
  data <- data.frame(x = runif(300, -2, 2), id = rep(1:100, 3))
  data$one <- sin(2 * data$x) + rnorm(300, sd = 0.3)
  data$two <- data$one + (data$id %% 2) * (data$x^2 - 1)
  choose <- function(formula) {
    select_mixture(
      formula,
      data,
      1:3,
      restarts = 4,
      seed = 1,
      workers = 2,
      control = mixture_control(tune = FALSE)
    )
  }
  expect_identical(choose(one ~ x)$best$k, 1L)
  expect_identical(choose(two ~ x | id)$best$k, 2L)
})

test_that("its table holds true cross-validation, and BIC for linear experts", {
  choice <- select_mixture(
    dist ~ speed,
    cars,
    1,
    expert = net_linear(),
    folds = 50,
    seed = 1,
    workers = 1
  )
  scores <- vapply(
    1:50,
    function(i) {
      peer <- lm(dist ~ speed, cars[-i, ])
      dnorm(cars$dist[i], predict(peer, cars[i, ]), sqrt(mean(resid(peer)^2)), log = TRUE)
    },
    0
  )
  expect_close(
    choice$table[c("held_out", "se", "BIC")],
    c(mean(scores), sd(scores) / sqrt(50), BIC(lm(dist ~ speed, cars))),
    1e-8
  )
  expect_identical(summary(choice, workers = 1), summary(choice$best, workers = 1))

  choice <- select_mixture(
    waiting ~ 1,
    faithful,
    1:3,
    criterion = "ICL",
    restarts = 4,
    seed = 1,
    workers = 2
  )
  expect_identical(
    choice$best,
    fit_mixture(waiting ~ 1, faithful, 2L, restarts = 4, seed = 1, workers = 1)
  )
  expect_gt(choice$table$ICL[2], choice$table$BIC[2])
  expect_output(print(choice), "k = 2")
})

test_that("the bootstrap agrees with the information matrix, with classes aligned", {
  data <- package_data("NPreg", "flexmix")
  m <- linear_mixture(yn ~ x + I(x^2) | id2, data, 2)
  resampled <- bootstrap_mixture(m, 200, seed = 1, workers = 2)
  width <- function(limits) limits[1:6, 2] - limits[1:6, 1]
  expect_close(width(confint(resampled)) / width(confint(m)), rep(1, 6), 0.35)
  expect_gt(min(resampled$stability), 0.95)
  bands <- predict(resampled, data.frame(x = c(2, 5)))
  expect_true(all(bands$lower < bands$estimate & bands$estimate < bands$upper))
})

test_that("classes are matched by the best permutation", {
  set.seed(1)
  orders <- as.matrix(expand.grid(rep(list(1:5), 5)))
  orders <- orders[apply(orders, 1, anyDuplicated) == 0, ]
  for (trial in 1:10) {
    gain <- matrix(runif(25), 5)
    total <- function(order) sum(gain[cbind(1:5, order)])
    expect_equal(total(best_matching(gain)), max(apply(orders, 1, total)))
  }
})

test_that("95% intervals for linear coefficients cover", {
  skip_on_cran()
  covered <- vapply(
    1:150,
    function(seed) {
      set.seed(seed)
      data <- data.frame(x = runif(300, -2, 2))
      data$y <- ifelse(runif(300) < 0.7, 1 + 2 * data$x, 3 - data$x) + rnorm(300)
      limits <- confint(linear_mixture(y ~ x, data, 2, restarts = 4, seed = seed))
      mean(limits[, 1] < c(1, 2, 3, -1) & c(1, 2, 3, -1) < limits[, 2])
    },
    0
  )
  expect_close(mean(covered), 0.95, 0.03)
})

test_that("the bootstrap test rejects one class only where there are two", {
  test <- function(data) {
    anova(linear_mixture(waiting ~ 1, data, 2, restarts = 3), times = 19, seed = 1, workers = 2)
  }
  expect_close(
    test(faithful)[2, c("statistic", "Pr(>LR)")],
    c(2 * (1095.2888 - 1034.00175), 0.05),
    1e-3
  )
  expect_gt(test(data.frame(waiting = qnorm(ppoints(100))))[2, "Pr(>LR)"], 0.2)

  # For nested regressions the simulated law is known.
  table <- anova(
    linear_mixture(mpg ~ wt + drat, mtcars, 1),
    linear_mixture(mpg ~ wt, mtcars, 1),
    times = 400,
    seed = 1,
    workers = 1
  )
  expect_close(table[2, "Pr(>LR)"], anova(lm(mpg ~ wt + drat, mtcars))["drat", "Pr(>F)"], 0.07)
})
