normal_family <- function(...) {
  family_custom(
    function(y, mean, sd) -((y - mean) / sd)^2 / 2 - log(sd * sqrt(2 * pi)),
    links = c(mean = "identity", sd = "log"),
    ...
  )
}

test_that("a Gaussian written in R is the built-in one", {
  own <- function(family) {
    linear_mixture(weight ~ Time | Chick, ChickWeight, 2, family, restarts = 4)
  }
  figures <- function(m) c(coef(m), sigma(m), m$shares, logLik(m), m$df)
  custom <- own(normal_family())
  expect_close(figures(custom), figures(own("gaussian")), 1e-4)
  expect_close(vcov(custom), vcov(own("gaussian")), 1e-4)
})

test_that("a density with a kink has the right optimum and standard errors", {
  laplace <- family_custom(
    function(y, location, scale) -abs(y - location) / scale - log(2 * scale),
    links = c(location = "identity", scale = "log")
  )
  set.seed(1)
  data <- data.frame(x = rnorm(2001))
  data$y <- data$x + 3 * (rexp(2001) - rexp(2001))
  m <- linear_mixture(y ~ 1, data, 1, laplace)
  expect_close(c(coef(m), sigma(m)), c(median(data$y), mean(abs(data$y - median(data$y)))), 1e-4)
  m <- linear_mixture(y ~ x, data, 1, laplace)
  expect_close(sqrt(diag(vcov(m, robust = FALSE)) * 2001) / 3, c(1, 1), 0.06)
  expect_close(sqrt(diag(vcov(m, robust = TRUE)) * 2001) / 3, c(1, 1), 0.25)
})

test_that("a custom mixture is the same on every backend, and can be saved", {
  skip_on_cran()
  m <- toy_mixture(family = normal_family(), workers = 1)
  expect_identical(toy_mixture(family = normal_family(), workers = 2), m)
  cluster <- parallel::makeCluster(1)
  on.exit(parallel::stopCluster(cluster))
  expect_identical(toy_mixture(family = normal_family(), workers = cluster), m)
  file <- withr::local_tempfile()
  saveRDS(m, file)
  elsewhere <- parallel::clusterCall(
    cluster,
    `environment<-`(function(file) logLik(readRDS(file), ChickWeight), globalenv()),
    file
  )
  expect_identical(elsewhere[[1]], logLik(m, ChickWeight))
})

test_that("editing the function makes a checkpoint stale", {
  folder <- withr::local_tempdir()
  own <- function(power, ...) {
    total <- 2 * gamma(1 + 1 / power)
    density <- function(y, center) -abs(y - center)^power - log(total)
    family <- family_custom(density, c(center = "identity"))
    coef(linear_mixture(mpg ~ wt, mtcars, 1, family, ...))
  }
  first <- own(2, checkpoint = folder)
  expect_close(first, coef(lm(mpg ~ wt, mtcars)), 1e-5)
  expect_identical(own(2, checkpoint = folder), first)
  expect_error(own(4, checkpoint = folder), class = "nnmix_checkpoint")
})

test_that("what needs a cdf or draws says so, and uses them when they are there", {
  m <- linear_mixture(dist ~ speed, cars, 1, normal_family())
  expect_refusal(residuals(m), "`cdf`")
  expect_refusal(predict(m, type = "quantile"), "`cdf`")
  expect_refusal(simulate(m), "`draw`")
  family <- normal_family(draw = function(n, mean, sd) rnorm(n, mean, sd))
  m <- linear_mixture(dist ~ speed, cars, 1, family)
  set.seed(1)
  before <- .Random.seed
  draws <- unlist(simulate(m, 20, seed = 1) - predict(m)) / sigma(m)
  expect_identical(.Random.seed, before)
  expect_gt(ks.test(draws, "pnorm")$p.value, 0.001)
})

test_that("a traced function has R's own values, and their derivatives", {
  half <- function(value) value / 2
  functions <- list(
    function(a, b) abs(a - b) + sign(a - b) * sqrt(a) - floor(a) * b + ceiling(a) / b + a^b,
    function(a, b) ifelse(a > b & !(a >= 2) | b <= 0.5, pmax(a, b, 1), pmin(a * b, 2)) + (a != b),
    function(a, b) exp(-b) + expm1(b) + log(b, 3) + log1p(b) + log2(b) + log10(a * b),
    function(a, b) sinh(b) * cosh(b - a) + tanh(half(b)),
    function(a, b) lgamma(b) + gamma(b) + lfactorial(b) + lbeta(a, b) + lchoose(b + 4, 2),
    function(a, b) dnorm(a, b, b) + stats::pnorm(a, b, 2, lower.tail = FALSE, log.p = TRUE),
    function(a, b) dlogis(a, b, b) + plogis(b, a) + qlogis(b / 4) + dpois(floor(a), b, log = TRUE),
    function(a, b) rowSums(cbind(a, b, b^2)[, 2:3]) * rowMeans(cbind(a, b))
  )
  a <- c(0.3, 1.2, 2.7, 1.9)
  b <- c(1.4, 0.4, 2.1, 1.1)
  network <- layer_dense(net_sequential(4), 1, use_bias = FALSE)
  for (fun in functions) {
    model <- set_weights(compile(network, optimizer_sgd(1), fun), list(matrix(b)))
    model <- fit(model, diag(4), a, epochs = 1, precision = "double", seed = 1)
    expect_close(model$history$loss, mean(fun(a, b)), 1e-10)
    slopes <- (fun(a, b + 1e-6) - fun(a, b - 1e-6)) / 2e-6
    expect_close(4 * (b - get_weights(model)[[1]]), slopes, 1e-6)
  }
})

