# A dose that follows the curve that the response follows. `own` is the rest of it.
dosed <- function(seed, rows = 600) {
  withr::with_seed(seed, {
    data <- data.frame(a = rnorm(rows), b = rnorm(rows), c = rnorm(rows), id = 1:100)
    data <- transform(data, curve = cos(2 * a) + abs(b) - c^2 / 3, own = rnorm(rows, sd = 0.5))
    transform(data, dose = curve + own, y = 2 * curve + own + rnorm(rows))
  })
}

dosed_fit <- function(data, formula = y ~ a + b + c, k = 1, shared = ~dose, ...) {
  fit_mixture(formula, data, k, shared = shared, seed = 1, workers = 1, ...)
}

test_that("a shared effect beside a network is near that of one who knows the curve", {
  data <- dosed(1)
  m <- dosed_fit(data)
  oracle <- coef(summary(lm(y ~ dose + curve, data)))["dose", ]
  table <- tidy(m, conf.int = TRUE)[1, ]
  expect_close(table$estimate, oracle[1], oracle[2])
  expect_close(table$std.error / oracle[2], 1.15, 0.25)
  expect_close(table[c("conf.low", "conf.high")], confint(m), 1e-10)
  expect_close(vcov(m), table$std.error^2, 1e-12)
  columns <- c("estimate", "std.error", "p.value", "conf.low")
  effects <- marginal_effects(m)
  expect_close(effects[4, columns], table[columns], 1e-6)
  expect_identical(is.na(effects$std.error), effects$term != "dose")
  expect_close(sqrt(vcov(m, cluster = ~id) / vcov(m)), 1, 0.25)
  expect_output(print(summary(m, workers = 1)), "are debiased")
  # The network has taken over what the effect gave up.
  fresh <- dosed(2)
  expect_lt(mean((predict(m, fresh) - 2 * fresh$curve - fresh$own)^2), 0.2)
})

test_that("so it is with classes, random effects, counts and labels", {
  skip_on_cran()
  control <- mixture_control(tune = FALSE)
  data <- transform(dosed(3), kind = gl(3, 200))
  data$y <- data$y + 5 * data$id %% 2 + sin(data$id^2)
  m <- dosed_fit(data, y ~ a + b + c | id, 2, random = ~1, restarts = 2, control = control)
  table <- tidy(m)[1, ]
  expect_close(table$estimate, 1, 2.5 * table$std.error)
  expect_close(table$std.error, 0.11, 0.04)
  data$n <- withr::with_seed(1, rpois(600, exp(1 + (data$curve + data$dose) / 3)))
  m <- dosed_fit(data, n ~ a + b + c, shared = ~ dose + kind, family = "poisson", control = control)
  table <- tidy(m)[1:3, ]
  expect_close((table$estimate - c(1 / 3, 0, 0)) / table$std.error, numeric(3), 2.5)
  expect_close(marginal_effects(m, "dose", type = "link")$std.error, table$std.error[1], 1e-6)
})

test_that("columns that the data leave open take nothing from the others", {
  data <- transform(dosed(1), t = rep(1:6, each = 100), side = id %% 2)
  data$price <- sin(data$t)
  m <- dosed_fit(
    data,
    y ~ a + b + c + price | id,
    shared = ~ dose + factor(t) + side,
    fixed_effects = TRUE,
    control = mixture_control(tune = FALSE)
  )
  expect_warning(table <- tidy(m)[1:7, ], class = "nnmix_undetermined")
  expect_identical(is.na(table$std.error), table$term != "dose")
  expect_identical(is.na(table$estimate), table$term == "side")
  expect_close(table$estimate[1], coef(lm(y ~ dose + curve, data))[[2]], 0.15)
})

test_that("an effect that cannot be debiased says so, and has no interval", {
  m <- dosed_fit(dosed(1, 100), control = mixture_control(folds = 1, max_iterations = 3))
  expect_refusal(confint(m), "not debiased")
  resampled <- bootstrap_mixture(m, 2, seed = 1, workers = 1)
  expect_warning(limits <- confint(resampled, "dose"), class = "nnmix_biased")
  expect_true(all(is.na(c(limits, marginal_effects(resampled, "dose")$conf.low))))
})
