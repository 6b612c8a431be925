noise_data <- function(rows, seed) {
  withr::with_seed(seed, data.frame(x = matrix(rnorm(rows * 5), rows), y = rnorm(rows, sd = 2)))
}

job_plan <- function(x, y, rows = NULL) {
  data <- training_data(x, y, NULL, NULL, NULL, NULL)
  new_fit_job(net_mlp(), data, training_options("fit", validation_split = 0.25), 1L, rows)$core$plan
}

test_that("a resample's copies stay on one side of the validation split", {
  d <- noise_data(200, 1)
  for (seed in 1:5) {
    rows <- withr::with_seed(seed, sample(200, replace = TRUE))
    originals <- function(plan) lapply(plan[c("rows", "validation_rows")], function(own) rows[own])
    plans <- list(
      job_plan(y ~ ., d, rows),
      job_plan(as.matrix(d[1:5]), d$y, rows),
      originals(job_plan(y ~ ., d[rows, ])),
      originals(job_plan(as.matrix(d[rows, 1:5]), d$y[rows]))
    )
    for (plan in plans) {
      expect_length(intersect(plan$rows, plan$validation_rows), 0)
      expect_identical(sort(c(plan$rows, plan$validation_rows)), sort(rows))
      expect_close(length(plan$validation_rows), 50, 6)
    }
  }
  expect_refusal(job_plan(y ~ ., d, rep(3L, 8)), "1 distinct row leaves none")
})

test_that("a bootstrap's validation loss is that of fresh data", {
  d <- noise_data(200, 1)
  resamples <- withr::with_seed(2, replicate(12, sample(200, replace = TRUE), simplify = FALSE))
  fits <- fit_many(
    net_mlp(32, penalty = 0.3),
    y ~ .,
    d,
    rows = resamples,
    validation_split = 0.25,
    epochs = 3,
    seed = 1,
    workers = 1
  )
  reported <- mean(vapply(fits, function(model) model$history$val_loss[3], 0))
  fresh <- mean(vapply(fits, evaluate, 0, noise_data(2000, 3)))
  expect_close(reported / fresh, 1, 0.15)
})

test_that("the ties of a discrete design, and chance ones, are not taken for copies", {
  copies <- function(x, y) resampled_copies(as.matrix(x), response_numbers(y), seq_len(NROW(x)))
  withr::local_seed(1)
  expect_null(copies(rep(1:40, 20), rpois(800, 2)))
  expect_null(copies(rep(1:6, 50), rep(1:6, 50)))
  expect_null(copies(iris[1:4], iris$Species))
  expect_null(copies(faithful$waiting, faithful$eruptions))
  expect_null(copies(rep(1:40, 200), rbinom(8000, 1, 0.5)))
  expect_null(copies(matrix(rbinom(4000, 1, 0.5), 400), rbinom(400, 1, 0.5)))
  expect_null(copies(c(rnorm(100), numeric(60)), c(rnorm(100), numeric(60))))
  rows <- rep(1:30, 3)
  expect_identical(copies(rows %% 2, rnorm(30)[rows]), rows)
  images <- shared_data(random_array(30, 3, 2)[rows, , ], rows > 9)
  expect_identical(with(open_shared(images), resampled_copies(x, y, 1:90)), rows)
  expect_identical(copies(mtcars[rows, -1], factor(mtcars$am[rows])), rows)
  columns <- structure(as.list(mtcars[rows, ]), class = "nnmix_columns")
  expect_identical(resampled_copies(columns, rows, 1:90), rows)
})

test_that("the size of the sample weights changes the reported loss and not the fit", {
  weights <- rep(c(0, 1, 2, 3), 8)
  trainers <- list(
    function(...) fit(net_mlp(), mpg ~ wt + hp, mtcars, validation_split = 0.25, ...),
    function(...) fit(net_mlp(), mpg ~ wt + hp, mtcars, batch_size = 8, ...),
    function(...) fit(net_linear(), mpg ~ wt + hp, mtcars, ...),
    function(...) fit_distributed(net_mlp(), mpg ~ wt + hp, mtcars, workers = 1, ...)
  )
  for (train in trainers) {
    plain <- train(seed = 1)
    for (size in c(1 / 32, 1e-9, 1e6)) {
      even <- train(seed = 1, sample_weight = rep(size, 32))
      expect_close(predict(even, mtcars), predict(plain, mtcars), 1e-3)
      expect_equal(even$history[-1] / size, plain$history[-1], tolerance = 1e-4)
      expect_equal(even$workers$loss / size, as.double(plain$workers$loss), tolerance = 1e-4)
      expect_equal(evaluate(even, mtcars), evaluate(plain, mtcars), tolerance = 1e-4)
      scored <- evaluate(even, mtcars, sample_weight = rep(size, 32))
      expect_equal(scored / size, evaluate(plain, mtcars), tolerance = 1e-4)
    }
    uneven <- function(size) get_weights(train(seed = 1, sample_weight = size * weights))
    expect_identical(uneven(2^-20), uneven(1))
  }
})

