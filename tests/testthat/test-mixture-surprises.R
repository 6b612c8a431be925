test_that("units that are always zero are a class, with a warning that names the value", {
  set.seed(1)
  data <- data.frame(id = rep(1:60, each = 6), t = 1:6)
  data$y <- ifelse(data$id <= 25, 0, 3 + data$t + rnorm(360))
  for (more in list(list(), list(random = ~1))) {
    expect_warning(m <- do.call(linear_mixture, c(list(y ~ t | id, data, 2), more)), "exactly 0\\b")
    expect_close(m$shares, c(35, 25) / 60, 1e-6)
  }
  expect_warning(
    m <- fit_mixture(y ~ t | id, data, 2, restarts = 3, seed = 1, workers = 1),
    "exactly 0"
  )
  expect_close(m$shares, c(35, 25) / 60, 1e-3)
})

test_that("rows at one value are a class beside the line, wherever the value lies", {
  set.seed(1)
  data <- data.frame(x = runif(500, -2, 2))
  line <- 5 + 2 * data$x + rnorm(500)
  for (case in list(c(0, 200), c(6.5, 100))) {
    data$y <- replace(line, seq_len(case[2]), case[1])
    expect_warning(m <- linear_mixture(y ~ x, data, 2), paste("exactly", case[1]))
    expect_close(coef(m), c(5, 2, case[1], 0), 0.15)
    expect_close(m$shares[2], case[2] / 500, 1e-6)
  }
  expect_silent(linear_mixture(waiting ~ 1, faithful, 2))
})

test_that("identical classes are never returned in silence", {
  control <- mixture_control(start = matrix(0.5, 50, 2))
  expect_warning(
    linear_mixture(dist ~ speed, cars, 2, control = control),
    "1 and 2 are practically"
  )
})

test_that("a response with few values is pointed to a family that suits", {
  set.seed(1)
  data <- data.frame(x = runif(300))
  data$y <- pmin(pmax(round(1 + 4 * data$x + rnorm(300)), 1), 5)
  control <- mixture_control(max_iterations = 5, tune = FALSE)
  found <- caught(fit_mixture(
    y ~ x,
    data,
    3,
    restarts = 2,
    seed = 1,
    workers = 1,
    control = control
  ))
  expect_match(found$warnings, "only 5 values.*\"multinomial\"", all = FALSE)
  data$y <- data$y > 3
  expect_match(caught(linear_mixture(0 + y ~ x, data, 2))$warnings, "\"binomial\"", all = FALSE)
})

test_that("a gross outlier is named by its row, and Student's family then finds the classes", {
  set.seed(1)
  data <- data.frame(x = c(NA, runif(2000, -2, 2)))
  data$y <- replace(rep_len(c(2, -2), 2001) * data$x + rnorm(2001, sd = 0.5), 77, 999)
  found <- caught(linear_mixture(y ~ x, data, 2, na.action = na.omit, restarts = 10))
  expect_match(found$warnings[1], "row 77 \\(999\\).*`family = \"student\"`")
  expect_false(any(grepl("min_class_size", found$warnings)))
  m <- linear_mixture(y ~ x, data, 2, family = "student", na.action = na.omit, restarts = 10)
  expect_close(sort(coef(m)[c(2, 4)]), c(-2, 2), 0.1)
})

test_that("a gate without an intercept has none, and a network says that it keeps one", {
  set.seed(1)
  data <- data.frame(z = runif(400, 0, 2))
  data$class <- rbinom(400, 1, plogis(1 - data$z))
  data$y <- 50 * data$class + rnorm(400)
  m <- linear_mixture(y ~ 1, data, 2, gate = ~ z - 1, restarts = 3)
  peer <- glm(predict(m, type = "cluster") == 2 ~ z - 1, binomial, data)
  variance <- vcov(m, robust = FALSE)[3, 3]
  expect_close(c(coef(m)["gate:class2:z"], variance), c(coef(peer), vcov(peer)), 1e-5)
  expect_identical(m$df, 5)
  control <- mixture_control(max_iterations = 2, tune = FALSE)
  fit <- function(...) fit_mixture(..., restarts = 1, seed = 1, workers = 1, control = control)
  expect_warning(fit(y ~ z - 1, data, 1), "`formula` removes the intercept")
  expect_warning(fit(y ~ 1, data, 2, gate = ~ z - 1, gate_net = net_mlp()), "`gate` removes")
})

