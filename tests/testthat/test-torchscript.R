# Two kinds of subject: one answers with a series' last value, the other with minus its first.
series_task <- function() {
  withr::with_seed(1, {
    x <- array(rnorm(400 * 4), c(400, 4, 1))
    group <- rep(1:50, each = 8)
    class <- 1 + group %% 2
    y <- ifelse(class == 1, x[, 4, 1], -x[, 1, 1]) + rnorm(400, sd = 0.1)
    list(x = x, y = y, group = group, class = class)
  })
}

scripted_work <- function(files, task, workers) {
  head <- function(body) nnmix::compile(nnmix::layer_dense(body, 1), "adam", "mse")
  recurrent <- nnmix::net_torchscript(files[1])
  data <- toy_data()
  list(
    nnmix::fit_many(head(recurrent), task$x, task$y, epochs = 2, seed = 1:2, workers = workers),
    nnmix::fit_many(
      head(nnmix::net_torchscript(files[2])),
      data$x,
      data$y,
      seed = 1:4,
      workers = workers
    ),
    nnmix::fit_mixture(
      task$x,
      task$y,
      2,
      group = task$group,
      expert = recurrent,
      restarts = 2,
      seed = 1,
      workers = workers,
      control = nnmix::mixture_control(max_iterations = 3, tune = FALSE, folds = 2)
    )
  )
}

test_that("a module computes and learns as its native twin does", {
  skip_without_torch()
  data <- toy_data()
  y <- cbind(data$y, data$x[, 3])
  start <- fit(compile(net_torchscript(script_file("dense")), "adam", "mse"), data$x, y, epochs = 0)
  turned <- function(fit) {
    lapply(get_weights(fit), function(array) if (is.matrix(array)) t(array) else array)
  }
  twin <- net_sequential(4) |>
    layer_dense(5, "tanh") |>
    layer_dense(2) |>
    compile("adam", "mse") |>
    set_weights(turned(start))
  for (precision in c("single", "double")) {
    fits <- lapply(list(start, twin), fit, data$x, y, seed = 1, precision = precision)
    expect_close(
      turned(fits[[1]]),
      get_weights(fits[[2]]),
      if (precision == "single") 1e-5 else 1e-12
    )
    expect_close(predict(fits[[1]], data$x), predict(fits[[2]], data$x), 1e-5)
  }
  frozen <- net_torchscript(script_file("dense"), trainable = FALSE) |>
    layer_dense(1) |>
    compile("adam", "mse")
  expect_identical(get_weights(fit(frozen, data$x, data$y))[1:4], get_weights(start))
})

test_that("the gradient through a tangled module is the slope of its loss", {
  skip_without_torch()
  data <- toy_data(20)
  network <- compile(net_torchscript(script_file("tangled")), optimizer_sgd(1), "mse")
  for (precision in c("single", "double")) {
    start <- fit(network, data$x, data$x, epochs = 0, precision = precision)
    weights <- get_weights(start)
    stepped <- get_weights(fit(start, data$x, data$x, steps = 1))
    for (i in seq_along(weights)) {
      direction <- weights[[i]] * 0 + cos(seq_along(weights[[i]]))
      loss_at <- function(distance) {
        moved <- replace(weights, i, list(weights[[i]] + distance * direction))
        evaluate(set_weights(start, moved), data$x, data$x)[["loss"]]
      }
      slope <- (loss_at(1e-3) - loss_at(-1e-3)) / 2e-3
      expect_close(sum((weights[[i]] - stepped[[i]]) * direction), slope, 1e-3)
    }
  }
})

test_that("a recurrent module learns, alone and as an expert, and outlives its file", {
  skip_without_torch()
  task <- series_task()
  path <- withr::local_tempfile(fileext = ".pt")
  file.copy(script_file("recurrent"), path)
  recurrent <- net_torchscript(path)
  unlink(path)
  network <- compile(layer_dense(recurrent, 1), optimizer_adam(0.02), "mse")
  model <- fit(network, task$x, task$x[, 4, 1] - task$x[, 2, 1], epochs = 25, seed = 1)
  expect_lt(model$history$loss[25], 0.05)
  control <- mixture_control(max_iterations = 15, tune = FALSE, folds = 2)
  mixture <- fit_mixture(
    task$x,
    task$y,
    2,
    group = task$group,
    expert = recurrent,
    restarts = 2,
    seed = 1,
    control = control,
    workers = 2
  )
  expect_equal(adjusted_rand(predict(mixture, type = "cluster"), task$class), 1)
  saveRDS(list(model, mixture), path)
  elsewhere <- in_subprocess(path = path, x = task$x, {
    library(nnmix)
    lapply(readRDS(path), predict, x)
  })
  expect_identical(elsewhere, lapply(list(model, mixture), predict, task$x))
})

