# People in households, with weights that are related to the slope.
households <- withr::with_seed(1, {
  data <- data.frame(id = rep(1:80, each = 3), x = rnorm(240), w = sample(100:900, 240, TRUE))
  transform(data, y = x * w / 500 + rnorm(80)[id] + rnorm(240), yes = rbinom(240, 1, plogis(x)))
})

test_that("sampling weights give the estimates and errors of svyglm()", {
  skip_without("survey")
  same <- function(m, formula, ids, ..., cluster = NULL) {
    design <- survey::svydesign(ids, weights = ~w, data = households)
    peer <- survey::svyglm(formula, design, ..., epsilon = 1e-12)
    expect_close(coef(m), coef(peer), 1e-6)
    expect_close(vcov(m, cluster = cluster) / vcov(peer), rep(1, 4), 1e-4)
  }
  m <- linear_mixture(y ~ x, households, 1, sampling_weights = w)
  same(m, y ~ x, ~1)
  id <- households$id
  same(m, y ~ x, ~id, cluster = ~id)
  same(linear_mixture(y ~ x | id, households, 1, sampling_weights = w), y ~ x, ~id)
  m <- linear_mixture(yes ~ x, households, 1, family = "binomial", sampling_weights = w)
  same(m, yes ~ x, ~1, family = quasibinomial())
  expect_equal(marginal_effects(m, newdata = households), marginal_effects(m))
  m <- with(households, fit_mixture(cbind(x), y, 1, expert = net_linear(), sampling_weights = w))
  same(m, y ~ x, ~1)
})

test_that("their scale changes nothing, and they add no evidence", {
  choose <- function(scale, ...) {
    select_mixture(
      y ~ x,
      transform(households, w = scale * w),
      1:2,
      expert = net_linear(),
      sampling_weights = w,
      restarts = 2,
      seed = 1,
      workers = 1,
      ...
    )
  }
  large <- choose(1000)
  expect_identical(large$table, choose(1 / 7000)$table)
  expect_identical(choose(1000, criterion = "BIC")$best$k, 1L)
  m <- large$best
  expect_equal(c(nobs(m), BIC(m)), c(240, large$table$BIC[m$k]))
  expect_equal(logLik(m, households), logLik(m))
  resampled <- tidy(bootstrap_mixture(m, 100, seed = 1, workers = 1))
  expect_close(resampled$std.error[1:2] / tidy(m)$std.error[1:2], c(1, 1), 0.2)

  panel <- function(data, ...) linear_mixture(y ~ x | id, data, 1, random = ~1, ...)
  equal <- panel(transform(households, w = 300), sampling_weights = w)
  expect_equal(c(coef(equal), BIC(equal)), c(coef(panel(households)), BIC(panel(households))))
})

test_that("networks take them, and bad ones are refused", {
  fit <- function(scale) {
    data <- transform(households, w = scale * w)
    fit_mixture(y ~ x, data, 1, sampling_weights = w, seed = 1, workers = 1)
  }
  expect_identical(predict(fit(1)), predict(fit(1 / 3)))
  linear <- function(...) linear_mixture(y ~ x, households, 1, ...)
  expect_refusal(linear(sampling_weights = -w), "sampling_weights")
  expect_refusal(linear(sampling_weights = 0 * w), "are zero")
  expect_refusal(linear(sampling_weights = w, weights = id), "only one")
  expect_named(coef(linear_mixture(y ~ ., households[2:4], 1, sampling_weights = w))[-1], "x")
})
