test_that("shared data give the fits of the arrays that they hold", {
  path <- withr::local_tempfile()
  x <- random_array(50, 3, 3, 1)
  y <- factor(rep(c("a", "b", "c"), c(20, 20, 10)))
  weights <- runif(50)
  network <- net_sequential() |>
    layer_conv_2d(2, 2) |>
    layer_flatten() |>
    layer_dense(3, "softmax") |>
    compile("adam", "categorical_crossentropy", "accuracy")
  for (precision in c("single", "double")) {
    piece <- function(rows, ...) {
      shared_data(
        x[rows, , , , drop = FALSE],
        y[rows],
        path,
        weights = weights[rows],
        precision = precision,
        ...
      )
    }
    first <- piece(1:20)
    handle <- piece(21:50, append = TRUE)
    expect_identical(shared_data(path = path), handle)
    expect_lt(length(serialize(handle, NULL)), 1000)
    model <- fit(network, x, y, sample_weight = weights, seed = 1, precision = precision)
    expect_identical(fit(network, handle, seed = 1, precision = precision), model)
    expect_identical(predict(model, first), predict(model, x)[1:20, ])
    expect_identical(evaluate(model, handle), evaluate(model, x, y, sample_weight = weights))
  }
})

test_that("a mixture takes its response and groups from shared data", {
  x <- matrix(ChickWeight$Time)
  handle <- shared_data(x, ChickWeight$weight, group = ChickWeight$Chick, precision = "double")
  mixture <- function(...) {
    as_independent(fit_mixture(
      ...,
      k = 2,
      expert = net_linear(),
      restarts = 4,
      seed = 1,
      workers = 1
    ))
  }
  expect_identical(
    coef(mixture(handle)),
    coef(mixture(x, ChickWeight$weight, group = ChickWeight$Chick))
  )
})

test_that("a missing, foreign, truncated, damaged or replaced file is named as such", {
  path <- withr::local_tempfile()
  data <- toy_data()
  expect_refusal(shared_data(path = path), "is missing")
  handle <- shared_data(data$x, data$y, path)
  bytes <- readBin(path, "raw", 1e6)
  use <- function(bytes) {
    writeBin(bytes, path)
    fit(toy_network(), handle, epochs = 1)
  }
  expect_refusal(use(head(bytes, -1)), "truncated")
  expect_refusal(use(bytes[1:70]), "truncated")
  expect_refusal(use(charToRaw("x,y\n1,2\n")), "not written by")
  expect_refusal(use(replace(bytes, 9, as.raw(3))), "newer nnmix")
  for (at in c(13:16, 33, 64:100)) {
    expect_refusal(use(replace(bytes, at, !bytes[at])), "damaged|truncated")
  }
  writeBin(bytes, path)
  expect_refusal(shared_data(data$x[, 1:2], data$y, path, append = TRUE), "do not match")
  expect_identical(readBin(path, "raw", 1e6), bytes)
  shared_data(-data$x, data$y, path)
  expect_refusal(fit(toy_network(), handle), "replaced")
})

test_that("eight socket workers hold one copy of Fashion-MNIST between them", {
  skip_if_not(dir.exists(fashion_folder) && file.exists("/proc/self/smaps_rollup"))
  copies <- in_subprocess(folder = fashion_folder, reader = example_file("read-mnist.R"), {
    library(nnmix)
    source(reader)
    images <- read_mnist(folder, "train")
    handle <- shared_data(images$x, images$y)
    rm(images)
    cluster <- parallel::makeCluster(8)
    # Each worker waits in mid-fit until all are there, and then reads its proportional set size.
    measure <- function(handle, meeting) {
      size <- function() {
        gc()
        1024 *
          as.double(gsub(
            "\\D",
            "",
            grep("^Pss:", readLines("/proc/self/smaps_rollup"), value = TRUE)
          ))
      }
      meet <- function(name) {
        file.create(file.path(meeting, paste0(name, Sys.getpid())))
        while (length(list.files(meeting, name)) < 8) {
          Sys.sleep(0.05)
        }
      }
      network <- nnmix::compile(nnmix::net_linear(), "sgd")
      nnmix::fit(network, matrix(1:2), 1:2)
      meet("loaded")
      before <- size()
      meet("measured")
      look <- nnmix::callback_lambda(function(epoch, logs) {
        meet("training")
        gained <<- size() - before
        meet("done")
      })
      gained <- NULL
      nnmix::fit(
        nnmix::compile(network, nnmix::optimizer_sgd(1e-4)),
        handle,
        epochs = 1,
        callbacks = look
      )
      gained
    }
    gained <- parallel::clusterCall(cluster, measure, handle, tempdir())
    parallel::stopCluster(cluster)
    sum(unlist(gained)) / file.size(handle$path)
  })
  expect_gt(copies, 0.8)
  expect_lt(copies, 1.2)
})

test_that("a checkpoint knows shared data by all of their content, not by their path", {
  folder <- withr::local_tempdir()
  data <- toy_data()
  many <- function(shift) {
    handle <- shared_data(data$x, data$y + shift, shared_data(data$x, data$y)$path, append = TRUE)
    fit_many(toy_network(), handle, epochs = 1, seed = 1:2, workers = 1, checkpoint = folder)
  }
  expect_identical(many(0), many(0))
  expect_refusal(many(1), "other data")
})
