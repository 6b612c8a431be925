# Where two features meet, the answer is still that of a peer or of a closed form.

mixed_data <- function() {
  withr::with_seed(1, {
    data <- data.frame(x = rnorm(200), z = rnorm(200), w = runif(200, 1, 3), f = gl(4, 1, 200))
    data$y <- 2 * data$x + data$z^2 + rnorm(200, sd = 0.3)
    data$count <- rpois(200, data$w * exp(1 + data$x / 2))
    data$grade <- cut(data$x + rlogis(200), c(-Inf, -1, 0, 1, Inf), ordered_result = TRUE)
    data
  })
}

test_that("a chosen network's refits are chosen too, and predict as well as it does", {
  data <- mixed_data()
  data$x[1:5] <- NA
  model <- fit(net_mlp(), y ~ x + z, data, na.action = na.pass, seed = 1)
  resampled <- bootstrap_mixture(model, 3, data = data, seed = 1, workers = 1)
  errors <- vapply(resampled$fits, function(one) mean(residuals(one, data)[-(1:5)]^2), 0)
  expect_lt(max(errors), 0.3)
  effect <- marginal_effects(resampled, "x")
  expect_close(effect$estimate, 2, 0.2)
  expect_lt(effect$std.error, 0.2)
})

test_that("a linear network's coefficients and residuals are those of its peer, for any loss", {
  data <- mixed_data()
  model <- fit(compile(net_linear(), loss = poisson()), count ~ x, data, seed = 1)
  peer <- glm(count ~ x, poisson, data)
  expect_close(coef(model), coef(peer), 1e-2)
  expect_close(residuals(model, data), residuals(peer, "response"), 0.05)
  expect_identical(family(model)$family, "poisson")
  cells <- coef(fit(net_linear(), y ~ 0 + f + x, data, seed = 1))
  expect_equal(cells, coef(lm(y ~ 0 + f + x, data)), tolerance = 1e-2)
  ordinal <- fit(compile(net_linear(), loss = "ordinal"), grade ~ x, data, seed = 1)
  chances <- predict(ordinal, data, "prob")
  expect_close(residuals(ordinal, data), diag(4)[data$grade, ] - chances, 1e-6)
  both <- fit(compile(net_linear(), loss = loss_quantile(c(0.1, 0.9))), y ~ x, data, seed = 1)
  expect_close(colMeans(residuals(both, data) < 0), c(0.1, 0.9), 0.03)
})

test_that("slopes are averaged over the rows that have the number", {
  data <- mixed_data()
  data$x[1:20] <- NA
  m <- linear_mixture(y ~ x + f, data, 1, na.action = na.pass, weights = rep(1:2, 100))
  expect_close(marginal_effects(m, "x")$estimate, coef(m)[["x"]], 1e-6)
  expect_close(model.matrix(m) %*% coef(m), fitted(m), 1e-8)
  skip_without("emmeans")
  means <- summary(emmeans::emmeans(m, ~f))$emmean
  expect_close(means[-1] - means[1], coef(m)[paste0("f", 2:4)], 1e-8)
})

test_that("an effect goes through the offset, however that was given", {
  slope <- function(...) {
    marginal_effects(
      linear_mixture(..., data = mixed_data(), k = 1, family = "poisson"),
      "w"
    )$estimate
  }
  given <- fit_mixture(
    count ~ log(w) + x,
    mixed_data(),
    1,
    "poisson",
    net_linear(),
    offset = log(w)
  )
  expect_close(
    marginal_effects(given, "w")$estimate,
    slope(count ~ log(w) + x + offset(log(w))),
    1e-6
  )
})

