# The fixtures were written by the release that introduced their format, and are never rewritten.
stored <- function(name) test_path("fixtures", "format-1", name)
expected <- readRDS(stored("expected.rds"))

test_that("a fit in format 1 predicts, and goes on training, as it did", {
  model <- readRDS(stored("fit.rds"))
  expect_close(predict(model, iris), expected$fit, 1e-5)
  resumed <- fit(model, Species ~ ., iris, epochs = 2)
  expect_close(predict(resumed, iris), expected$resumed, 1e-4)
  expect_identical(resumed$history$epoch, 1:4)
  expect_close(predict(readRDS(stored("images.rds")), expected$images), expected$image_fit, 1e-5)
})

test_that("mixtures in format 1 predict, print and refit as they did", {
  networks <- readRDS(stored("mixture.rds"))
  expect_close(predict(networks, ChickWeight, "log_density"), expected$mixture, 1e-3)
  expect_output(print(summary(networks)), "2 networks.*Held-out")
  expect_length(bootstrap_mixture(networks, 2, seed = 1, workers = 1)$fits, 2)
  limits <- confint(readRDS(stored("linear-mixture.rds")), robust = FALSE)
  expect_close(limits, expected$limits, 1e-4)
})

test_that("shared data in format 1 open whole", {
  parts <- open_shared(shared_data(path = stored("shared.nnmix")))
  expect_close(read_rows(parts$x), as.matrix(iris[1:4]), 1e-6)
  expect_identical(parts$y$labels[read_rows(parts$y) + 1], iris$Species)
  expect_close(lapply(parts[c("weights", "group")], read_rows), c(1:150 / 4, rep(1:30, 5)), 1e-12)
})

test_that("a checkpoint in format 1 resumes without running a job", {
  folder <- withr::local_tempdir()
  file.copy(list.files(stored("checkpoint"), full.names = TRUE), folder)
  fits <- suppressWarnings(
    fit_many(
      net_mlp(2),
      matrix(1:8 / 8),
      (1:8)^2,
      epochs = 1,
      seed = 1:2,
      workers = 1,
      checkpoint = folder
    )
  )
  expect_identical(lapply(fits, get_weights), expected$checkpoint)
  expect_identical(list.files(folder), list.files(stored("checkpoint")))
})

test_that("a newer format is refused", {
  for (name in c("fit.rds", "mixture.rds")) {
    expect_refusal(
      predict(replace(readRDS(stored(name)), "format_version", 99), iris),
      "newer nnmix"
    )
  }
})

test_that("a distributed fit and its checkpoint in format 1 go on as they did", {
  kept <- readRDS(stored("distributed.rds"))
  train <- function(object, ...) {
    fit_distributed(
      object,
      matrix(1:64 / 64),
      sin(1:64),
      batch_size = 2,
      sync_every = 2,
      workers = 1,
      ...
    )
  }
  expect_close(get_weights(train(kept$fit, epochs = 2)), kept$resumed, 1e-5)
  folder <- withr::local_tempdir()
  file.copy(list.files(stored("rounds"), full.names = TRUE), folder)
  resumed <- suppressWarnings(train(net_mlp(2), epochs = 2, seed = 1, checkpoint = folder))
  expect_close(get_weights(resumed), kept$resumed, 1e-5)
})

test_that("a fit with a TorchScript module and loss in format 1 predicts and scores as it did", {
  skip_without_torch()
  kept <- readRDS(stored("torchscript.rds"))
  expect_close(predict(kept$fit, kept$x), kept$predictions, 1e-5)
  expect_close(evaluate(kept$fit, kept$x, kept$y), kept$loss, 1e-5)
})

test_that("a mixture's checkpoint in format 1 resumes without running a job", {
  folder <- withr::local_tempdir()
  file.copy(list.files(stored("mixture-checkpoint"), full.names = TRUE), folder)
  m <- suppressWarnings(
    linear_mixture(dist ~ speed, cars, 2, weights = 1 + 1:50 / 7, restarts = 2, checkpoint = folder)
  )
  expect_equal(m$nobs, sum(1 + 1:50 / 7))
  expect_identical(list.files(folder), list.files(stored("mixture-checkpoint")))
})

