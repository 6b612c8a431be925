# Networks on panels, whose structure is chosen.
source(system.file("bench", "unit-tasks.R", package = "nnmix"), local = TRUE)

panel_fit <- function(formula, data, k, ...) {
  fit_mixture(formula, data, k, ..., seed = 1, workers = 2)
}

test_that("classes hidden under the units' levels are found, near the true model's score", {
  m <- panel_fit(y ~ . | id, task_hidden_classes()$data, 3, time = time, restarts = 5)
  test <- task_hidden_classes(1200, 2)
  expect_gt(adjusted_rand(predict(m, test$data, "cluster"), test$class), 0.88)
  expect_gt(logLik(m, test$data) / 9600, test$oracle - 0.08)
  expect_identical(
    open_mixture(m)$structure[c("random", "serial")],
    list(random = 2L, serial = FALSE)
  )
  expect_length(summary(m)$advice[c("classes_add_nothing", "few_groups")] |> na.omit(), 0)
  later <- test$data[test$data$time > 4, ]
  cdf <- predict(m, later, "cdf", given = test$data[test$data$time <= 4, ])
  expect_close(mean(abs(cdf - 0.5) < 0.45), 0.9, 0.025)
})

test_that("in one population the classes share a network, and the summary says they add nothing", {
  m <- suppressWarnings(
    panel_fit(y ~ . | id, task_one_population(40)$data, 3, time = time, restarts = 3),
    classes = "nnmix_identical_classes"
  )
  one <- panel_fit(y ~ . | id, task_one_population(40)$data, 1, time = time)
  test <- task_one_population(500, 2)$data
  expect_gt(logLik(m, test) / 4000, logLik(one, test) / 4000 - 0.05)
  expect_identical(m$starts$kind[m$starts$status == "best"], "shared network")
  expect_output(print(summary(m)), "Within a class: .*Chosen on held-out.*classes add nothing")
  expect_length(sigma(m), 3)
  refits <- suppressWarnings(bootstrap_mixture(m, 4, seed = 1, workers = 2))$fits
  expect_identical(refits[[1]][c("structure", "choices")], m[c("structure", "choices")])
})

test_that("no structure is chosen where none helps, nor where the user has said", {
  data <- transform(task_panel(60)$data, time = 1:5, y = sin(2 * x1) + rnorm(300, sd = 0.3))
  chosen <- panel_fit(y ~ x1 | id, data, 1, time = time)
  expect_true(is_plain(open_mixture(chosen)$structure))
  independent <- panel_fit(y ~ x1 | id, data, 1, random = FALSE)
  expect_identical(open_mixture(chosen)$experts, open_mixture(independent)$experts)
  data <- task_one_population(40)$data
  untuned <- panel_fit(y ~ . | id, data, 1, time = time, control = mixture_control(tune = FALSE))
  expect_true(is_plain(open_mixture(untuned)$structure))
  given <- panel_fit(y ~ . | id, data, 1, time = time, random = FALSE, dispersion = "constant")
  expect_identical(open_mixture(given)$structure, replace(plain_structure(), "serial", TRUE))
})

test_that("a network is not clearly worse than a linear expert where the truth is linear", {
  draw <- function(groups, seed) {
    data <- task_one_population(groups, seed)$data
    transform(data, y = y - sin(1.5 * x1) + x1 + 0.5 * id %% 2, treated = id %% 2)
  }
  test <- draw(500, 9)
  gaps <- sapply(1:4, function(seed) {
    data <- draw(40, seed)
    linear <- linear_mixture(y ~ . | id, data, 1, time = time, random = ~1, serial = TRUE)
    told <- panel_fit(
      y ~ . | id,
      data,
      1,
      time = time,
      random = ~1,
      serial = TRUE,
      dispersion = "constant"
    )
    untold <- panel_fit(y ~ . | id, data, 1, time = time)
    (c(logLik(told, test), logLik(untold, test)) - logLik(linear, test)) / 4000
  })
  expect_gt(min(gaps[1, ]), -0.01)
  # The linear expert is told the true structure, which forty groups do not always reveal.
  expect_gt(mean(gaps[2, ]), -0.02)
})

test_that("counts get a random intercept, in full batches and in mini-batches of whole groups", {
  set.seed(1)
  data <- data.frame(id = sample(rep(1:80, 6)), x = runif(480, -2, 2))
  data$y <- rpois(480, exp(1 + sin(2 * data$x) + rnorm(80, sd = 0.7)[data$id]))
  grid <- data.frame(x = seq(-1.8, 1.8, 0.2))
  controls <- list(mixture_control(), mixture_control(batch_size = 32, tune = FALSE))
  for (i in 1:2) {
    m <- panel_fit(
      y ~ x | id,
      data,
      1,
      family = "poisson",
      random = if (i == 2) ~1,
      control = controls[[i]]
    )
    expect_close(variance_table(open_mixture(m))[["sd__(Intercept)"]], 0.7, 0.15)
    expect_close(log(predict(get_expert(m, 1), grid)), 1 + sin(2 * grid$x), 0.35)
  }
})

