expect_engines_agree <- function(network, x, y, ..., within = 1e-4) {
  seed <- sample(1000, 1)
  fits <- lapply(c("native", "torch"), function(engine) {
    fit(network, x, y, ..., validation_split = 0.2, seed = seed, engine = engine)
  })
  expect_close(get_weights(fits[[2]]), get_weights(fits[[1]]), within)
  expect_close(fits[[2]]$history, fits[[1]]$history, within)
  expect_identical(names(fits[[2]]), names(fits[[1]]))
  expect_identical(fits[[2]]$state$random, fits[[1]]$state$random)
  on_torch <- layer_outputs(session_open(fits[[1]], engine = "torch"), x)
  expect_close(on_torch, layer_outputs(fits[[1]], x), within)
}

test_that("the engines agree for every activation and optimiser, on random networks", {
  skip_without_torch()
  set.seed(1)
  optimizers <- list(
    optimizer_sgd(0.05, clipvalue = 0.1),
    optimizer_sgd(0.05, momentum = 0.8, clipnorm = 0.5),
    optimizer_sgd(0.05, momentum = 0.8, nesterov = TRUE),
    optimizer_rmsprop(global_clipnorm = 0.5),
    optimizer_rmsprop(momentum = 0.5, centered = TRUE),
    optimizer_adam(),
    optimizer_adam(amsgrad = TRUE),
    optimizer_adamw(weight_decay = 0.5),
    optimizer_adagrad(0.05)
  )
  for (i in 1:22) {
    size <- sample(30, 3) + 1
    network <- net_sequential(size[1]) |>
      layer_dense(size[2], rep_len(activations, 22)[i], kernel_regularizer = regularizer_l1_l2()) |>
      layer_dropout(0.3) |>
      layer_dense(size[3], use_bias = i %% 2 == 0, trainable = i %% 5 > 0) |>
      layer_activation(one_of(activations[activations != "exponential"])) |>
      compile(rep_len(optimizers, 22)[[i]], "mse", "mae")
    x <- random_array(50, size[1])
    precision <- one_of(c("single", "double"))
    expect_engines_agree(
      network,
      x,
      random_array(50, size[3]),
      epochs = 3,
      batch_size = 13,
      precision = precision
    )
  }
})

test_that("they agree for every loss, with weights, and for L-BFGS with skip connections", {
  skip_without_torch()
  set.seed(2)
  x <- random_array(60, 4)
  shares <- prop.table(matrix(runif(180), 60), 1)
  for (loss in c(lapply(loss_names, as_loss), list(loss_categorical_crossentropy(TRUE)))) {
    network <- net_sequential() |>
      layer_dense(5, "tanh") |>
      layer_dense(3, if (!isTRUE(loss$from_logits)) loss_activation(loss)) |>
      compile("adam", loss, "accuracy")
    y <- if (startsWith(loss$name, "sparse")) sample(0:2, 60, TRUE) else shares
    expect_engines_agree(network, x, y, steps = 7, sample_weight = runif(60))
  }
  expect_engines_agree(net_mlp(c(5, 3), skip = TRUE), x, shares, steps = 6)
})

test_that("they agree on images, at any shape, stride and padding", {
  skip_without_torch()
  set.seed(3)
  for (trial in 1:16) {
    shape <- c(sample(7:11, 2), sample(3, 1))
    padding <- function() one_of(c("valid", "same"))
    pool <- one_of(list(layer_max_pooling_2d, layer_average_pooling_2d))
    block <- layer_conv_2d(net_sequential(), 4, sample(4, 2), padding = "same", activation = "gelu")
    network <- net_sequential(prod(shape)) |>
      layer_reshape(shape) |>
      layer_conv_2d(4, sample(3, 2, TRUE), sample(2, 2, TRUE), padding(), activation = "relu") |>
      layer_batch_normalization(scale = trial %% 2 == 0, trainable = trial %% 5 > 0) |>
      layer_residual(block) |>
      pool(sample(3, 2, TRUE), sample(2, 2, TRUE), padding()) |>
      layer_dropout(0.2) |>
      layer_dense(3) |>
      one_of(list(layer_flatten, layer_global_average_pooling_2d))() |>
      layer_dense(2) |>
      compile(optimizer_sgd(0.01), "mse")
    expect_engines_agree(network, random_array(42, prod(shape)), random_array(42, 2), epochs = 2)
  }
})