test_that("checkpoints in format 2 resume without running anything again", {
  x <- matrix(1:8 / 8)
  calls <- list(
    checkpoint = function(...) fit_many(net_mlp(2), x, (1:8)^2, seed = 1:2, ...),
    rounds = function(...) list(fit_distributed(net_mlp(2), x, (1:8)^2, seed = 1, ...))
  )
  kept <- readRDS(test_path("fixtures", "format-2", "expected.rds"))
  for (name in names(calls)) {
    folder <- withr::local_tempdir()
    files <- list.files(test_path("fixtures", "format-2", name), full.names = TRUE)
    file.copy(files, folder)
    fits <- caught(calls[[name]](epochs = 1, workers = 1, checkpoint = folder))
    expect_identical(lapply(fits$value, get_weights), kept[[name]])
    expect_false(any(grepl("damaged", fits$warnings)))
    expect_identical(list.files(folder), basename(files))
  }
})

test_that("a half-finished checkpoint in format 1 keeps its files, and checks the new ones", {
  folder <- withr::local_tempdir()
  file.copy(list.files(stored("checkpoint"), full.names = TRUE)[-1], folder)
  old <- tools::md5sum(list.files(folder, full.names = TRUE))
  resume <- function() {
    x <- matrix(1:8 / 8)
    caught(fit_many(
      net_mlp(2),
      x,
      (1:8)^2,
      epochs = 1,
      seed = 1:2,
      workers = 1,
      checkpoint = folder
    ))
  }
  first <- resume()
  expect_match(first$warnings, "begun by nnmix version 0\\.[12]")
  expect_close(lapply(first$value, get_weights), expected$checkpoint, 1e-3)
  expect_identical(tools::md5sum(names(old)), old)
  new <- setdiff(list.files(folder, full.names = TRUE), names(old))
  writeBin(replace(readBin(new, "raw", 1e5), 200, as.raw(85)), new)
  second <- resume()
  expect_match(second$warnings, "1 damaged file", all = FALSE)
  expect_identical(second$value, first$value)
})

test_that("format 1's finished jobs are used whole, and the rest run under today's rules", {
  folder <- withr::local_tempdir()
  file.copy(list.files(stored("resamples"), full.names = TRUE), folder)
  train <- function(...) {
    caught(fit_many(
      list(net_mlp(2), net_linear(), net_mlp(2), net_linear()),
      dist ~ speed - 1,
      cars,
      rows = lapply(1:4, function(first) c(first:40, 1:20)),
      sample_weight = 1:50 / 500,
      validation_split = 0.2,
      callbacks = callback_early_stopping(),
      steps = 5,
      seed = 1,
      workers = 1,
      ...
    ))
  }
  resumed <- train(checkpoint = folder)
  expect_match(resumed$warnings, "version 0.2.1.*this version's rules", all = FALSE)
  finished <- 1:2
  predictions <- lapply(resumed$value[finished], predict, cars)
  expect_close(predictions, readRDS(stored("resamples.rds"))[finished], 1e-4)
  expect_identical(resumed$value[-finished], train()$value[-finished])
  expect_length(list.files(folder, "^job"), 4)
  expect_identical(train(checkpoint = folder), resumed)
})

test_that("mixtures in format 2 forecast, print and refit as they did", {
  kept <- readRDS(test_path("fixtures", "format-2", "mixtures.rds"))
  past <- subset(ChickWeight, Time <= 14)
  future <- subset(ChickWeight, Time > 14)
  for (one in kept) {
    expect_close(predict(one$mixture, future, "log_density", given = past), one$forecasts, 1e-3)
    expect_output(print(one$mixture), "Within a class")
    refits <- suppressWarnings(bootstrap_mixture(one$mixture, 2, seed = 1, workers = 1))$fits
    expect_identical(open_mixture(refits[[1]])$structure, open_mixture(one$mixture)$structure)
  }
})

test_that("fits and mixtures of every kind that is new in format 2 predict as they did", {
  kept <- readRDS(test_path("fixtures", "format-2", "models.rds"))
  for (one in kept) {
    expect_identical(one$model$format_version, 2L)
    expect_close(predict(one$model, one$data), one$predicted, 1e-3)
    expect_output(print(one$model))
    if (inherits(one$model, "nnmix_mixture")) {
      expect_close(logLik(one$model, one$data), one$log_lik, 1e-2)
    }
  }
})