test_that("ids match by value, whatever their types", {
  skip_without("bit64")
  data <- data.frame(id = rep(1:20 * 1e5, each = 4), y = rep(c(0, 9), each = 40) + sin(1:80))
  m <- linear_mixture(y ~ 1 | id, data, 2, restarts = 2)
  forms <- list(identity, as.integer, factor, as.character, bit64::as.integer64, function(id) {
    factor(format(id, scientific = FALSE, trim = TRUE))
  })
  for (past in forms) {
    for (new in forms) {
      given <- transform(data, id = past(id))
      expect_close(predict(m, data.frame(id = new(c(1e5, 2e6))), given = given), c(0, 9), 0.1)
    }
  }
  days <- as.Date("2020-01-01") + data$id / 1e5
  new <- data.frame(id = c("2020-01-02", "2020-01-21"))
  expect_close(predict(m, new, given = transform(data, id = days)), c(0, 9), 0.1)
})

test_that("update() keeps the settings that a mixture was fitted with", {
  fits <- list()
  for (k in 1:2) {
    family <- c("gaussian", "student")[k]
    fits[[k]] <- fit_mixture(
      dist ~ poly(speed, k),
      cars,
      k,
      family,
      net_linear(),
      seed = k,
      workers = 1
    )
  }
  again <- update(fits[[1]], . ~ . + log(speed), workers = 1)
  expect_identical(c(again$k, again$seed), c(1L, 1L))
  expect_identical(family(again)$family, "gaussian")
  expect_close(coef(again), coef(lm(dist ~ poly(speed, 1) + log(speed), cars)), 1e-6)
})

test_that("new rows are weighted as the training rows were, or there is a warning", {
  data <- transform(cars, w = rep(1:2, 25))
  m <- linear_mixture(dist ~ speed, data, 1, weights = data$w)
  expect_equal(logLik(m, data), logLik(m))
  apart <- data$w
  m <- linear_mixture(dist ~ speed, cars, 1, weights = apart)
  expect_warning(logLik(m, cars), "count once each")
  expect_equal(logLik(m, cars, weights = apart), logLik(m))
})

test_that("a summary in the response, and a level without weight, are handled in prediction", {
  m <- linear_mixture(I(dist - mean(dist)) ~ speed, cars, 1)
  expect_equal(predict(m, cars[7, ], "cdf"), predict(m, type = "cdf")[7])
  m <- linear_mixture(Sepal.Length ~ Species, iris, 1, weights = 0 + (Species != "virginica"))
  expect_warning(value <- predict(m, iris[150, ]), "virginica")
  expect_close(value, mean(iris$Sepal.Length[1:100]), 1e-8)
})

test_that("codes for a missing value are named however many rows have them, in selection too", {
  set.seed(1)
  data <- data.frame(x = runif(200, -2, 2))
  data$y <- ifelse(runif(200) < 0.5, 2 + 2 * data$x, -1 - data$x) + rnorm(200, sd = 0.5)
  for (codes in list(999, c(850, 999, 1200), rep(-999, 10))) {
    coded <- transform(data, y = replace(y, 16 + seq_along(codes), codes))
    chosen <- caught(
      select_mixture(y ~ x, coded, 1:2, expert = net_linear(), restarts = 4, seed = 1, workers = 1)
    )
    expect_match(chosen$warnings, "far from all its other values in rows? 17", all = FALSE)
  }
})

test_that("values that rounding makes common are no heap", {
  expect_no_warning(linear_mixture(accel ~ times, MASS::mcycle, 2, restarts = 4))
})
