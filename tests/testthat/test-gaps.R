# A gap in `x` raises the response by 2. Gaps in `kind` mean nothing.
gappy_table <- function(rows, seed) {
  withr::with_seed(seed, {
    data <- data.frame(x = rnorm(rows), kind = factor(sample(c("a", "a", "b"), rows, TRUE)))
    gap <- runif(rows) < 0.25
    data$truth <- ifelse(gap, 2, data$x)
    data$y <- data$truth + rnorm(rows, sd = 0.2)
    data$x[gap] <- NA
    data$kind[runif(rows) < 0.1] <- NA
    data
  })
}

filled_by_hand <- function(data, from = data) {
  data.frame(
    y = data$y,
    x = replace(data$x, is.na(data$x), median(from$x, na.rm = TRUE)),
    kind = replace(data$kind, is.na(data$kind), "a"),
    no_x = is.na(data$x),
    no_kind = is.na(data$kind)
  )
}

gappy <- gappy_table(300, 1)
fresh <- gappy_table(200, 2)
by_hand <- lm(y ~ ., filled_by_hand(gappy))

test_that("under na.pass a plain linear network is lm() on medians and marks", {
  expected <- predict(by_hand, filled_by_hand(fresh, gappy))
  model <- expect_silent(fit(net_linear(), y ~ x + kind, gappy, na.action = na.pass, seed = 1))
  expect_close(predict(model, fresh), expected, 1e-3)
})

test_that("a linear expert's gap takes its regression on the other predictors", {
  draw <- function(seed) {
    withr::with_seed(seed, {
      data <- data.frame(x = rnorm(200), kind = gl(2, 100))
      data <- transform(data, z = x + rnorm(200), y = 2 * x + rnorm(200))
      transform(data, x = replace(x, runif(200) < plogis(z - 1), NA))
    })
  }
  data <- draw(1)
  expected <- lm(x ~ z + kind, data)
  fill <- function(d) transform(d, gap = is.na(x), x = ifelse(is.na(x), predict(expected, d), x))
  peer <- lm(y ~ x + z + kind + gap, fill(data))
  m <- expect_silent(linear_mixture(y ~ x + z + kind, data, 1, na.action = "na.pass"))
  expect_close(c(coef(m), logLik(m)), c(coef(peer), logLik(peer)), 1e-5)
  expect_close(predict(m, draw(2)), predict(peer, fill(draw(2))), 1e-5)
  expect_close(predict(get_expert(m, 1), draw(2)), predict(m, draw(2)), 1e-8)
  expect_close(marginal_effects(m)$estimate, coef(m)[2:4], 1e-6)
  apart <- linear_mixture(y ~ x + kind, data, 1, shared = ~z, na.action = na.pass)
  expect_close(coef(apart)[names(coef(m))], coef(m), 1e-5)
  expect_close(predict(apart, draw(2)), predict(m, draw(2)), 1e-5)
})

test_that("gaps in several predictors leave the coefficients unbiased", {
  data <- withr::with_seed(1, {
    data <- data.frame(z = rnorm(20000))
    data <- transform(data, a = z + rnorm(20000), b = factor(z + rnorm(20000) > 0))
    data$y <- 2 * data$a + (data$b == "TRUE") + rnorm(20000)
    data$a[runif(20000) < plogis(data$z - 1)] <- NA
    data$b[runif(20000) < 0.2] <- NA
    data
  })
  m <- linear_mixture(y ~ z + a + b, data, 1, na.action = na.pass)
  expect_close(coef(m)[2:4], c(0, 2, 1), 0.06)
})

test_that("a chosen network learns what a gap means", {
  model <- fit(net_mlp(), y ~ x + kind, gappy, na.action = na.pass, seed = 1)
  expect_lt(sqrt(mean((predict(model, fresh) - fresh$truth)^2)), 0.1)
  expect_close(predict(model, data.frame(x = NA, kind = NA)), 2, 0.3)
  expect_silent(evaluate(model, fresh))
})

test_that("a gate learns it too, and the mixture's methods keep every row", {
  data <- withr::with_seed(3, transform(gappy, z = runif(300)))
  data$y <- ifelse(is.na(data$x), 6 - data$z, data$z) + data$y - data$truth
  m <- suppressWarnings(
    linear_mixture(y ~ z + kind, data, 2, gate = ~x, na.action = na.pass, restarts = 5),
    classes = "nnmix_separation"
  )
  expect_equal(nobs(m), 300)
  expect_close(predict(m, data, "gate")[, 2], is.na(data$x), 0.01)
  expect_false(anyNA(residuals(m, newdata = data)))
  expect_identical(nrow(augment(m)), 300L)
  withr::local_pdf(NULL)
  expect_no_error(plot(m))
  expect_no_error(plot(m, type = "gate"))
})

test_that("rows without a response, a group or a random slope still go, with a warning", {
  data <- transform(gappy, id = rep(1:30, 10), y = replace(y, 1:2, NA))
  data$id[3] <- NA
  fitted <- caught(linear_mixture(y ~ x | id, data, 1, na.action = na.pass))
  expect_match(fitted$warnings, "3 rows have missing values")
  expect_equal(nobs(fitted$value), 297)
  slopes <- caught(linear_mixture(y ~ x + (x | id), data[-(1:3), ], 1, na.action = na.pass))
  expect_equal(nobs(slopes$value), sum(!is.na(data$x[-(1:3)])))
  expect_warning(fit(net_linear(), y ~ x, data, na.action = na.pass), "2 rows have missing")
  empty <- transform(gappy, x = NA_real_)
  expect_refusal(fit(net_mlp(), y ~ x + kind, empty, na.action = na.pass), "`x` has only missing")
})

test_that("predict() takes a column at its mean, if asked, for a network that saw no gaps", {
  new <- data.frame(wt = c(NA, mean(mtcars$wt)), hp = 100)
  model <- fit(net_linear(), mpg ~ wt + hp, mtcars, seed = 1)
  expect_true(is.na(predict(model, new)[1]))
  expect_close(diff(c(predict(model, new, na.action = na.pass))), 0, 1e-5)
  expect_refusal(predict(model, new, na.action = na.omit), "`na.action` must be")
})

test_that("in a panel a gap keeps its unit's level, so the effect within units is unbiased", {
  withr::local_seed(1)
  data <- expand.grid(wave = 1:6, id = 1:500)
  level <- rnorm(500, sd = 2)[data$id]
  data$x <- level + rnorm(3000)
  data$z <- data$x / 2 + rnorm(3000)
  data$y <- 2 * level - data$x + data$z + rnorm(3000, sd = 0.5)
  data$x[runif(3000) < 0.25] <- NA
  for (fixed in list(TRUE, NULL)) {
    m <- linear_mixture(
      y ~ x + z | id,
      data,
      1,
      serial = NULL,
      fixed_effects = fixed,
      na.action = na.pass
    )
    expect_close(with(tidy(m), estimate[match(c("x", "z"), term)]), c(-1, 1), 0.05)
    expect_equal(c(logLik(m, data)), c(logLik(m)))
  }
  expect_equal(predict(m, data), predict(m))
  expect_true(all(is.finite(predict(m, data[c("x", "z")]))))
  expect_close(marginal_effects(m, "z")$estimate[1], 1, 0.3)
})
