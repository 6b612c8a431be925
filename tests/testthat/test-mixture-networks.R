score <- function(m, test) {
  c(
    log_lik = c(logLik(m, test$data)) / nrow(test$data),
    rand = adjusted_rand(predict(m, test$data, "cluster"), test$class),
    cover = mean(abs(residuals(m, newdata = test$data)) < qnorm(0.95))
  )
}

test_that("the defaults find the classes of the three simulated tasks", {
  skip_on_cran()
  panel <- fit_mixture(y ~ . | id, task_panel()$data, 3, seed = 1, workers = 2)
  gated <- fit_mixture(
    y ~ . - id,
    task_gated()$data,
    3,
    gate = ~ x1 + x2 + x3 + x4 + x5,
    seed = 1,
    workers = 2
  )
  choice <- fit_mixture(y ~ . | id, task_choice()$data, 2, "binomial", seed = 1, workers = 2)
  scores <- cbind(
    score(panel, task_panel(2400, 2)),
    score(gated, task_gated(12000, 2)),
    score(choice, task_choice(2000, 2))
  )
  expect_true(all(scores["log_lik", ] > c(-1.15, -1.19, -0.495)))
  expect_true(all(scores["rand", ] > c(0.88, 0.75, 0.74)))
  expect_close(scores["cover", ], rep(0.9, 3), 0.03)
  # The reported held-out figure is near the truth, and ahead of its yardsticks.
  expect_close(c(panel$held_out[1], gated$held_out[1]), scores["log_lik", 1:2], 0.1)
  expect_identical(names(which.max(gated$held_out)), "mixture")
  expect_false(is.unsorted(rev(round(panel$shares, 2))))
})

test_that("too few groups to find the classes still give a safe fit", {
  m <- fit_mixture(y ~ . | id, task_panel(60)$data, 3, seed = 1, workers = 2)
  expect_gt(score(m, task_panel(600, 2))[["log_lik"]], -1.85)
})

test_that("classes whose curves cross are found, with groups and without", {
  skip_on_cran()
  for (size in c(1, 4)) {
    set.seed(1)
    x <- predictors(600, 2)
    task <- draw_task(
      x,
      outer(sin(2 * x[, 1]), c(1.5, -1.5)),
      fixed_share(c(0.5, 0.5), 600 / size),
      c(0.3, 0.3)
    )
    m <- fit_mixture(
      if (size == 1) y ~ x1 + x2 else y ~ x1 + x2 | id,
      task$data,
      2,
      seed = 1,
      workers = 2
    )
    expect_gt(score(m, task)[["rand"]], 0.65)
  }
})

test_that("networks beat flexmix's linear mixtures, whatever the units", {
  set.seed(1)
  peer <- function(...) flexmix::stepFlexmix(..., nrep = 3, verbose = FALSE)@logLik
  crash <- fit_mixture(accel ~ times, MASS::mcycle, k = 2, gate = ~times, seed = 1, workers = 2)
  expect_gt(
    c(logLik(crash)),
    peer(accel ~ times, data = MASS::mcycle, k = 2, concomitant = flexmix::FLXPmultinom(~times))
  )
  expect_gt(cor(fitted(crash), MASS::mcycle$accel), 0.85)
  chicks <- fit_mixture(weight ~ Time | Chick, ChickWeight, k = 3, seed = 1, workers = 2)
  expect_gt(c(logLik(chicks)), peer(weight ~ Time | Chick, data = ChickWeight, k = 3))
  rescaled <- transform(ChickWeight, weight = weight / 453.6, Time = Time * 24 + 1000)
  other_units <- fit_mixture(weight ~ Time | Chick, rescaled, k = 3, seed = 1, workers = 2)
  expect_close(fitted(other_units) * 453.6, fitted(chicks), 1e-6)
})

