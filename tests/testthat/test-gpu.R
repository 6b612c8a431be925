# Every use of the GPU is in a process of its own, since this one is forked by other tests.

gpu_found <- local({
  found <- NULL
  function() {
    found <<- found %||%
      in_subprocess({
        tried <- caught(nnmix::fit(
          nnmix::net_mlp(),
          mpg ~ wt,
          mtcars,
          steps = 1,
          device = "cuda"
        ))$value
        !inherits(tried, "error") || !grepl("finds no GPU|without it", conditionMessage(tried))
      })
    found
  }
})

# The value of `code`, from a process that must also print nothing, and end well and in time.
on_gpu <- function(code, ...) {
  skip_if_not(gpu_found(), "there is no GPU")
  path <- withr::local_tempfile()
  helpers <- mget(c(shared_helpers, "random_array", "one_of", "scripted", "gap"), inherits = TRUE)
  values <- c(lapply(helpers, `environment<-`, globalenv()), list(...))
  saveRDS(list(code = substitute(code), values = values), path)
  script <- "
    library(nnmix, warn.conflicts = FALSE)
    .task <- readRDS(commandArgs(TRUE))
    invisible(list2env(.task$values, globalenv()))
    saveRDS(eval(.task$code), commandArgs(TRUE))
  "
  file <- withr::local_tempfile(lines = script)
  ended <- callr::rscript(file, path, show = FALSE, timeout = 180, fail_on_status = FALSE)
  output <- paste0(ended$stdout, ended$stderr)
  if (ended$timeout || ended$status != 0) {
    stop("The process ended with status ", ended$status, ": ", output)
  }
  # A GPU's own assertions write to the terminal.
  expect_identical(gsub("[^\n]*Assertion[^\n]*\n", "", output), "")
  readRDS(path)
}

scripted <- function(file) compile(layer_dense(net_torchscript(file), 1), "adam", "mse")

# How far a fit on the GPU is from the one on the CPU, and whether it repeats to the bit.
gap <- function(network, x, y, ...) {
  train <- function(device) {
    fit(network, x, y, ..., validation_split = 0.2, seed = 1, device = device)
  }
  cpu <- train("cpu")
  gpu <- train("cuda")
  outputs <- layer_outputs(session_open(cpu, device = "cuda"), x)
  distance <- function(a, b) max(abs(unlist(a) - unlist(b)))
  c(
    distance = max(
      distance(get_weights(gpu), get_weights(cpu)),
      distance(gpu$history, cpu$history),
      distance(outputs, layer_outputs(cpu, x))
    ),
    repeats = identical(gpu, train("cuda"))
  )
}

expect_no_gaps <- function(gaps, precision) {
  expect_lt(max(gaps["distance", ]), if (precision == "single") 5e-5 else 1e-10)
  expect_true(all(gaps["repeats", ] == 1))
}

test_that("the GPU agrees with the native engine for every activation and optimiser", {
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
  for (precision in c("single", "double")) {
    gaps <- on_gpu(optimizers = optimizers, kinds = activations, precision = precision, {
      set.seed(1)
      dense <- function(activation, optimizer) {
        size <- sample(30, 3) + 1
        network <- net_sequential(size[1]) |>
          layer_dense(size[2], activation, kernel_regularizer = regularizer_l1_l2()) |>
          layer_dropout(0.3) |>
          layer_dense(size[3], use_bias = one_of(c(TRUE, FALSE))) |>
          compile(optimizer, "mse", "mae")
        x <- random_array(50, size[1])
        gap(network, x, random_array(50, size[3]), batch_size = 13, precision = precision)
      }
      data <- toy_data()
      cbind(
        mapply(dense, kinds, rep_len(optimizers, length(kinds))),
        lbfgs = gap(net_mlp(c(5, 3), skip = TRUE), data$x, data$y, steps = 6, precision = precision)
      )
    })
    expect_no_gaps(gaps, precision)
  }
})