test_that("class weights, a file's weights and a session's are relative too", {
  x <- as.matrix(iris[1:4])
  train <- function(...) get_weights(fit(net_mlp(3), x, iris$Species, epochs = 1, seed = 1, ...))
  expect_identical(train(class_weight = c(1, 2, 4) / 1024), train(sample_weight = 2^(0:149 %/% 50)))

  from_files <- function(size) {
    file <- function(rows, weight) shared_data(x[rows, ], x[rows, 1], weights = size * weight)
    shards <- list(file(1:50, rep(1, 50)), file(51:100, rep(3, 50)))
    get_weights(fit_distributed(net_mlp(3), shards, epochs = 2, seed = 1, workers = 1))
  }
  expect_identical(from_files(2^-20), from_files(1))

  stepped <- function(size) {
    s <- session_open(fit(net_mlp(3), x, x[, 1], batch_size = 50, epochs = 1, seed = 1))
    loss <- session_step(s, x, x[, 1], size * x[, 2])
    session_train(s, x, x[, 1], sample_weight = size * x[, 2])
    c(loss / size, unlist(get_weights(s)))
  }
  expect_close(stepped(2^-20), stepped(1), 1e-6)
})

test_that("a penalty that was given is added to Keras's loss as it is", {
  weights <- mtcars$cyl / 100
  x <- scale(mtcars[c("wt", "hp")])
  y <- mtcars$mpg / 10
  for (penalty in list(0.1, NULL)) {
    model <- fit(net_mlp(3, penalty = penalty), x, y, sample_weight = weights, seed = 1)
    squares <- sum(unlist(get_weights(model)[c(1, 3)])^2)
    strength <- penalty %||% (0.1 * mean(weights))
    loss <- mean(weights * (predict(model, x) - y)^2) + strength * squares / 32
    expect_equal(model$history$loss[10], loss, tolerance = 1e-4)
  }
})

test_that("a callback's memory ends when any of the data change", {
  data <- toy_data(120)
  stopping <- function() callback_early_stopping(patience = 3, restore_best_weights = TRUE)
  given <- list(x = data$x, y = data$y, validation_data = toy_data(40, seed = 2))
  train <- function(object, ...) {
    arguments <- replace(c(given, epochs = 4), names(list(...)), list(...))
    do.call(fit, c(list(object, callbacks = stopping()), arguments))
  }
  first <- train(toy_network(), seed = 1)
  # No loss can beat this, so a fit that remembers it comes back unchanged.
  first$state$callbacks[[1]]$best <- 0
  remembers <- function(...) identical(get_weights(train(...)), get_weights(first))
  expect_true(remembers(first))
  expect_true(remembers(first, x = as.data.frame(data$x), batch_size = 16))
  expect_false(remembers(first, x = replace(data$x, 480, 0)))
  expect_false(remembers(first, y = -data$y))
  expect_false(remembers(first, sample_weight = rep(1:2, 60)))
  expect_false(remembers(first, validation_data = toy_data(40, seed = 3)))
  expect_false(remembers(first, validation_data = c(given$validation_data, list(1:40))))
  expect_false(remembers(first, validation_data = NULL, validation_split = 0.2))
  expect_null(fit(first, -data$x, data$y, epochs = 1)$state$callbacks)
  expect_identical(fit(first, data$x, data$y, epochs = 0)$weights, first$weights)
  first$callback_data <- NULL
  expect_true(remembers(first))
})

test_that("training on new predictors with the same response learns them", {
  x <- matrix(seq(-2, 2, length.out = 100))
  y <- 2 * x[, 1]
  stopping <- callback_early_stopping("loss", patience = 2, restore_best_weights = TRUE)
  line <- compile(layer_dense(net_sequential(), 1), optimizer_sgd(0.05), "mse")
  trainers <- list(fit, function(...) fit_distributed(..., shards = 1, workers = 1))
  for (train in trainers) {
    first <- train(line, x, y, epochs = 50, callbacks = stopping, seed = 1)
    second <- train(first, -x, y, epochs = 50, callbacks = stopping)
    expect_lt(evaluate(second, -x, y), 1e-3)
  }
})