test_that("what cannot be traced is named", {
  own <- function(fun) family_custom(fun, c(rate = "log"))
  expect_refusal(own(function(y, rate) besselI(y, rate)), "`besselI\\(\\)`")
  expect_refusal(own(function(y, rate) stats::dexp(y, rate)), "`dexp\\(\\)`")
  expect_refusal(own(function(y, rate) sum(y * rate)), "each row")
  expect_refusal(own(function(y, rate) if (y > 0) rate else y), "ifelse")
  expect_refusal(own(function(y, rate) y * rate * 1:3), "one number")
  expect_refusal(own(function(y, rate) 1), "depend on its arguments")
  expect_refusal(own(function(y, other) y), "`rate`")
  expect_refusal(family_custom(function(y, rate) y, c(rate = "probit")), "`links`")
  expect_refusal(family_custom(function(y, rate) y, "log"), "name each parameter")
  exponential <- own(function(y, rate) log(rate) - rate * y + 0 * log(y))
  expect_refusal(linear_mixture(dist - 20 ~ speed, cars, 1, exponential), "not finite")
})

test_that("a loss written in R trains as the built-in one does, on threads too", {
  data <- toy_data()
  own <- function(loss) compile(toy_network(), "adam", loss, "mae")
  network <- own(function(y_true, y_pred) (y_true - y_pred)^2)
  model <- fit(network, data$x, data$y, epochs = 3, seed = 1)
  expect_close(model$history, fit(own("mse"), data$x, data$y, epochs = 3, seed = 1)$history, 1e-5)
  many <- function(workers) {
    fit_many(list(network, network), data$x, data$y, epochs = 2, seed = 1, workers = workers)
  }
  expect_identical(many(2), many(1))
  expect_refusal(
    fit(own(function(y_true, y_pred) y_pred[, 2] - y_true), data$x, data$y),
    "1 output unit"
  )
})

test_that("a loss of the errors alone is trained in any units, and another as it is written", {
  data <- transform(cars, far = 1e6 + 1e4 * dist)
  own <- function(formula, loss) fit(compile(net_linear(), loss = loss), formula, data, seed = 1)
  model <- own(far ~ speed, function(y_true, y_pred) (y_true - y_pred)^2)
  peer <- lm(far ~ speed, data)
  expect_equal(c(predict(model, data)), unname(fitted(peer)), tolerance = 1e-4)
  expect_equal(evaluate(model, data)[["loss"]], mean(residuals(peer)^2), tolerance = 1e-4)
  model <- own(dist ~ speed, function(y_true, y_pred) exp(y_pred) - y_true * y_pred)
  expect_close(predict(model, data), predict(glm(dist ~ speed, poisson, data)), 0.01)
})

test_that("loss_quantile() finds each quantile", {
  set.seed(1)
  data <- data.frame(x = runif(4000))
  data$y <- 500 + 100 * data$x + (1 + data$x) * rnorm(4000, sd = 20)
  probs <- c(0.1, 0.5, 0.9)
  model <- fit(compile(net_linear(), loss = loss_quantile(probs)), y ~ x, data, seed = 1)
  predicted <- predict(model, data)
  expect_close(colMeans(data$y < predicted), probs, 0.005)
  expect_close(predict(model, data.frame(x = 0.5)), qnorm(probs, 550, 30), 2)
  errors <- data$y - predicted
  pinball <- mean(errors * (rep(probs, each = 4000) - (errors < 0)))
  expect_close(evaluate(model, data), pinball, 1e-3)
  expect_refusal(loss_quantile(1), "`probs`")
  expect_refusal(
    fit(compile(toy_network(), loss = loss_quantile(probs)), y ~ x, data),
    "each of its 3"
  )
})

test_that("a family is a plain network's loss", {
  skip_without("survival")
  data <- response_data()
  family <- family_hurdle("poisson", "network")
  model <- fit(compile(net_linear(), loss = family), count ~ x, data, seed = 1)
  m <- linear_mixture(count ~ x, data, 1, family)
  expect_close(evaluate(model, data), -logLik(m) / 240, 1e-5)
  expect_close(predict(model, data), predict(m), 0.01)

  model <- fit(net_linear(), survival::Surv(time, event) ~ x, data, seed = 1)
  p <- predict(model, data, "parameters")
  at <- function(of, ...) of(data$time, exp(-p[, "log_spread"]), exp(p[, "eta"]), ...)
  by_hand <- ifelse(data$event, at(dweibull), at(pweibull, lower.tail = FALSE))
  expect_close(evaluate(model, data), -mean(log(by_hand)), 1e-5)
  expect_refusal(fit(toy_network(), survival::Surv(time, event) ~ x, data), "must be a family")
  network <- layer_dense(net_sequential(), 5)
  expect_refusal(fit(compile(network, loss = "weibull"), life ~ x, data), "must end in 2 units")
  model <- fit(compile(net_linear(), loss = "ordinal"), rating ~ x, data, seed = 1)
  expect_identical(levels(predict(model, data, "class")), letters[1:4])
})

test_that("the AUC is the share of pairs in the right order, and more of it is better", {
  data <- toy_data(1000)
  y <- as.numeric(data$y + data$x[, 3] > 0)
  network <- compile(layer_dense(net_sequential(), 1, "sigmoid"), "adam", "bce", c("auc", "mae"))
  stopping <- callback_early_stopping("auc", patience = 1)
  model <- fit(network, data$x, y, epochs = 5, callbacks = list(stopping), seed = 1)
  expect_identical(nrow(model$history), 5L)
  p <- predict(model, data$x)
  figures <- c(mean(outer(p[y == 1], p[y == 0], `>`)), mean(abs(y - p)))
  expect_close(evaluate(model, data$x, y)[-1], figures, 1e-3)
  expect_refusal(fit(compile(toy_network(), "adam", "mse", "auc"), data$x, y), "regression")
})