test_that("it agrees on images, and does not round to TF32", {
  for (precision in c("single", "double")) {
    gaps <- on_gpu(precision = precision, {
      set.seed(3)
      images <- function(trial) {
        shape <- c(sample(7:11, 2), sample(3, 1))
        padding <- function() one_of(c("valid", "same"))
        pool <- one_of(list(layer_max_pooling_2d, layer_average_pooling_2d))
        block <- layer_conv_2d(net_sequential(), 4, sample(4, 2), padding = "same")
        network <- net_sequential(prod(shape)) |>
          layer_reshape(shape) |>
          layer_conv_2d(
            4,
            sample(3, 2, TRUE),
            sample(2, 2, TRUE),
            padding(),
            activation = "tanh"
          ) |>
          layer_batch_normalization(scale = trial %% 2 == 0, trainable = trial %% 5 > 0) |>
          layer_residual(block) |>
          pool(sample(3, 2, TRUE), sample(2, 2, TRUE), padding()) |>
          layer_dropout(0.2) |>
          one_of(list(layer_flatten, layer_global_average_pooling_2d))() |>
          layer_dense(2) |>
          compile(optimizer_sgd(0.01), "mse")
        x <- random_array(42, prod(shape))
        gap(network, x, random_array(42, 2), epochs = 2, precision = precision)
      }
      # Wide enough for the tensor cores, and with pooling windows that overlap.
      wide <- function(pool) {
        network <- net_sequential(c(16, 16, 32)) |>
          layer_conv_2d(64, 3, padding = "same", activation = "tanh") |>
          layer_conv_2d(64, 3, activation = "tanh") |>
          pool(3, 1) |>
          layer_flatten() |>
          layer_dense(64) |>
          compile(optimizer_sgd(0.01), "mse")
        x <- random_array(160, 16, 16, 32)
        gap(network, x, random_array(160, 64), epochs = 2, batch_size = 64, precision = precision)
      }
      cbind(sapply(1:16, images), wide(layer_max_pooling_2d), wide(layer_average_pooling_2d))
    })
    expect_no_gaps(gaps, precision)
  }
})

test_that("TorchScript modules and losses agree with the CPU", {
  files <- sapply(c("recurrent", "tangled", "tracking", "lookup", "quantile"), script_file)
  for (precision in c("single", "double")) {
    gaps <- on_gpu(files = files, precision = precision, {
      set.seed(1)
      data <- toy_data(2000)
      compare <- function(network, x = data$x) {
        gap(network, x, data$y, epochs = 3, batch_size = 400, precision = precision)
      }
      cbind(
        compare(scripted(files[["recurrent"]]), array(data$x, c(2000, 4, 1))),
        compare(scripted(files[["tangled"]])),
        compare(scripted(files[["tracking"]])),
        compare(scripted(files[["lookup"]]), matrix(sample(0:2, 1e5, TRUE), 2000)),
        compare(compile(toy_network(), "adam", loss_torchscript(files[["quantile"]])))
      )
    })
    expect_no_gaps(gaps, precision)
  }
})

test_that("a seed gives the same bits on every backend, and in a child forked before CUDA starts", {
  skip_without_unix()
  skip_without("doParallel")
  results <- on_gpu(restless = script_file("restless"), data = toy_data(), {
    work <- function(workers) {
      train <- function(method, network, ...) {
        method(network, data$x, data$y, epochs = 2, ..., workers = workers, device = "cuda")
      }
      images <- net_sequential() |>
        layer_reshape(c(2, 2, 1)) |>
        layer_conv_2d(16, 2, padding = "same") |>
        layer_batch_normalization() |>
        layer_flatten() |>
        layer_dense(1) |>
        compile("adam", "mse")
      networks <- rep(list(toy_network(), images, scripted(restless)), 2)
      list(
        train(fit_many, networks, seed = 1:6),
        train(fit_distributed, toy_network(), seed = 1, sync_every = 2)$weights,
        train(fit_distributed, scripted(restless), seed = 1, sync_every = 2)$weights,
        toy_mixture(workers = workers, device = "cuda")
      )
    }
    # Training on libtorch's CPU must not start CUDA.
    fit(scripted(restless), data$x, data$y, epochs = 1)
    doParallel::registerDoParallel(2)
    forked <- work("foreach")
    cluster <- parallel::makeCluster(2)
    results <- list(work(4), work(1), work(cluster), forked)
    parallel::stopCluster(cluster)
    results
  })
  for (result in results[-1]) {
    expect_identical(result, results[[1]])
  }
  expect_equal(results[[1]][[4]]$log_lik, toy_mixture(workers = 1)$log_lik, tolerance = 0.01)
})

