noisy_fit <- function(..., object = toy_network(optimizer = optimizer_adam(0.05)), seed = 1) {
  data <- toy_data(60)
  fit(object, data$x, data$y, validation_split = 0.3, batch_size = 10, seed = seed, ...)
}

test_that("early stopping follows Keras's rule, and can restore the best weights", {
  losses <- noisy_fit(epochs = 200)$history$val_loss
  best <- 1
  for (last in 2:200) {
    if (losses[last] + 0.01 < losses[best]) {
      best <- last
    }
    if (last - best == 4) break
  }
  stopping <- callback_early_stopping(min_delta = 0.01, patience = 4, restore_best_weights = TRUE)
  stopped <- noisy_fit(epochs = 200, callbacks = list(stopping))
  expect_identical(nrow(stopped$history), last)
  expect_identical(get_weights(stopped), get_weights(noisy_fit(epochs = best)))

  rising <- noisy_fit(
    epochs = 50,
    callbacks = callback_early_stopping("loss", mode = "max", patience = 1)
  )
  expect_identical(nrow(rising$history), 2L)
  often <- callback_early_stopping(min_delta = 100, patience = 2, every_n_steps = 4)
  expect_identical(noisy_fit(epochs = 50, callbacks = often)$state$progress$steps, 12)
})

test_that("the learning rate falls on a plateau, with its cooldown and floor", {
  plateau <- callback_reduce_lr_on_plateau(
    factor = 0.5,
    patience = 2,
    min_delta = 100,
    cooldown = 2,
    min_lr = 0.01
  )
  rates <- noisy_fit(epochs = 12, callbacks = plateau)$history$learning_rate
  expect_equal(rates, rep(c(0.05, 0.025, 0.0125, 0.01), each = 3))
  first <- noisy_fit(epochs = 5, callbacks = plateau)
  expect_identical(
    noisy_fit(object = first, epochs = 7, callbacks = plateau, seed = NULL),
    noisy_fit(epochs = 12, callbacks = plateau)
  )
})

test_that("a checkpoint resumes in a new process to the same bits, also in mid-epoch", {
  folder <- withr::local_tempdir()
  whole <- noisy_fit(
    epochs = 10,
    callbacks = list(
      callback_model_checkpoint(file.path(folder, "epoch-{epoch:02d}.rds")),
      callback_model_checkpoint(file.path(folder, "step-{step}.rds"), every_n_steps = 23)
    )
  )
  resumed <- in_subprocess(folder = folder, {
    data <- toy_data(60)
    library(nnmix)
    lapply(file.path(folder, c("epoch-04.rds", "step-23.rds")), function(path) {
      fit(readRDS(path), data$x, data$y, epochs = 6, validation_split = 0.3, batch_size = 10)
    })
  })
  expect_identical(resumed, list(whole, whole))
})

test_that("the best checkpoint and the log hold what they should", {
  files <- file.path(withr::local_tempdir(), c("best.rds", "log.csv"))
  model <- noisy_fit(
    epochs = 30,
    callbacks = list(
      callback_model_checkpoint(files[1], save_best_only = TRUE),
      callback_csv_logger(files[2])
    )
  )
  expect_identical(nrow(readRDS(files[1])$history), which.min(model$history$val_loss))
  expect_equal(read.csv(files[2]), model$history)
  more <- noisy_fit(
    object = model,
    epochs = 2,
    callbacks = callback_csv_logger(files[2], append = TRUE)
  )
  expect_equal(read.csv(files[2]), more$history)
})

test_that("R functions see the logs and the fit, and can stop training", {
  seen <- numeric()
  model <- noisy_fit(
    epochs = 10,
    callbacks = callback_lambda(
      on_step = function(step, logs) seen <<- c(seen, step),
      every_n_steps = 4,
      on_epoch_end = function(epoch, logs, fit) {
        expect_identical(fit$history$val_loss[epoch], logs$val_loss)
        if (epoch == 3) "stop"
      }
    )
  )
  expect_identical(seen, c(4, 8, 12))
  expect_identical(model, noisy_fit(epochs = 3))
  expect_error(noisy_fit(callbacks = callback_lambda(function(epoch, logs) stop("mine"))), "mine")
  expect_output(noisy_fit(epochs = 2, verbose = 1), "Epoch 2 .*val_mae")
})

test_that("a figure that training does not give cannot be monitored", {
  expect_refusal(
    fit(net_mlp(), mpg ~ wt, mtcars, callbacks = callback_early_stopping()),
    "val_loss"
  )
})

test_that("a full disk is an error", {
  skip_if_not(file.exists("/dev/full"))
  expect_error(
    noisy_fit(callbacks = callback_csv_logger("/dev/full")),
    "/dev/full",
    class = "nnmix_write"
  )
  path <- withr::local_tempfile(lines = "old")
  expect_refusal(write_atomically(path, function(connection) stop("No space left")), "No space")
  expect_identical(readLines(path), "old")
  expect_length(Sys.glob(paste0(path, "*")), 1)
})

test_that("a best loss on other data does not stop fine-tuning", {
  data <- toy_data()
  stopping <- callback_early_stopping("loss", patience = 3, restore_best_weights = TRUE)
  model <- fit(toy_network(), data$x, data$y, epochs = 5, callbacks = stopping, seed = 1)
  expect_identical(
    nrow(fit(model, data$x, data$y + 10, epochs = 20, callbacks = stopping)$history),
    25L
  )
})

test_that("file names take Keras's formats", {
  expect_identical(
    fill_path("m{epoch:02}-{loss:.2f}.h5", list(epoch = 3, loss = 0.5), 7),
    "m03-0.50-7.h5"
  )
  expect_refusal(fill_path("{epoch:s}", list(epoch = 3), NULL), "format")
})