test_that("copies are found though a predictor is rounded or has gaps", {
  reading <- function(x, y) {
    m <- linear_mixture(y ~ x, data.frame(x, y)[rep(1:200, 3), ], 1, na.action = na.pass)
    foldable_of(m)$reading
  }
  data <- mixed_data()
  expect_identical(reading(round(data$x, 1), data$y), "copies")
  expect_identical(reading(round(data$x, 2), round(data$y, 1)), "copies")
  expect_identical(reading(replace(data$x, 1:40, NA), data$y), "copies")
  expect_identical(reading(round(data$x), data$y), "ties")
})

test_that("heaps, ratings and outliers are named in each measurement of any family", {
  data <- transform(mixed_data(), heaped = replace(y, 1:80, 7), wild = replace(z, 9, 999))
  said <- function(formula, family) {
    toString(caught(linear_mixture(formula, data, 2, family = family, restarts = 3))$warnings)
  }
  for (family in list("mvnormal", family_joint("gaussian"))) {
    expect_match(said(cbind(z, heaped) ~ x, family), "40% of the values of `heaped` are exactly 7")
    expect_match(said(cbind(y, wild) ~ x, family), "`wild` is far from all .* row 9 ")
    expect_match(said(cbind(y, f = as.integer(f)) ~ x, family), "`f` takes only 4 values")
  }
  expect_match(said(heaped * (z > -1) ~ x, family_hurdle("gaussian")), "are exactly 7")
  expect_no_match(said(y * (z > 0) ~ x, family_hurdle("gaussian")), "are exactly")
  skip_without("survival")
  expect_match(said(survival::Surv(heaped, z > -1) ~ x, "gaussian"), "are exactly 7")
  expect_no_match(said(survival::Surv(pmin(y, 1), y < 1) ~ x, "gaussian"), "are exactly")
})

test_that("a factor's codes, and a status of 1 or 2, mean in new data what they did in training", {
  data <- mixed_data()
  high <- data$grade > levels(data$grade)[2]
  family <- family_joint(grade = "ordinal", y = "gaussian")
  m <- linear_mixture(cbind(y, grade) ~ as.numeric(f), data, 1, family = family)
  expect_identical(colnames(predict(m))[1], "y")
  expect_close(logLik(m, droplevels(data[high, ])) + logLik(m, data[!high, ]), logLik(m), 1e-8)
  expect_equal(predict(m, data.frame(f = factor(4))), predict(m, data[4, ]))
  expect_refusal(linear_mixture(cbind(z, grade) ~ x, data, 1, family = family), "as the responses")
  skip_without("survival")
  lung <- survival::lung
  m <- linear_mixture(survival::Surv(time, status) ~ age, lung, 1)
  parts <- expect_no_warning(sapply(split(lung, lung$status), logLik, object = m))
  expect_close(sum(parts), logLik(m), 1e-8)
})

test_that("sparse rows can be monitored and explained, as their dense copy can", {
  skip_without("Matrix")
  withr::local_seed(1)
  sparse <- Matrix::rsparsematrix(100, 5, 0.3)
  y <- rnorm(100)
  results <- lapply(list(sparse, as.matrix(sparse)), function(x) {
    stopping <- list(callback_early_stopping())
    model <- fit(
      net_mlp(3),
      x,
      y,
      epochs = 3,
      validation_split = 0.2,
      callbacks = stopping,
      seed = 1
    )
    marginal_effects(model, newdata = x)$estimate
  })
  expect_close(results[[1]], results[[2]], 1e-3)
})

test_that("a hurdle converges on huge counts", {
  data <- transform(mixed_data(), y = round(1e12 * exp(x) + 1e6 * z) * (w > 1.4))
  m <- expect_no_warning(linear_mixture(y ~ x, data, 1, family = family_hurdle("poisson")))
  expect_close(coef(m)[1:2], c(log(1e12), 1), 1e-4)
})

test_that("networks whose losses differ only in a setting are not ranked", {
  networks <- lapply(c(0.05, 0.5), function(p) compile(net_linear(), loss = loss_quantile(p)))
  expect_refusal(select_network(networks, y ~ x, mixed_data(), workers = 1), "different losses")
})
