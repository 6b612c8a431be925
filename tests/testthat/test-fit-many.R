test_that("each job can be repeated alone, on its own rows", {
  data <- toy_data()
  rows <- list(first = 1:100, resample = c(5:80, 5:30), most = -(1:20))
  fits <- fit_many(
    toy_network(),
    data$x,
    data$y,
    rows = rows,
    epochs = 2,
    validation_split = 0.2,
    seed = 1,
    workers = 2
  )
  expect_named(fits, names(rows))
  for (i in 1:3) {
    alone <- fit(
      toy_network(),
      data$x[rows[[i]], ],
      data$y[rows[[i]]],
      epochs = 2,
      validation_split = 0.2,
      seed = fits[[i]]$seed
    )
    expect_identical(fits[[i]], alone)
  }
  fits <- fit_many(
    net_mlp(),
    Species ~ .,
    iris,
    rows = list(1:100, 40:150),
    seed = 3:4,
    workers = 2
  )
  expect_identical(fits[[1]], fit(net_mlp(), Species ~ ., iris[1:100, ], seed = 3))
  expect_identical(ncol(predict(fits[[1]], iris)), 3L)
})

test_that("a failing job leaves its error, and the others their fits", {
  data <- toy_data()
  networks <- list(
    good = toy_network(),
    diverges = toy_network(optimizer = optimizer_sgd(1e6)),
    misshapen = compile(layer_dense(net_sequential(9), 1), loss = "mse"),
    two_outputs = compile(layer_dense(net_sequential(), 2), loss = "mse")
  )
  result <- caught(fit_many(networks, data$x, data$y, seed = 1, workers = 2))
  expect_match(result$warnings, "3 of 4 fits failed")
  expect_length(result$warnings, 1)
  expect_s3_class(result$value$good, "nnmix_fit")
  for (error in result$value[-1]) {
    expect_s3_class(error, "nnmix_error")
  }
})

test_that("on threads, callbacks run on R's thread and write a file for each job", {
  folder <- withr::local_tempdir()
  result <- in_subprocess(folder = folder, {
    library(nnmix)
    data <- toy_data()
    calls <- 0
    callbacks <- list(
      callback_csv_logger(file.path(folder, "log.csv")),
      callback_lambda(function(epoch, logs, fit) {
        if (fit$seed == 2) stop("mine") else calls <<- calls + 1
      })
    )
    fits <- caught(fit_many(
      toy_network(),
      data$x,
      data$y,
      epochs = 3,
      callbacks = callbacks,
      seed = 1:5,
      workers = 2
    ))
    list(calls = calls, fits = fits$value)
  })
  expect_identical(result$calls, 12)
  expect_identical(conditionMessage(result$fits[[2]]), "mine")
  expect_equal(read.csv(file.path(folder, "log-4.csv")), result$fits[[4]]$history)
})

test_that("a checkpoint is resumed only by the same call", {
  folder <- withr::local_tempdir()
  data <- toy_data()
  epochs_run <- 0
  many <- function(y = data$y, epochs = 2, ...) {
    count <- callback_lambda(function(epoch, logs) epochs_run <<- epochs_run + 1)
    fit_many(
      toy_network(),
      data$x,
      y,
      rows = rep(list(1:200), 3),
      epochs = epochs,
      callbacks = count,
      workers = 1,
      checkpoint = folder,
      ...
    )
  }
  fits <- many()
  saved <- list.files(folder, "^job-", full.names = TRUE)
  unlink(saved[1])
  writeLines("torn", saved[2])
  expect_warning(expect_identical(many(), fits), "1 damaged file", class = "nnmix_warning")
  expect_identical(epochs_run, 10)
  expect_refusal(many(y = -data$y), "other data")
  expect_refusal(many(epochs = 3), "other settings")
  expect_refusal(many(seed = 2), "other settings")
  skip_if(nnmix_info()$kernels == "portable")
  withr::local_envvar(NNMIX_KERNELS = "portable")
  expect_warning(expect_identical(many(), fits), "kernels", class = "nnmix_warning")
})

test_that("restarts of one network are the fits that their seeds give alone", {
  data <- toy_data()
  calls <- list(
    list(toy_network(), data$x, data$y, validation_split = 0.2),
    list(net_mlp(), Species ~ ., iris),
    list(net_mlp(), mpg ~ wt, mtcars, validation_split = 0.2)
  )
  for (call in calls) {
    fits <- do.call(fit_many, c(call, list(epochs = 2, seed = 5:7, workers = 2)))
    expect_identical(
      fits,
      lapply(5:7, function(seed) do.call(fit, c(call, epochs = 2, seed = seed)))
    )
  }
})
