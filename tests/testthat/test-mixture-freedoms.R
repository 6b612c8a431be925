# Volatility, a learnt transformation and skewed noise, each against a density written out by hand.

volatile_panel <- function(seed, groups = 150, degrees = 4, times = 0:5) {
  withr::local_seed(seed)
  data <- expand.grid(time = times, id = seq_len(groups))
  scale <- if (is.finite(degrees)) sqrt(degrees / rchisq(groups, degrees))[data$id] else 1
  errors <- rnorm(groups, sd = 0.8)[data$id] + rnorm(nrow(data), sd = 0.4)
  transform(data, y = 1 + 0.3 * time + scale * errors)
}

student_density <- function(residuals, covariance, degrees) {
  count <- length(residuals)
  square <- drop(residuals %*% solve(covariance, residuals))
  lgamma((degrees + count) / 2) -
    lgamma(degrees / 2) -
    count * log(degrees * pi) / 2 -
    c(determinant(covariance)$modulus) / 2 -
    (degrees + count) * log1p(square / degrees) / 2
}

test_that("volatile groups are multivariate Student, at the maximum of that likelihood", {
  data <- volatile_panel(1)
  m <- linear_mixture(y ~ time | id, data, 1, random = ~1, volatility = TRUE)
  likelihood <- function(p) {
    covariance <- exp(2 * p[3]) + diag(exp(2 * p[4]), 6)
    residuals <- split(data$y - p[1] - p[2] * data$time, data$id)
    sum(vapply(residuals, student_density, 0, covariance, exp(p[5])))
  }
  found <- with(tidy(m), setNames(estimate, term))
  ours <- c(
    found[c("(Intercept)", "time")],
    log(found[c("sd__(Intercept)", "sd", "df__volatility")])
  )
  expect_equal(c(logLik(m)), likelihood(ours), tolerance = 1e-9)
  best <- optim(ours, likelihood, method = "BFGS", control = list(fnscale = -1), hessian = TRUE)
  expect_lt(best$value - c(logLik(m)), 1e-5)
  expect_equal(
    sqrt(diag(vcov(m, robust = FALSE))),
    sqrt(diag(solve(-best$hessian)))[1:2],
    tolerance = 1e-3,
    ignore_attr = TRUE
  )
  expect_equal(attr(logLik(m), "df"), 5)
})

test_that("a forecast is a ratio of likelihoods, and its summaries are those of its density", {
  data <- transform(volatile_panel(2, 60), y = exp(y / 3))
  past <- subset(data, id == 7 & time < 5)
  for (volatility in c(FALSE, TRUE)) {
    m <- linear_mixture(
      y ~ time | id,
      data,
      2,
      random = ~1,
      serial = TRUE,
      volatility = volatility,
      transform = TRUE,
      restarts = 2
    )
    at <- function(y, ...) predict(m, data.frame(id = 7, time = 5, y = y), given = past, ...)
    joint <- logLik(m, rbind(past, data.frame(time = 5, id = 7, y = 2.2))) - logLik(m, past)
    expect_equal(at(2.2, type = "log_density"), c(joint), tolerance = 1e-8)
    grid <- seq(0.0005, 40, 0.001)
    mass <- exp(at(grid, type = "log_density")) * 0.001
    expect_equal(sum(mass), 1, tolerance = 2e-3)
    expect_equal(at(1), sum(grid * mass), tolerance = 3e-3)
    expect_equal(at(2, type = "cdf"), sum(mass[grid < 2]), tolerance = 3e-3)
    expect_equal(at(c(at(1, type = "quantile", probs = 1:3 / 4)), type = "cdf"), 1:3 / 4)
  }
})