test_that("sessions, checkpoints and shared data give the same fit, which then works on the CPU", {
  data <- toy_data()
  fits <- on_gpu(data = data, {
    train <- function(network, ...) fit(network, data$x, data$y, ..., device = "cuda")
    # Left open, so that R ends with memory on the GPU.
    session <- session_open(train(toy_network(), epochs = 0, seed = 1), device = "cuda")
    session_train(session, data$x, data$y, epochs = 5)
    path <- tempfile()
    train(toy_network(), epochs = 2, seed = 1, callbacks = callback_model_checkpoint(path))
    folder <- tempfile()
    many <- function() {
      network <- toy_network()
      fit_many(
        network,
        data$x,
        data$y,
        epochs = 5,
        seed = 1:2,
        checkpoint = folder,
        device = "cuda"
      )
    }
    many()
    unlink(list.files(folder, "^job-", full.names = TRUE))
    shared <- shared_data(data$x, data$y)
    list(
      whole = train(toy_network(), epochs = 5, seed = 1),
      same = list(
        session_snapshot(session),
        train(readRDS(path), epochs = 3),
        many()[[1]],
        fit(toy_network(), shared, epochs = 5, seed = 1, device = "cuda")
      ),
      predicted = predict(session, data$x),
      loss = session_step(session, data$x, data$y)
    )
  })
  for (same in fits$same) {
    expect_identical(get_weights(same), get_weights(fits$whole))
  }
  expect_close(predict(fits$whole, data$x), fits$predicted, 1e-5)
  native <- session_open(fits$whole)
  expect_close(session_step(native, data$x, data$y), fits$loss, 1e-5)
})

test_that("a child forked after CUDA started is refused the GPU, and can use the CPU", {
  skip_without_unix()
  result <- on_gpu(data = toy_data(), {
    train <- function(...) {
      caught(fit(toy_network(), data$x, data$y, epochs = 2, seed = 1, ...))$value
    }
    in_child <- function(code) parallel::mccollect(parallel::mcparallel(list(code)))[[1]][[1]]
    before <- train(device = "cuda")
    session <- session_open(before, device = "cuda")
    list(
      gpu = in_child(train(device = "cuda")),
      torch = identical(in_child(train(engine = "torch")), train(engine = "torch")),
      collected = in_child({
        session <- NULL
        is.matrix(gc())
      }),
      parent = identical(train(device = "cuda"), before)
    )
  })
  expect_s3_class(result$gpu, "nnmix_engine")
  expect_match(conditionMessage(result$gpu), "forked after CUDA started")
  expect_identical(result[-1], list(torch = TRUE, collected = TRUE, parent = TRUE))
})

test_that("what the GPU cannot do is an error, after which it still works", {
  result <- on_gpu(files = sapply(c("noisy", "adaptive"), script_file), data = toy_data(), {
    train <- function(network, x = data$x, device = "cuda") {
      caught(fit(network, x, data$y, batch_size = 200, seed = 1, device = device))$value
    }
    before <- train(toy_network())
    # The first layer's output is a terabyte, which R's own check would refuse first.
    options(nnmix.max_memory = 1e15)
    vast <- net_sequential() |>
      layer_dense(20000) |>
      layer_global_average_pooling_2d() |>
      layer_dense(1) |>
      compile("sgd", "mse")
    list(
      number = train(toy_network(), device = "cuda:99"),
      memory = train(vast, array(0, c(200, 256, 256, 1))),
      mixed = train(scripted(files[["noisy"]])),
      unrepeatable = train(scripted(files[["adaptive"]])),
      on_cpu = train(scripted(files[["adaptive"]]), device = "cpu"),
      after = identical(train(toy_network(), device = "cuda:0"), before)
    )
  })
  expect_refusal(stop(result$number), "finds only [0-9]+, numbered from 0")
  expect_s3_class(result$memory, "nnmix_memory")
  expect_refusal(stop(result$memory), "GPU.*memory")
  expect_refusal(stop(result$mixed), "noisy.pt.*same device")
  expect_refusal(stop(result$unrepeatable), "adaptive_avg_pool2d.*same result")
  expect_s3_class(result$on_cpu, "nnmix_fit")
  expect_true(result$after)
})

test_that("an index out of range costs the process its GPU, and no more", {
  result <- on_gpu(lookup = script_file("lookup"), data = toy_data(), {
    train <- function(network, x, ...) caught(fit(network, x, data$y, epochs = 1, ...))$value
    session <- session_open(train(toy_network(), data$x), device = "cuda")
    list(
      train(scripted(lookup), matrix(7, 200, 4), device = "cuda"),
      train(toy_network(), data$x, device = "cuda"),
      session_close(session),
      train(toy_network(), data$x, engine = "torch")
    )
  })
  expect_refusal(stop(result[[1]]), "new R session")
  expect_refusal(stop(result[[2]]), "new R session")
  expect_s3_class(result[[4]], "nnmix_fit")
})

test_that("a GPU that is hidden is reported as missing", {
  refusal <- on_gpu({
    Sys.setenv(CUDA_VISIBLE_DEVICES = "")
    caught(fit(net_mlp(), mpg ~ wt, mtcars, device = "cuda"))$value
  })
  expect_refusal(stop(refusal), "finds no GPU")
})