test_that("callbacks, sessions, many fits and mixtures run on libtorch", {
  skip_without_torch()
  data <- toy_data()
  train <- function(network, ...) fit(network, data$x, data$y, ..., engine = "torch")
  whole <- train(toy_network(), epochs = 5, seed = 1)
  expect_identical(train(train(toy_network(), epochs = 2, seed = 1), epochs = 3), whole)
  handed_over <- fit(train(toy_network(), epochs = 2, seed = 1), data$x, data$y, epochs = 3)
  expect_close(get_weights(handed_over), get_weights(whole), 1e-5)
  many <- fit_many(
    toy_network(),
    data$x,
    data$y,
    epochs = 5,
    seed = 1:3,
    workers = 2,
    engine = "torch"
  )
  expect_identical(many[[1]], whole)

  stopper <- callback_early_stopping(
    "loss",
    min_delta = 10,
    patience = 1,
    restore_best_weights = TRUE
  )
  stopped <- train(toy_network(), seed = 1, callbacks = stopper)
  expect_identical(get_weights(stopped), get_weights(train(toy_network(), epochs = 1, seed = 1)))

  session <- session_open(train(toy_network(), epochs = 0, seed = 1), engine = "torch")
  session_train(session, data$x, data$y, epochs = 5)
  expect_identical(get_weights(session), get_weights(whole))
  expect_refusal(session_train(session, data$x, data$y, engine = "native"), "fixed when")

  mixture <- toy_mixture(engine = "torch", workers = 2)
  expect_identical(mixture, toy_mixture(engine = "torch", workers = 1))
  expect_equal(mixture$log_lik, toy_mixture(workers = 1)$log_lik, tolerance = 0.01)
})

test_that("libtorch is loaded on first use, starts no thread, and survives a fork", {
  skip_without_unix()
  skip_without_torch()
  skip_without("data.table")
  skip_on_os(c("mac", "solaris"))
  result <- in_subprocess({
    library(nnmix)
    loaded <- function() any(grepl("libtorch", readLines("/proc/self/maps")))
    threads <- function() length(list.files("/proc/self/task"))
    data <- toy_data(10000, 100)
    work <- function(seed, engine = "torch") {
      network <- layer_dense(net_sequential(), 200, "tanh") |>
        layer_dense(1) |>
        compile("adam", "mse")
      fit(network, data$x, data$y, epochs = 2, batch_size = 5000, seed = seed, engine = engine)
    }
    work(1, "native")
    nnmix_info()
    early <- loaded()
    data.table::setDTthreads(2)
    data.table::setorder(data.table::data.table(a = runif(1e6)), a)
    first_in_child <- parallel::mclapply(1:2, work, mc.cores = 2)
    before <- threads()
    serial <- lapply(1:2, work)
    started <- threads() - before
    forked <- parallel::mclapply(1:2, work, mc.cores = 2)
    list(
      loaded = c(early, loaded()),
      started = started,
      same = identical(serial, forked) && identical(serial, first_in_child),
      openmp = data.table::getDTthreads()
    )
  })
  expect_identical(result$loaded, c(FALSE, TRUE))
  expect_true(result$same)
  expect_identical(result$openmp, 2L)
  # OpenBLAS restarts the idle pool that the first fork stopped.
  expect_lt(result$started, parallel::detectCores())
})

test_that("a libtorch from elsewhere in the process is refused, not crashed into", {
  skip_without_torch()
  other <- file.path(withr::local_tempdir(), "libc10.so")
  file.copy(system.file("libs", "Rcpp.so", package = "Rcpp"), other)
  result <- in_subprocess(other = other, {
    dyn.load(other)
    caught(nnmix::fit(nnmix::net_mlp(), mpg ~ wt, mtcars, engine = "torch"))$value
  })
  expect_s3_class(result, "nnmix_engine")
  expect_match(conditionMessage(result), "Another libtorch is already loaded")
})

test_that("an engine or device that cannot be had says why", {
  expect_refusal(fit(net_mlp(), mpg ~ wt, mtcars, engine = "jax"), "engine")
  expect_refusal(fit(net_mlp(), mpg ~ wt, mtcars, device = "gpu"), "cuda")
  expect_refusal(fit(net_mlp(), mpg ~ wt, mtcars, engine = "native", device = "cuda"), "CPU")
  cause <- if ("torch" %in% nnmix_info()$engines) "libtorch finds" else "LIBTORCH_HOME"
  expect_refusal(fit(net_mlp(), mpg ~ wt, mtcars, device = "cuda:99"), cause)
  expect_refusal(fit_mixture(mpg ~ wt, mtcars, 2, device = "cuda:99", workers = 1), cause)
})

test_that("they agree for sequences, and for the layers of a chosen network", {
  skip_without_torch()
  set.seed(11)
  for (trial in 1:8) {
    network <- compile(sequence_network(), "adam", "mse")
    expect_engines_agree(network, random_codes(40), random_array(40, 2), epochs = 2)
  }
  expect_refusal(fit(network, matrix(9, 4, 13), random_array(4, 2), engine = "torch"), "0 to 8")
  x <- cbind(random_array(40, 3), sample(0:6, 40, TRUE), sample(0:4, 40, TRUE))
  expect_engines_agree(compile(table_network(), "adam", "mse"), x, random_array(40, 2), epochs = 3)
})
