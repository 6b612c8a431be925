fit_lines <- function(..., k = 1) {
  fit_mixture(..., k = k, expert = net_linear(), seed = 1, workers = 1)
}

test_that("huge Poisson counts converge as small ones do, with the exact likelihood", {
  withr::local_seed(1)
  d <- data.frame(x = runif(400), class = rep(1:2, c(250, 150)))
  d$y <- rpois(400, 1e12 * exp(c(0.5, -1)[d$class] * d$x + d$class))
  m <- fit_lines(y ~ x, d, k = 2, family = "poisson")
  expect_true(m$converged)
  expect_lt(m$iterations, 30)
  expect_equal(unname(coef(m)), c(log(1e12) + 1, 0.5, log(1e12) + 2, -1), tolerance = 1e-6)
  means <- predict(m, type = "component")
  expect_equal(m$log_lik, sum(log(dpois(d$y, means) %*% m$shares)), tolerance = 1e-9)
})

test_that("a negative binomial network is as accurate on large counts as on small", {
  error_at <- function(level) {
    withr::local_seed(2)
    d <- data.frame(x = runif(600, -2, 2))
    d$y <- rnbinom(600, size = 20, mu = level * exp(sin(2 * d$x)))
    m <- fit_mixture(y ~ x, d, k = 1, family = "negative_binomial", seed = 1, workers = 1)
    density <- dnbinom(d$y, size = sigma(m)^-2, mu = fitted(m), log = TRUE)
    expect_equal(m$log_lik, sum(density), tolerance = 1e-10)
    sqrt(mean((log(fitted(m) / level) - sin(2 * d$x))^2))
  }
  expect_lt(error_at(1e7), 1.5 * error_at(100))
})

test_that("proportions with their trials as weights are read as glm() reads them", {
  d <- transform(esoph, n = ncases + ncontrols, age = as.integer(agegp))
  d$share <- d$ncases / d$n
  m <- fit_lines(share ~ age, d, family = "binomial", weights = n)
  peer <- glm(share ~ age, binomial, d, weights = n)
  expect_equal(coef(m), coef(peer), tolerance = 1e-6)
  expect_equal(vcov(m, robust = FALSE), vcov(peer), tolerance = 1e-4)
  expect_equal(BIC(m), BIC(peer))
  # These rows' proportions are all 0, and their weights are still trials.
  expect_equal(c(logLik(m, d[1:5, ])), sum(dbinom(0, d$n[1:5], fitted(peer)[1:5], log = TRUE)))
  draws <- simulate(m, seed = 1)$sim_1
  expect_true(all(draws <= 1 & abs(draws * d$n - round(draws * d$n)) < 1e-9))
  expect_error(logLik(m, d[c("share", "age")]), "trials as `weights`", class = "nnmix_error")
  expect_error(fit_lines(share ~ age, d, family = "binomial"), "trials as `weights`")
  expect_warning(fit_lines(round(share, 1) ~ age, d, family = "binomial", weights = n), "rounded")
})

test_that("columns without a family are read as counts, with a warning that names both readings", {
  expect_warning(
    m <- fit_lines(cbind(hp, carb) ~ wt, mtcars),
    "successes and failures.*\"binomial\".*\"mvnormal\"",
    class = "nnmix_warning"
  )
  expect_equal(coef(m), coef(fit_lines(cbind(hp, carb) ~ wt, mtcars, family = "binomial")))
  expect_warning(fit_lines(cbind(hp, carb, gear) ~ wt, mtcars), "\"multinomial\".*\"mvnormal\"")
  expect_no_warning(fit_lines(cbind(carb, hp - carb) ~ wt, mtcars))
})

test_that("what the survival package would read differently, or would use, gets a message", {
  skip_without("survival")
  rats <- survival::rats
  formula <- survival::Surv(time, status) ~ rx
  for (term in c("survival::cluster(litter)", "survival::strata(sex)")) {
    expect_warning(fit_lines(update(formula, paste("~ . +", term)), rats), "ordinary predictor")
  }
  expect_warning(fit_lines(formula, rats, time = time), "no effect without groups")
  m <- fit_lines(formula, rats)
  expect_warning(predict(m, times = 50), "type = \"survival\"")
  expect_warning(predict(m, probs = 0.5), "type = \"quantile\"")
  expect_refusal(predict(m, interval = "prediction"), "For an interval, give")
  m <- open_mixture(m)
  expect_identical(c(plot_type(m, NULL, NULL), plot_type(m, NULL, "rx")), c("survival", "curves"))
  expect_close(
    marginal_effects(m, type = "link")$estimate,
    coef(survival::survreg(formula, rats))[["rx"]],
    1e-4
  )
})