test_that("draws have the forecast's distribution, and their residuals are normal", {
  data <- transform(volatile_panel(3, 100), y = exp(y / 3))
  m <- linear_mixture(y ~ time | id, data, 1, random = ~1, volatility = TRUE, transform = TRUE)
  new <- data.frame(id = 1:4000, time = 2)
  new$y <- simulate(m, newdata = new, seed = 1)$sim_1
  expect_gt(ks.test(residuals(m, newdata = new), "pnorm")$p.value, 0.01)
  # A group's scale ties the sizes of its rows' errors together.
  again <- linear_mixture(
    y ~ time | id,
    transform(data, y = simulate(m, seed = 2)$sim_1),
    1,
    random = ~1,
    volatility = TRUE,
    transform = TRUE
  )
  expect_lt(summary(again, workers = 1)$variances$df__volatility, 8)
})

test_that("a transformation finds a log, and gains nothing from rounding", {
  data <- volatile_panel(4, degrees = Inf)
  fit <- function(data, ...) c(logLik(linear_mixture(y ~ time | id, data, 1, random = ~1, ...)))
  plain <- fit(data)
  skewed <- transform(data, y = exp(y / 2))
  expect_equal(fit(skewed, transform = TRUE), plain - sum(log(skewed$y / 2)), tolerance = 0.01)
  for (step in c(0.1, 0.5, 1)) {
    rounded <- transform(data, y = step * round(y / step))
    expect_lt(fit(rounded, transform = TRUE) - fit(rounded), qchisq(0.999, 6) / 2)
  }
  # A heap cannot become a spike, however close its neighbours lie.
  heaped <- transform(data, y = pmax(y, 1.2))
  m <- linear_mixture(y ~ time | id, heaped, 1, random = ~1, transform = TRUE)
  expect_lt(max(exp(predict(m, heaped, type = "log_density"))), 3 / sd(heaped$y))
})

test_that("a transformation does not depend on the response's units", {
  data <- transform(volatile_panel(5, 60), y = exp(y / 3))
  fit <- function(data) linear_mixture(y ~ time | id, data, 1, random = ~1, transform = TRUE)
  moved <- fit(transform(data, y = 1e4 * y + 5e6))
  expect_equal(c(logLik(moved)) + nrow(data) * log(1e4), c(logLik(fit(data))), tolerance = 1e-6)
})

test_that("forecasts of a score stay between its floor and its ceiling", {
  data <- transform(volatile_panel(6), y = round(30 * plogis(1.3 * y)))
  m <- linear_mixture(y ~ time | id, data, 1, random = ~1, transform = TRUE)
  # The densities at a row's possible scores are its chances of them, so they add up to one.
  chances <- sapply(0:30, function(score) {
    mean(exp(predict(m, transform(data, y = score), type = "log_density")))
  })
  expect_equal(sum(chances), 1, tolerance = 0.05)
  far <- data.frame(id = 1:3, time = c(-40, 3, 40))
  values <- c(
    predict(m, far),
    predict(m, far, type = "quantile", probs = c(0, 0.001, 0.999, 1)),
    unlist(simulate(m, 5, seed = 1)),
    predict(get_expert(m, 1), far)
  )
  expect_true(all(values >= -1e-3 & values <= 30 + 1e-3))
  expect_equal(
    c(predict(get_expert(m, 1), data)),
    predict(m, data),
    tolerance = 2e-3,
    ignore_attr = TRUE
  )
  expect_true(all(is.finite(residuals(m))))
  slope <- marginal_effects(m, "time")$estimate[1]
  expect_equal(slope, coef(lm(y ~ time, data))[[2]], tolerance = 0.1)
})

