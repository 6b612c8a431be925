level_data <- function() {
  withr::with_seed(1, {
    d <- data.frame(
      x = rnorm(120, 3),
      f = factor(rep(c("b", "b", "c", "d"), 30), c("a", "b", "c", "d", "e")),
      g = ordered(sample(c("low", "mid"), 120, TRUE), c("low", "mid", "top")),
      h = sample(c(TRUE, FALSE), 120, TRUE)
    )
    transform(d, y = 5 + x + c(0, 0, 4, 12, 0)[f] + rnorm(120, sd = 0.3))
  })
}

test_that("a linear network drops its intercept as lm() and glm() do", {
  d <- droplevels(level_data())
  formulas <- c(y ~ x - 1, y ~ 0 + x + I(x^2), y ~ x:f - 1, y ~ x + f - 1, cbind(y, x) ~ 0 + I(x^2))
  for (formula in formulas) {
    model <- expect_silent(fit(net_linear(), formula, d, seed = 1, precision = "double"))
    expect_close(predict(model, d), fitted(lm(formula, d)), 1e-3)
  }
  logistic <- fit(net_linear(), h ~ x - 1, d, seed = 1)
  expect_close(predict(logistic, d), fitted(glm(h ~ x - 1, binomial, d)), 1e-3)
  many <- fit_many(net_linear(), y ~ x - 1, d, rows = list(1:60), seed = 1, workers = 1)
  expect_close(predict(many[[1]], d), predict(lm(y ~ x - 1, d[1:60, ]), d), 1e-2)
  bare <- compile(layer_dense(net_sequential(), 1, use_bias = FALSE), optimizer_lbfgs(), "mse")
  expect_identical(predict(fit(bare, y ~ x - 1, d, seed = 1), data.frame(x = 0))[[1]], 0)
})

test_that("a network with biases says once that it keeps its intercept", {
  d <- droplevels(level_data())
  expect_warning(fit(net_mlp(2), y ~ x - 1, d, epochs = 1), "intercept", class = "nnmix_warning")
  many <- caught(fit_many(net_mlp(2), y ~ x - 1, d, rows = list(1:50, 2:60), workers = 1))
  expect_length(many$warnings, 1)
  expect_silent(fit(net_mlp(2), y ~ x + f - 1, d, epochs = 1))
})

test_that("a level with no training rows is predicted as an average level, with a warning", {
  d <- level_data()
  new <- data.frame(x = 3, f = levels(d$f), y = 12)
  for (network in list(net_linear(), net_mlp())) {
    model <- fit(network, y ~ x + f, d, seed = 1)
    expect_warning(found <- predict(model, new), "`f`.*\"a\", \"e\"", class = "nnmix_warning")
    expect_close(found, c(12, 8, 12, 20, 12), 0.6)
    expect_close(expect_silent(predict(model, new[2:4, ])), found[2:4], 1e-5)
    expect_warning(loss <- evaluate(model, new[1, ]), "\"a\"")
    expect_close(loss - evaluate(model, new[3, ]), diff((found[c(3, 1)] - 12)^2), 1e-3)
  }
})

test_that("a level is empty by its job's rows and weights, until it is trained on", {
  d <- droplevels(level_data())
  row <- d[4, ]
  parts <- list(which(d$f != "d"), 1:120)
  fits <- fit_many(net_linear(), y ~ x + f, d, rows = parts, seed = 1, workers = 1)
  expect_warning(predict(fits[[1]], row), "\"d\"")
  expect_silent(predict(fits[[2]], row))
  weighted <- fit(net_linear(), y ~ x + f, d, sample_weight = as.double(d$f != "d"), seed = 1)
  expect_close(suppressWarnings(predict(weighted, row)), 5 + row$x + 4 / 3, 0.2)
  expect_close(expect_silent(predict(fit(weighted, d), row)), predict(fits[[2]], row), 0.01)
  expect_warning(predict(fit(weighted, d[d$f == "b", ]), d), "rows with \"d\"\\.")
  s <- session_open(weighted)
  expect_warning(predict(s, row), "\"d\"")
  session_step(s, d)
  expect_silent(predict(s, row))
  expect_warning(predict(fit(net_linear(), y ~ x + h, d[d$h, ], seed = 1), d), "`h`.*FALSE")
})

