zero_data <- function(count = 1500) {
  withr::with_seed(1, {
    x <- rnorm(count)
    class <- 1 + (runif(count) < 0.3)
    kept <- rbinom(count, 1, plogis(0.5 + 1.5 * x))
    data.frame(
      x,
      amount = rbinom(count, 1, plogis(2 * x)) * rgamma(count, 3),
      count = kept * rpois(count, exp(1 + 0.3 * x)),
      mixed = kept * rpois(count, exp(c(1, 3)[class] + c(0.3, -0.2)[class] * x))
    )
  })
}

test_that("the chance of a zero follows the predictors by default", {
  data <- zero_data()
  slope <- function(m) mean(predict(m, transform(data, x = x + 0.01)) - predict(m, data)) / 0.01
  truth <- mean(6 * dlogis(2 * data$x))
  m <- linear_mixture(amount ~ x, data, 1, family = family_hurdle("gamma"))
  expect_close(coef(m)[3:4], coef(glm(amount == 0 ~ x, binomial, data)), 1e-4)
  expect_close(slope(m), truth, 0.1)
  network <- fit_mixture(amount ~ x, data, 1, family_hurdle("gamma"), seed = 1, workers = 1)
  expect_close(slope(network), truth, 0.12)
})

test_that("the defaults are pscl's", {
  skip_without("pscl")
  data <- zero_data()
  own <- function(family) logLik(linear_mixture(count ~ x, data, 1, family = family))
  expect_close(own(family_zero_inflated("poisson")), logLik(pscl::zeroinfl(count ~ x, data)), 1e-4)
  expect_close(own(family_hurdle("poisson")), logLik(pscl::hurdle(count ~ x, data)), 1e-4)
})

test_that("the chance is a constant without predictors, or on request", {
  data <- zero_data()
  alone <- linear_mixture(amount ~ 1, data, 1, family = family_hurdle("gamma"))
  asked <- linear_mixture(amount ~ x, data, 1, family = family_hurdle("gamma", "constant"))
  for (m in list(alone, asked)) {
    figures <- tidy(m)
    expect_close(figures$estimate[figures$term == "zero"], mean(data$amount == 0), 1e-5)
  }
})

test_that("without groups, linear classes have one model of the zeros", {
  data <- zero_data()
  m <- expect_no_warning(linear_mixture(mixed ~ x, data, 2, family_zero_inflated("poisson")))
  expect_identical(names(coef(m))[5:6], c("zero:(Intercept)", "zero:x"))
  loss <- function(b) {
    at <- function(i) b[i] + b[i + 1] * data$x
    chance <- function(i) dpois(data$mixed, exp(at(i)))
    rest <- plogis(-b[7]) * chance(1) + plogis(b[7]) * chance(3)
    -sum(log(plogis(at(5)) * (data$mixed == 0) + plogis(-at(5)) * rest))
  }
  control <- list(reltol = 1e-13, maxit = 500)
  best <- optim(c(1, 0.3, 3, -0.2, -0.5, -1.5, -1), loss, NULL, method = "BFGS", control = control)
  expect_close(logLik(m), -best$value, 1e-3)
  expect_equal(attr(logLik(m), "df"), 7)
  expect_close(coef(m), best$par[1:6], 2e-3)
  errors <- sqrt(diag(solve(optimHess(best$par, loss))))
  expect_close(sqrt(diag(vcov(m, robust = FALSE))), errors[1:6], 1e-3)
  apart <- linear_mixture(mixed ~ x, data, 2, family_hurdle("poisson", "network"), restarts = 2)
  expect_equal(attr(logLik(apart), "df"), 9)
})

test_that("so have networks, and the zeros do not distort their shares", {
  data <- withr::with_seed(2, {
    x <- rnorm(600)
    large <- runif(600) < 0.3
    data.frame(x, large, y = rbinom(600, 1, plogis(x)) * rgamma(600, 8, 8 / exp(2 * large)))
  })
  for (seed in 1:2) {
    m <- fit_mixture(y ~ x, data, 2, family_hurdle("gamma"), seed = seed, workers = 1)
    expect_close(m$shares[2], mean(data$large[data$y > 0]), 0.02)
    at_zero <- predict(m, type = "posterior")[data$y == 0, 2]
    expect_close(range(at_zero), m$shares[c(2, 2)], 1e-6)
  }
})

test_that("a random intercept goes with a modelled chance of a zero", {
  data <- withr::with_seed(2, {
    id <- rep(1:60, each = 6)
    x <- rnorm(360)
    w <- rnorm(360)
    y <- rbinom(360, 1, plogis(1 + x)) * rpois(360, exp(1 + 0.3 * x + rnorm(60, 0, 0.5)[id]))
    data.frame(id, x, w, y)
  })
  family <- family_zero_inflated("poisson")
  m <- linear_mixture(y ~ x | id, data, 1, family = family, random = ~1, shared = ~w)
  u <- seq(-6, 6, 0.1)
  loss <- function(b) {
    zero <- plogis(b[3] + b[4] * data$x)
    rate <- exp(outer(b[1] + b[2] * data$x + b[5] * data$w, b[6] * u, `+`))
    each <- log(zero * (data$y == 0) + (1 - zero) * dpois(data$y, rate))
    -sum(log(exp(rowsum(each, data$id)) %*% (dnorm(u) / 10)))
  }
  best <- optim(c(1, 0.3, -1, -1, 0, 0.5), loss, NULL, method = "BFGS", hessian = TRUE)
  expect_close(logLik(m), -best$value, 1e-2)
  expect_close(coef(m), best$par[1:5], 5e-3)
  expect_close(sqrt(diag(vcov(m, robust = FALSE))), sqrt(diag(solve(best$hessian)))[1:5], 3e-3)
  b <- best$par
  means <- plogis(-b[3] - b[4] * data$x) * exp(b[1] + b[2] * data$x + b[5] * data$w + b[6]^2 / 2)
  expect_close(predict(m) / means, rep(1, 360), 0.01)
  expect_close(mean(as.matrix(simulate(m, 100, seed = 1))), mean(means), 0.1)
})