test_that("sinh-arcsinh noise has the density of Jones and Pewsey, with the mean as its centre", {
  withr::local_seed(7)
  data <- data.frame(x = runif(600))
  data$y <- 2 * data$x + 0.5 * sinh(1.3 * asinh(rnorm(600)) + 0.6)
  m <- linear_mixture(y ~ x, data, 1, family = "sinh_arcsinh")
  likelihood <- function(p) {
    w <- (data$y - p[1] - p[2] * data$x) / exp(p[3])
    t <- (asinh(w) - p[4]) / exp(p[5])
    sum(dnorm(sinh(t), log = TRUE) + log(cosh(t)) - log1p(w^2) / 2 - p[3] - p[5])
  }
  control <- list(fnscale = -1, reltol = 1e-13)
  best <- optim(c(0, 2, -0.7, 0.6, 0.26), likelihood, method = "BFGS", control = control)
  expect_equal(c(logLik(m)), best$value, tolerance = 1e-7)
  classes <- summary(m, workers = 1)$classes
  expect_equal(c(classes$skew, log(classes$tails)), best$par[4:5], tolerance = 1e-3)
  at <- function(y, type) predict(m, data.frame(x = 0.5, y = y), type = type)
  moment <- function(f) integrate(function(y) f(y) * exp(at(y, "log_density")), -Inf, Inf)$value
  expect_equal(moment(identity), at(0, "response"), tolerance = 1e-5)
  expect_equal(sqrt(moment(function(y) (y - at(0, "response"))^2)), classes$sd, tolerance = 1e-4)
  expect_equal(moment(function(y) y < 1), at(1, "cdf"), tolerance = 1e-3)
})

test_that("what cannot be volatile or transformed is refused, with the reason", {
  data <- transform(volatile_panel(8, 20), y = exp(y), count = rpois(120, 3))
  refused <- function(formula, pattern, ...) {
    expect_error(linear_mixture(formula, data, 1, ...), pattern, class = "nnmix_error")
  }
  refused(y ~ time, "`volatility` needs groups", volatility = TRUE)
  refused(count ~ time | id, "needs Gaussian errors", volatility = TRUE, family = "poisson")
  refused(y ~ time | id, "has no mean", volatility = TRUE, family = "lognormal")
  refused(count ~ time | id, "poisson family", transform = TRUE, family = "poisson")
  refused(y ~ time | id, "cannot judge", transform = TRUE, fixed_effects = TRUE)
  refused(I(0 + (y > 5)) ~ time, "too few distinct values", transform = TRUE)
  refused(y ~ time, "`transform` must be", transform = "log")
})

test_that("a network chooses volatility, a transformation, skew or a spread only where it is", {
  chosen <- function(formula, data, ...) {
    m <- open_mixture(fit_mixture(formula, data, 1, seed = 1, workers = 1, ...))
    c(
      names(m$structure)[-seq_along(plain_structure())],
      if (m$structure$spread_effects > spread_curves(m$model$within$dispersion)) "spread",
      setdiff(m$family, "gaussian")
    )
  }
  gaussian <- volatile_panel(9, 100, Inf)
  expect_length(chosen(y ~ time | id, gaussian), 0)
  expect_identical(chosen(y ~ time | id, volatile_panel(9, 100)), "volatility")
  expect_true("transform" %in% chosen(y ~ time | id, transform(gaussian, y = exp(y))))
  withr::local_seed(9)
  table <- data.frame(x = runif(500, -2, 2), noise = rnorm(500), skew = rgamma(500, 3))
  expect_length(chosen(I(3 * x + noise) ~ x, table), 0)
  expect_identical(chosen(I(3 * x + skew) ~ x, table), "sinh_arcsinh")
  expect_false("sinh_arcsinh" %in% chosen(I(3 * x + skew) ~ x, table, family = "gaussian"))
  expect_identical(chosen(I(x^2 + exp(x / 2) * noise) ~ x, table), "spread")
})

test_that("a long tail that happens to end near 100 has no ceiling there", {
  limits <- function(values) scale_limits(values, rep(1, length(values)))
  skewed <- qlnorm(ppoints(300))
  expect_equal(limits(99 * skewed / max(skewed)), c(0, Inf))
  expect_equal(limits(100 * qbeta(ppoints(300), 3, 2)), c(0, 100))
})

test_that("a skew at the end of its range is marked so, and has no error", {
  data <- data.frame(y = qexp(ppoints(200)))
  table <- tidy(linear_mixture(y ~ 1, data, 1, family = "sinh_arcsinh"), conf.int = TRUE)
  skew <- table[table$term == "skew", ]
  expect_equal(skew$estimate, 4)
  expect_true(skew$boundary && is.na(skew$std.error))
})
