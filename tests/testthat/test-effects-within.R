# Units whose levels rise with their mean of `x`, whose effect within a unit is -1.
sorted_units <- function(seed, link = 2) {
  withr::with_seed(seed, {
    data <- expand.grid(t = 1:6, id = 1:60)
    usual <- rnorm(60)
    data <- transform(data, x = usual[id] + rnorm(360, sd = 0.6), z = rnorm(360))
    transform(data, y = (link * usual + rnorm(60))[id] - x + z + t / 4 + rnorm(360))
  })
}

chosen_fit <- function(data, formula = y ~ x + z + t | id, expert = net_linear(), ...) {
  fit_mixture(formula, data, 1, expert = expert, seed = 1, workers = 1, ...)
}

test_that("a chosen random intercept leaves a correlated predictor its effect within units", {
  skip_without("lme4")
  data <- sorted_units(1)
  m <- chosen_fit(data)
  peer <- lme4::lmer(y ~ x + z + t + ave(x, id) + (1 | id), data, REML = FALSE)
  expect_named(coef(m), c("(Intercept)", "x", "z", "t", "unit_mean_x"))
  expect_close(c(coef(m), logLik(m)), c(lme4::fixef(peer), logLik(peer)), 1e-3)
  expect_close(marginal_effects(m)$estimate, coef(m)[2:4], 1e-6)
  warmer <- marginal_effects(m, NULL, data, change = function(d) transform(d, x = x + 2))
  expect_close(warmer$estimate, 2 * coef(m)[["x"]], 1e-8)
  expect_output(print(m), "within groups.*: x")
  selected <- select_mixture(formula(m), data, 1, expert = net_linear(), criterion = "BIC")
  expect_equal(coef(selected$best), coef(m))
  resampled <- tidy(bootstrap_mixture(m, 40, seed = 1, workers = 1))
  expect_close(resampled$std.error[1:5] / tidy(m)$std.error[1:5], rep(1, 5), 0.3)

  expect_length(coef(chosen_fit(data, random = ~1)), 4)
  expect_length(coef(chosen_fit(sorted_units(1, 0))), 4)
})

test_that("new rows get their unit's means", {
  data <- sorted_units(1)
  m <- chosen_fit(data, shared = ~z, formula = y ~ x + t | id)
  by_hand <- function(d, means) drop(cbind(1, d$x, d$t, d$z, means) %*% coef(m))
  expect_close(predict(m, data[c(3, 40, 41), ]), predict(m)[c(3, 40, 41)], 1e-10)
  expect_equal(logLik(m, data), logLik(m))
  fresh <- sorted_units(2)
  expect_close(predict(m, fresh), by_hand(fresh, ave(fresh$x, fresh$id)), 1e-10)
  expect_close(predict(m, fresh[names(fresh) != "id"]), by_hand(fresh, mean(data$x)), 1e-10)
  past <- subset(fresh, t < 6)
  future <- subset(fresh, t == 6)
  moved <- predict(m, transform(future, x = x + 1), given = past) - predict(m, future, given = past)
  expect_close(moved, rep(coef(m)[["x"]], 60), 1e-8)
  expect_length(predict(m, fresh[0, ]), 0)
  later <- chosen_fit(subset(data, t < 6))
  forecast <- predict(later, subset(data, t == 6), given = subset(data, t < 6))
  expect_lt(sd(forecast - data$y[data$t == 6]), 1.35)
})

test_that("networks and counts get it too, and a lagged response does not", {
  data <- sorted_units(3)
  expect_close(marginal_effects(chosen_fit(data, expert = net_mlp()), "x")$estimate, -1, 0.25)
  data$n <- withr::with_seed(1, rpois(360, exp(2 + (data$y - data$z) / 4)))
  counts <- chosen_fit(data, n ~ x + t | id, family = "poisson")
  expect_true("unit_mean_x" %in% names(coef(counts)))
  expect_close(coef(counts)[["x"]], coef(glm(n ~ x + t + factor(id), poisson, data))[[2]], 0.03)
  data$lag <- ave(data$y, data$id, FUN = function(y) c(NA, y[-6]))
  lagged <- chosen_fit(na.omit(data), y ~ lag + x + z | id)
  expect_false("unit_mean_lag" %in% names(coef(lagged)))
})

test_that("shocks that the units share do not hide a correlation with their levels", {
  source(system.file("bench", "coverage.R", package = "nnmix"), local = TRUE)
  # Here the years' shocks carry the plain estimate within states to the one between them.
  m <- fit_task(withr::with_preserve_seed(cover_weather(67)))
  expect_true("unit_mean_heat" %in% names(coef(m)))
})