test_that("modules give the same bits on every backend, even one that draws its own noise", {
  skip_without_torch()
  files <- c(script_file("recurrent"), script_file("noisy"))
  work <- `environment<-`(scripted_work, globalenv())
  results <- in_subprocess(work = work, files = files, task = series_task(), {
    cluster <- parallel::makeCluster(2)
    on.exit(parallel::stopCluster(cluster))
    doParallel::registerDoParallel(2)
    lapply(list(1, 2, "foreach", cluster), work, files = files, task = task)
  })
  for (result in results[-1]) {
    expect_identical(result, results[[1]])
  }
  noisy <- results[[1]][[2]]
  expect_false(identical(noisy[[1]]$weights[1], noisy[[2]]$weights[1]))
  # Its buffers are kept: the moving mean has moved, and the batches were counted.
  expect_true(all(noisy[[1]]$weights[[5]] != 0))
  expect_equal(c(noisy[[1]]$weights[[7]]), 70)
  data <- toy_data()
  network <- compile(layer_dense(net_torchscript(files[2]), 1), "adam", "mse")
  staged <- fit(fit(network, data$x, data$y, epochs = 3, seed = 1), data$x, data$y, epochs = 7)
  expect_identical(staged, noisy[[1]])
  expect_refusal(fit(compile(network, "lbfgs"), data$x, data$y), "L-BFGS")
})

test_that("a quantile loss recovers the quantile, on either engine and in either order", {
  skip_without_torch()
  set.seed(1)
  x <- matrix(runif(20000))
  y <- 2 * x + rnorm(20000)
  for (engine in c("native", "torch")) {
    for (case in list(list("quantile", 0.9), list("mean-quantile", 0.25))) {
      network <- compile(net_linear(), loss = loss_torchscript(script_file(case[[1]])))
      model <- fit(network, x, y, epochs = 1, seed = 1, engine = engine)
      expect_close(get_weights(model), c(2, qnorm(case[[2]])), 0.08)
      error <- y - predict(model, x)
      expect_close(evaluate(model, x, y), mean(error * (case[[2]] - (error < 0))), 1e-6)
    }
  }
  expect_refusal(fit(network, x, y, sample_weight = x), "mean-quantile.pt.*weighted")
})

test_that("a wrong file or module gives an error that names it", {
  skip_without_torch()
  data <- toy_data()
  train <- function(name, x = data$x) {
    fit(compile(net_torchscript(script_file(name)), "adam", "mse"), x, data$y)
  }
  expect_refusal(net_torchscript("nowhere.pt"), "nowhere.pt.*does not exist")
  expect_refusal(net_torchscript(example_file("demo.R")), "demo.R.*not TorchScript")
  expect_refusal(train("dense", data$x[, 1:3]), "dense.pt.*shape \\(3\\)")
  expect_refusal(train("dense"), "shape \\(2\\).*dense.pt")
  expect_refusal(train("pooled"), "pooled.pt.*an output row for each")
  expect_refusal(train("pair"), "pair.pt.*one tensor")
  expect_refusal(train("quantile"), "quantile.pt.*2 arguments")
  expect_refusal(loss_torchscript(script_file("dense")), "dense.pt.*1 argument")
  network <- compile(layer_dense(net_torchscript(script_file("dense")), 1), "adam", "mse")
  expect_refusal(fit(network, data$x, data$y, engine = "native"), "native engine cannot")
})

test_that("a file with any byte changed is refused, or is the same module", {
  skip_without_torch()
  outcomes <- in_subprocess(original = script_file("dense"), {
    library(nnmix)
    bytes <- readBin(original, "raw", 1e5)
    path <- file.path(tempdir(), "changed.pt")
    weights_in <- function(bytes) {
      writeBin(bytes, path)
      get_weights(session_open(net_torchscript(path, 4), seed = 1))
    }
    truth <- weights_in(bytes)
    set.seed(1)
    vapply(
      1:400,
      function(trial) {
        at <- sample(length(bytes), 1)
        changed <- if (trial %% 10 == 0) bytes[seq_len(at - 1)] else replace(bytes, at, !bytes[at])
        found <- caught(weights_in(changed))$value
        identical(found, truth) ||
          inherits(found, "nnmix_error") && grepl("changed.pt", found$message)
      },
      NA
    )
  })
  expect_true(all(outcomes))
})

test_that("buffers that are replaced are kept, and whole ones survive averaging", {
  skip_without_torch()
  data <- toy_data(55)
  network <- compile(layer_dense(net_torchscript(script_file("tracking")), 1), "sgd", "mse")
  model <- fit(network, data$x, data$y, epochs = 2, batch_size = 55, seed = 1)
  expect_close(get_weights(model)[[2]], 0.75 * colMeans(data$x)[c(4, 1, 2)], 1e-6)
  for (shards in 3:7) {
    model <- fit_distributed(
      network,
      data$x,
      data$y,
      shards = shards,
      precision = "double",
      workers = 1
    )
    expect_identical(c(get_weights(model)[[1]]), c(3, 0, 1))
  }
})

test_that("a recurrent module learns from a very long series", {
  skip_without_torch()
  moved <- in_subprocess(path = script_file("recurrent"), {
    library(nnmix)
    network <- compile(layer_dense(net_torchscript(path), 1), "sgd", "mse")
    x <- array(sin(1:30000), c(1, 30000, 1))
    fits <- lapply(0:1, function(steps) fit(network, x, 1, steps = steps, seed = 1))
    max(abs(get_weights(fits[[2]])[[1]] - get_weights(fits[[1]])[[1]]))
  })
  expect_gt(moved, 0)
})