test_that("fold_by counts the shocks that all groups share in the spread", {
  set.seed(1)
  data <- expand.grid(year = 1:12, id = 1:40)
  data$y <- 0.1 * data$year + rep(c(1, -1, -1, 1), 3)[data$year] + rnorm(480, sd = 0.3)
  by_group <- panel_fit(y ~ year | id, data, 1)
  # Twelve years are few, and on some folds a network guesses part of their pattern.
  by_year <- lapply(1:5, function(seed) {
    fit_mixture(y ~ year | id, data, 1, time = FALSE, fold_by = year, seed = seed, workers = 1)
  })
  expect_lt(sigma(by_group), 0.5)
  expect_gt(median(sapply(by_year, sigma)), 0.9)

  # For one linear class, a held-out year is scored by the conditional normal density.
  data$y <- data$y + rnorm(40)[data$id]
  data <- subset(data, year <= 3)
  choice <- select_mixture(y ~ 1 | id, data, 1, random = ~1, fold_by = year, seed = 1, workers = 1)
  scores <- vapply(
    1:3,
    function(held) {
      past <- subset(data, year != held)
      m <- linear_mixture(y ~ 1 | id, past, 1, random = ~1)
      mean(predict(m, subset(data, year == held), "log_density", given = past))
    },
    0
  )
  expect_close(choice$table[c("held_out", "se")], c(mean(scores), sd(scores) / sqrt(3)), 1e-5)
})

test_that("matrices take a time, and give what the formula does", {
  data <- task_one_population(30)$data
  x <- as.matrix(data[1:2])
  m <- panel_fit(x, data$y, 1, group = data$id, time = data$time)
  by_formula <- panel_fit(y ~ x1 + x2 | id, data, 1, time = time)
  expect_equal(logLik(m, x, y = data$y, group = data$id, time = data$time), logLik(by_formula))
  past <- list(x = x[1:4, ], y = data$y[1:4], group = data$id[1:4], time = data$time[1:4])
  expect_equal(
    predict(m, x[5:8, ], "quantile", given = past, group = data$id[5:8], time = data$time[5:8]),
    predict(by_formula, data[5:8, ], "quantile", given = data[1:4, ])
  )
})

test_that("a chosen structure is the same on threads, on a cluster and from a checkpoint", {
  fits <- in_subprocess({
    library(nnmix)
    cluster <- parallel::makeCluster(2)
    on.exit(parallel::stopCluster(cluster))
    folder <- tempfile()
    control <- mixture_control(max_iterations = 6)
    fit <- function(...) {
      suppressWarnings(fit_mixture(
        weight ~ Time | Chick,
        ChickWeight,
        2,
        time = Time,
        restarts = 2,
        seed = 1,
        control = control,
        ...
      ))
    }
    first <- fit(workers = 2, checkpoint = folder)
    unlink(list.files(folder, "^job-[0-3]", full.names = TRUE))
    list(first, fit(workers = cluster), fit(workers = 1, checkpoint = folder))
  })
  expect_true(ties_rows(open_mixture(fits[[1]])$structure))
  expect_identical(fits[2:3], fits[c(1, 1)])
})

test_that("plots join a unit's points in the order of time", {
  m <- linear_mixture(
    weight ~ Time + Diet | Chick,
    ChickWeight[578:1, ],
    1,
    random = ~Time,
    time = Time
  )
  joins <- model_figure(m, NULL)$joins
  chicks <- split(ChickWeight, ChickWeight$Chick)
  steps <- do.call(rbind, lapply(chicks, function(one) cbind(diff(one$Time), diff(one$weight))))
  expect_identical(unique(joins$panel), 1L)
  expect_close(sort(joins$xend - joins$x), sort(steps[, 1]), 1e-9)
  expect_close(sort(joins$yend - joins$y), sort(steps[, 2]), 1e-6)
})

test_that("chosen random curves go on as lines beyond the training times", {
  recipe <- list(from_time = TRUE, names = c("intercept", "t", "square", "cube"), range = c(1, 9))
  columns <- random_columns(recipe, list(time = c(-20, 1, 5, 9, 30)))
  expect_identical(columns[, 1], c(-20, 1, 5, 9, 30))
  expect_equal(columns[, -1], cbind(c(1, 1, 0, 1, 1), c(-0.4, -0.4, 0, 0.4, 0.4)))
})