test_that("every family learns two curves with network experts", {
  set.seed(1)
  data <- data.frame(x = runif(800, -2, 2), id = rep(1:80, each = 10), exposure = runif(800, 1, 2))
  eta <- ifelse(data$id %% 2 == 0, 1.5 - data$x^2 / 2, 1.5 * sin(2 * data$x))
  mean <- data$exposure * exp(eta)
  responses <- list(
    student = eta + rt(800, 3) / 4,
    gamma = rgamma(800, 8, 8 / mean),
    poisson = rpois(800, mean),
    negative_binomial = rnbinom(800, 6, mu = mean),
    multinomial = cut(2 * eta + rlogis(800), c(-Inf, -1, 1.5, Inf))
  )
  for (family in names(responses)) {
    data$y <- responses[[family]]
    formula <- if (family_of(list(family = family))$link == "log") {
      y ~ x + offset(log(exposure)) | id
    } else {
      y ~ x | id
    }
    m <- fit_mixture(
      formula,
      data,
      2,
      family,
      restarts = 3,
      seed = 1,
      workers = 2,
      control = mixture_control(tune = FALSE)
    )
    expect_gt(adjusted_rand(predict(m, type = "cluster"), data$id %% 2 + 1), 0.7)
    expect_close(sd(residuals(m)), 1, 0.1)
  }
})

test_that("shared effects and a varying spread are recovered beside a network", {
  set.seed(1)
  data <- data.frame(x = runif(1000, -2, 2), z = rnorm(1000, 5))
  data$y <- data$x^2 + 2 * data$z + exp(data$x / 2 - 1) * rnorm(1000)
  m <- fit_mixture(y ~ ., data, 1, shared = ~z, dispersion = "network", seed = 1, workers = 2)
  expect_close(coef(m), 2, 0.05)
  new <- data.frame(x = c(-1, 1), z = 0)
  limits <- predict(m, new, "quantile", probs = pnorm(c(-1, 1)))
  expect_close(log(limits %*% c(-0.5, 0.5)), new$x / 2 - 1, 0.2)
  expect_close(predict(get_expert(m, 1), new), predict(m, new), 1e-4)
})

test_that("a list of experts is used as given", {
  deep <- net_sequential() |>
    layer_dense(5, "tanh") |>
    layer_dense(1) |>
    compile(optimizer_adam(0.02), "mse")
  m <- fit_mixture(
    weight ~ Time | Chick,
    ChickWeight,
    expert = list(net_mlp(3), deep, net_linear()),
    restarts = 2,
    seed = 1,
    workers = 2
  )
  widths <- vapply(1:3, function(j) ncol(get_weights(get_expert(m, j))[[1]]), 0L)
  expect_identical(widths, c(3L, 5L, 1L))
  expect_identical(get_expert(m, 2)$optimizer, optimizer_adam(0.02))
  expect_gt(c(logLik(m)), -2700)
})

test_that("starts that diverge are an error only if all do", {
  wild <- compile(net_mlp(4, "relu"), optimizer_sgd(1e9))
  expect_refusal(
    fit_mixture(dist ~ speed, cars, 2, expert = wild, seed = 1, workers = 1),
    "Every start failed.*diverged"
  )
})

test_that("many rows take mini-batch M-steps", {
  skip_on_cran()
  control <- mixture_control(search_rows = 1000, tune = FALSE)
  m <- fit_mixture(
    y ~ . | id,
    task_panel(2400)$data,
    3,
    restarts = 4,
    control = control,
    seed = 1,
    workers = 2
  )
  expect_gt(score(m, task_panel(600, 2))[["log_lik"]], -1.12)
})

test_that("a mixture of two convolutional experts fits", {
  set.seed(1)
  x <- random_array(600, 6, 6, 1)
  group <- rep(1:60, each = 10)
  y <- (rowSums(x[, 1:3, , ]) > 0) == (group %% 2 == 0)
  expert <- layer_conv_2d(net_sequential(), 3, 3, activation = "tanh")
  m <- fit_mixture(
    x,
    y,
    2,
    group = group,
    expert = expert,
    restarts = 2,
    seed = 1,
    workers = 2,
    control = mixture_control(tune = FALSE)
  )
  expect_gt(adjusted_rand(predict(m, x, "cluster", y = y, group = group), group %% 2 + 1), 0.95)
})

test_that("a gate with batch normalisation gives the shares that the data have", {
  gate_net <- layer_batch_normalization(layer_dense(net_sequential(), 4, "tanh"))
  m <- linear_mixture(
    weight ~ Time | Chick,
    ChickWeight,
    2,
    gate = ~Diet,
    gate_net = gate_net,
    restarts = 2
  )
  expect_close(colMeans(predict(m, type = "gate")), m$shares, 0.1)
})