test_that("an average level's columns are the mean of the other levels', in any term", {
  d <- level_data()
  new <- data.frame(x = 2, f = "a", g = "top", h = TRUE)
  seen <- expand.grid(x = 2, f = c("b", "c", "d"), g = c("low", "mid"), h = TRUE)
  share <- c(outer(c(0.5, 0.25, 0.25), table(d$g)[1:2] / 120))
  formulas <- c(
    y ~ f * g * h,
    y ~ x:f + g:h,
    y ~ 0 + x + g * f,
    y ~ 0 + h:f + x:g,
    y ~ poly(x, 2) * f + C(g, sum)
  )
  for (formula in formulas) {
    model <- suppressWarnings(fit(net_linear(), formula, d, epochs = 0, seed = 1))
    inputs <- function(rows) {
      rows$g <- ordered(rows$g, levels(d$g))
      suppressWarnings(prediction_inputs(model, rows, "x"))
    }
    expect_close(inputs(new), colSums(share * inputs(seen)), 1e-12)
  }
})

test_that("a summary in a formula keeps its training value", {
  d <- level_data()
  formulas <- c(
    y ~ I(x - mean(x)),
    y ~ I((x - min(x)) / diff(range(x))) + I(x > median(x)),
    y ~ I(scale(x)^2) + log(scale(x, FALSE)[, 1] + 1),
    y ~ cut(x, quantile(x), include.lowest = TRUE),
    y ~ poly(x - mean(x), 2) + sapply(x, function(x) mean(x)^3),
    I(y - mean(y)) ~ x
  )
  for (formula in formulas) {
    model <- fit(net_linear(), formula, d, seed = 1)
    alone <- expect_silent(vapply(1:6, function(i) predict(model, d[i, ]), 0))
    expect_close(alone, fitted(lm(formula, d))[1:6], 0.02)
    expect_close(evaluate(model, d[2, ]), residuals(lm(formula, d))[2]^2, 0.1)
    expect_s3_class(fit(model, formula, d[1:9, ], epochs = 1), "nnmix_fit")
  }
  m <- linear_mixture(y ~ I(x - mean(x)), d, 1)
  expect_close(predict(m, d[5, ]), fitted(lm(y ~ x, d))[5], 1e-6)
})

test_that("a variable that cannot be worked out a row at a time gives a warning on new data", {
  d <- level_data()
  for (formula in c(y ~ rank(x), y ~ ave(x, f), y ~ c(0, diff(x)), y ~ as.numeric(factor(x)))) {
    model <- expect_silent(fit(net_linear(), formula, d, seed = 1))
    expect_silent(predict(model, d))
    expect_warning(predict(model, d[2:3, ]), "depends on the other rows", class = "nnmix_warning")
  }
  for (formula in c(
    y ~ splines::ns(x, 3),
    y ~ relevel(factor(f), "d"),
    y ~ poly(x, x^3, degree = 2)
  )) {
    expect_silent(predict(fit(net_linear(), formula, d, seed = 1), d[1:4, ]))
  }
})

test_that("labels that differ by Unicode normal form are pointed out", {
  skip_if_not(l10n_info()[["UTF-8"]])
  spellings <- c("caf\u00e9", "cafe\u0301")
  d <- data.frame(shop = rep(c(spellings, "bar"), 4), y = 1:12)
  train <- function(formula, data) fit(net_linear(), formula, data, epochs = 1, seed = 1)
  expect_warning(train(y ~ shop, d), "`shop`.*Unicode normal form", class = "nnmix_column")
  expect_warning(train(shop ~ y, d), "Unicode normal form")
  expect_warning(screen_column(factor(toupper(d$shop)), "id", "group"), "Unicode normal form")
  expect_silent(train(y ~ factor(shop), d))
  composed <- train(y ~ shop, d[d$shop != spellings[2], ])
  expect_refusal(predict(composed, d), "not there at first.*Unicode normal form")
  expect_identical(normal_form(c("\xe9", NA, spellings[2])), c("\xe9", NA, spellings[1]))
})
