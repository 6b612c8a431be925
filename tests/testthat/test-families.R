test_that("one lognormal class is survreg()'s", {
  skip_without("survival")
  lung <- na.omit(survival::lung[c("time", "age", "sex", "ph.ecog")])
  peer <- survival::survreg(survival::Surv(time) ~ age + sex + ph.ecog, lung, dist = "lognormal")
  m <- linear_mixture(time ~ age + sex + ph.ecog, lung, 1, family = "lognormal")
  expect_close(c(coef(m), sigma(m), logLik(m)), c(coef(peer), peer$scale, logLik(peer)), 1e-6)
  expect_equal(vcov(m, robust = FALSE), vcov(peer)[1:4, 1:4], tolerance = 1e-5)
  expect_close(predict(m, type = "quantile", probs = 0.5), predict(peer), 1e-4)
  expect_close(predict(m), predict(peer) * exp(peer$scale^2 / 2), 1e-4)
  expect_close(predict(get_expert(m, 1), lung), predict(m), 1e-8)
  expect_refusal(linear_mixture(time - 5 ~ age, lung, 1, family = "lognormal"), "positive numbers")
})

test_that("one beta class is betareg()'s, with a constant precision or a modelled one", {
  skip_without("betareg")
  food <- transform(package_data("FoodExpenditure", "betareg"), share = food / income)
  peer <- betareg::betareg(share ~ income + persons, food)
  m <- linear_mixture(share ~ income + persons, food, 1, family = "beta")
  expect_close(c(coef(m), sigma(m)^-2, logLik(m)), c(coef(peer), logLik(peer)), 1e-4)
  observed <- betareg::betareg(share ~ income + persons, food, hessian = TRUE)
  expect_equal(vcov(m, robust = FALSE), vcov(observed)[1:3, 1:3], tolerance = 5e-3)

  peer <- betareg::betareg(share ~ persons | persons, food)
  m <- linear_mixture(share ~ persons, food, 1, family = "beta", dispersion = "network")
  expect_close(c(coef(m) * c(1, 1, -2, -2), logLik(m)), c(coef(peer), logLik(peer)), 1e-4)
  food$share[3] <- 1
  expect_refusal(linear_mixture(share ~ persons, food, 1, family = "beta"), "strictly between")
})

test_that("networks of either family find two classes", {
  set.seed(1)
  data <- data.frame(x = runif(400, -2, 2), id = rep(1:80, each = 5), class = rep(1:2, each = 200))
  eta <- ifelse(data$class == 1, sin(2 * data$x), 0.4 * data$x^2 - 1)
  responses <- list(
    lognormal = rlnorm(400, eta, 0.3),
    beta = rbeta(400, 40 * plogis(eta), 40 * plogis(-eta))
  )
  for (family in names(responses)) {
    data$y <- responses[[family]]
    m <- fit_mixture(y ~ x | id, data, 2, family, restarts = 3, seed = 1, workers = 1)
    expect_gt(adjusted_rand(predict(m, type = "cluster"), data$class), 0.9)
    expect_gt(ks.test(residuals(m)[1:80 * 5], "pnorm")$p.value, 0.01)
  }
})