test_that("with only a few long groups, every row is still held out, and the classes are found", {
  set.seed(1)
  data <- data.frame(x = runif(600, -2, 2), id = 1:6)
  data$y <- ifelse(data$id > 4, data$x^2, sin(2 * data$x)) + rnorm(600, sd = 0.3)
  m <- fit_mixture(y ~ x | id, data, 2, restarts = 4, seed = 1, workers = 2)
  expect_identical(predict(m, type = "cluster"), 1L + (data$id > 4))
  expect_close(m$held_out[["mixture"]], -log(0.3 * sqrt(2 * pi * exp(1))), 0.1)
})

test_that("one fold is the classical EM, whose trace is the likelihood of all rows", {
  train <- function(folds) {
    control <- mixture_control(folds = folds, max_iterations = 40, tune = FALSE)
    fit_mixture(
      weight ~ Time | Chick,
      ChickWeight,
      2,
      expert = net_mlp(4),
      restarts = 3,
      control = control,
      seed = 1,
      workers = 1
    )
  }
  classical <- train(1)
  expect_equal(max(classical$trace) * nobs(classical), classical$log_lik, tolerance = 1e-6)
  expect_gt(max(classical$trace), max(train(5)$trace))
  expect_lt(summary(classical, workers = 1)$held_out[["mixture"]], max(classical$trace))
})

test_that("networks for labels learn what the general likelihood would teach them", {
  set.seed(5)
  data <- data.frame(x = rnorm(300), z = rnorm(300), zero = 0, w = sample(3, 300, TRUE))
  data$yes <- rbinom(300, 4, plogis(data$x - data$z^2))
  expert <- net_mlp(5, "tanh", penalty = 0.5, skip = FALSE)
  control <- mixture_control(max_iterations = 1, m_steps = 2, folds = 1)
  learn <- function(formula, family) {
    m <- fit_mixture(
      formula,
      data,
      1,
      family,
      expert,
      weights = w,
      control = control,
      seed = 1,
      workers = 1
    )
    predict(m)
  }
  # An offset, even of zero, needs the general likelihood.
  quick <- learn(cbind(yes, 4 - yes) ~ x + z, "binomial")
  expect_gt(sd(quick), 0.1)
  expect_close(quick, learn(cbind(yes, 4 - yes) ~ x + z + offset(zero), "binomial"), 1e-4)

  # With one factor and no penalty, the optimum is the table of shares.
  data$site <- factor(data$x > 0)
  data$label <- factor(pmin(data$yes, 2))
  free <- net_mlp(4, "tanh", penalty = 0, skip = FALSE)
  m <- fit_mixture(
    label ~ site,
    data,
    1,
    expert = free,
    weights = w,
    control = mixture_control(folds = 1),
    seed = 1,
    workers = 1
  )
  shares <- prop.table(xtabs(w ~ site + label, data), 1)
  expect_close(
    predict(m, data.frame(site = levels(data$site)), type = "prob"),
    unclass(shares),
    2e-3
  )
})

test_that("two folds agree on which class is which, from any start", {
  data <- response_data()
  for (seed in 1:12) {
    start <- withr::with_seed(seed, sample(2, 40, TRUE))
    control <- mixture_control(folds = 2, tune = FALSE, start = start)
    m <- fit_mixture(
      life ~ x | id,
      data,
      2,
      "gamma",
      net_mlp(3),
      control = control,
      seed = seed,
      workers = 1
    )
    expect_gt(adjusted_rand(predict(m, type = "cluster"), data$class), 0.85)
  }
})

test_that("light rows teach a network the region where there are no others", {
  set.seed(1)
  data <- data.frame(x = c(runif(40, -3, 0), runif(300, 0, 3)), w = rep(c(500, 1), c(40, 300)))
  data$y <- sin(2 * data$x) + rnorm(340, sd = 0.1)
  m <- suppressWarnings(fit_mixture(y ~ x, data, 1, weights = w, seed = 1, workers = 1))
  light <- data[data$w == 1, ]
  expect_lt(sqrt(mean((predict(m, light) - sin(2 * light$x))^2)), 0.35)
})
