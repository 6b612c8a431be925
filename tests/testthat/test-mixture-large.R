# A large design is read in place if it is well conditioned, and made orthogonal if not.

large_table <- function(rows = 30000) {
  withr::with_seed(1, {
    x <- matrix(rnorm(rows * 8, 50, 3), rows)
    class <- sample(2, rows, TRUE)
    link <- (x[, 1] - 50) * c(0.2, -0.2)[class] + x[, 2] / 50
    data.frame(x, y = link + rnorm(rows, sd = 0.2), count = rpois(rows, exp(link)), class = class)
  })
}

test_that("with one class and many rows, the fit is that of lm() and glm() at any conditioning", {
  data <- large_table()
  noise <- withr::with_seed(2, rnorm(nrow(data)))
  for (distance in c(3, 0.1, 1e-4, 0)) {
    data$X8 <- data$X7 + distance * noise
    for (formula in c(y ~ . - count - class, y ~ 0 + . - count - class)) {
      m <- linear_mixture(formula, data, 1)
      expect_equal(coef(m), coef(lm(formula, data)), tolerance = 1e-7)
      expect_close(logLik(m), logLik(lm(formula, data)), 1e-6)
    }
    formula <- count ~ . - y - class
    peer <- glm(formula, poisson, data, control = glm.control(1e-10))
    expect_equal(
      coef(linear_mixture(formula, data, 1, family = poisson)),
      coef(peer),
      tolerance = 1e-6
    )
  }
})

test_that("a design in place and its orthogonal copy lead to one mixture, with weights too", {
  data <- large_table()
  x <- as.matrix(data[1:8])
  for (weights in list(NULL, rep_len(0:2, nrow(x)))) {
    # An aliased column adds nothing, but calls for the copy.
    fits <- lapply(list(x, cbind(x, twin = x[, 1])), function(x) {
      linear_mixture(x, data$y, 2, weights = weights, restarts = 3)
    })
    expect_close(fits[[1]]$log_lik, fits[[2]]$log_lik, 1e-4)
    expect_close(fitted(fits[[1]]), fitted(fits[[2]]), 1e-5)
    expect_close(sort(coef(fits[[1]])[c("class1:X1", "class2:X1")]), c(-0.2, 0.2), 0.01)
  }
})

test_that("on many rows, each iteration is that of EM by lm.wfit()", {
  data <- large_table()
  start <- withr::with_seed(3, ifelse(runif(nrow(data)) < 0.8, data$class, 3))
  # In the second design, one class soon holds little but the marked rows.
  for (apart in c(FALSE, TRUE)) {
    marked <- seq_len(nrow(data)) <= 3000
    x <- cbind(as.matrix(data[1:8]), marked)
    y <- data$y + apart * marked * 40 * (1 + data$X2 / 10)
    classes <- if (apart) replace(start, marked, rep_len(1:3, 3000)) else start
    posterior <- diag(3)[classes, ]
    for (iteration in 1:8) {
      joint <- apply(posterior, 2, function(w) {
        # Its own fitted values are rounding error where a weight is nearly zero.
        errors <- c(y - cbind(1, x) %*% lm.wfit(cbind(1, x), y, w)$coefficients)
        mean(w) * dnorm(errors, sd = sqrt(weighted.mean(errors^2, w)))
      })
      posterior <- joint / rowSums(joint)
    }
    control <- mixture_control(max_iterations = 8, tolerance = 0, start = classes)
    m <- suppressWarnings(linear_mixture(x, y, 3, control = control))
    expect_equal(m$log_lik, sum(log(rowSums(joint))), tolerance = 1e-9)
  }
})

test_that("wide linear experts stop their starts early only if those agree, at the same optimum", {
  set.seed(1)
  x <- random_array(900, 70)
  class <- rep(1:2, 450)
  y <- 6 * class + rowSums(x * random_array(2, 70)[class, ]) / 4 + rnorm(900, sd = 0.3)
  quick <- linear_mixture(x, y, 2)
  expect_identical(nrow(quick$starts), 12L)
  expect_close(logLik(quick), logLik(linear_mixture(x, y, 2, restarts = 30)), 1e-4)
  # The solver is iterative at this width, so its answer is held to weighted least squares.
  posterior <- predict(quick, type = "posterior")
  exact <- lapply(1:2, function(j) coef(lm(y ~ x, weights = posterior[, j])))
  expect_close(coef(quick), exact, 1e-4)
  noise <- suppressWarnings(linear_mixture(
    x,
    rnorm(900),
    2,
    control = mixture_control(max_iterations = 5)
  ))
  expect_identical(nrow(noise$starts), 60L)
})

test_that("a factor of many levels gives weighted least squares, however its rows are ordered", {
  set.seed(4)
  data <- data.frame(x = rnorm(2100), site = factor(rep(1:70, each = 30)), class = 1:2)
  data$y <- with(data, 8 * class + (2 * class - 3) * x + rnorm(70)[site] + rnorm(2100, sd = 0.3))
  data$weight <- sample(0:3, 2100, TRUE, c(0.02, 0.5, 0.3, 0.18))
  for (rows in list(data, data[sample(2100), ])) {
    control <- mixture_control(start = rows$class)
    m <- fit_mixture(
      y ~ x + site,
      rows,
      2,
      expert = net_linear(),
      weights = weight,
      control = control
    )
    posterior <- predict(m, rows, "posterior")
    exact <- lapply(1:2, function(j) {
      coef(lm(y ~ x + site, rows, weights = weight * posterior[, j]))
    })
    expect_close(coef(m), exact, 1e-3)
  }
})

test_that("a likelihood with many coefficients reaches its maximum though information is reused", {
  set.seed(2)
  x <- random_array(1500, 50)
  y <- rpois(1500, exp(x %*% rnorm(50, sd = 0.1)))
  expect_close(coef(linear_mixture(x, y, 1, "poisson")), coef(glm(y ~ x, poisson)), 1e-5)
})

test_that("long groups are thinned for the search alone, in stretches of time", {
  set.seed(3)
  data <- data.frame(id = rep(1:20, each = 300), t = sample(300), x = runif(6000, -2, 2))
  data$y <- ifelse(data$id <= 12, sin(2 * data$x), data$x) + rnorm(6000, sd = 0.3)
  control <- mixture_control(search_rows = 1000, tune = FALSE)
  m <- fit_mixture(
    y ~ x | id,
    data,
    2,
    time = t,
    restarts = 3,
    control = control,
    seed = 1,
    workers = 1
  )
  expect_equal(c(m$sizes), c(3600, 2400), ignore_attr = TRUE)
  expect_close(sigma(m), c(0.3, 0.3), 0.02)
  expect_close(c(m$held_out[["mixture"]], tail(m$trace, 1)), rep(logLik(m) / 6000, 2), 0.05)
  expect_close(max(m$starts$score), logLik(m) / 6000, 0.05)

  m <- open_mixture(m)
  search <- list(plan = new_plan(m$model, m$rows, 1L), progress = new_progress())
  thinned <- with_thinned_groups(search)
  kept <- data[thinned$plan$row_weights > 0, ]
  expect_true(all(table(kept$id) == 100))
  expect_true(all(table(kept$id, (kept$t - 1) %/% 10) %in% c(0, 10)))
  expect_identical(with_whole_groups(thinned)$plan, search$plan)
})
