# Times nnmix beside its peers, in one run. Linux only, since it pins itself to one core.
# Usage: Rscript speed.R [python] [folder of MNIST-format files]
#
# `python` must have PyTorch, and may have JAX. Without one, micromamba installs both from
# conda-forge into build/peers. nnmix's time is the whole R call, checks and conversion included.

library(nnmix)
source(system.file("examples", "read-mnist.R", package = "nnmix"))

arguments <- commandArgs(trailingOnly = TRUE)
python <- c(arguments, "build/peers/bin/python")[1]
images <- read_mnist(c(arguments[-1], "/usr/share/datasets/fashion-mnist")[1], "train", 48000)
if (length(arguments) == 0 && !file.exists(python)) {
  status <- system2("micromamba", "create -y -q -p ./build/peers -c conda-forge pytorch-cpu jax")
  if (status != 0) stop("Install micromamba, or give a python that has PyTorch.", call. = FALSE)
}
repeats <- 3

#' @param code An expression.
seconds <- function(code) {
  gc()
  start <- Sys.time()
  force(code)
  as.double(Sys.time() - start, units = "secs")
}

set.seed(1)
table_x <- matrix(rnorm(1e5), ncol = 10)
table_y <- table_x[, 1] * table_x[, 2] + sin(table_x[, 3]) + rnorm(1e4, sd = 0.1)
labelled <- "sparse_categorical_crossentropy"
small <- net_sequential(10) |>
  layer_dense(32, "relu") |>
  layer_dense(32, "relu") |>
  layer_dense(1) |>
  compile("adam", "mse")
large <- net_sequential(784) |>
  layer_dense(256, "relu") |>
  layer_dropout(0.4) |>
  layer_dense(128, "relu") |>
  layer_dropout(0.3) |>
  layer_dense(10, "softmax") |>
  compile("rmsprop", labelled)
conv <- net_sequential(c(28, 28, 1)) |>
  layer_conv_2d(32, 3, activation = "relu") |>
  layer_max_pooling_2d() |>
  layer_conv_2d(64, 3, activation = "relu") |>
  layer_max_pooling_2d() |>
  layer_flatten() |>
  layer_dropout(0.5) |>
  layer_dense(10, "softmax") |>
  compile("adam", labelled)
workloads <- list(
  large = list(large, x = images$x, y = images$y, epochs = 3, batch_size = 128),
  small = list(small, x = table_x, y = table_y, epochs = 20, batch_size = 32),
  conv = list(
    conv,
    x = array_reshape(images$x[1:20000, ], c(-1, 28, 28, 1)),
    y = images$y[1:20000],
    epochs = 1,
    batch_size = 64
  )
)

#' Every runner takes its turn in each repeat, so that a slow spell falls on all alike
#' @param name A string: a workload.
time_workload <- function(name) {
  work <- workloads[[name]]
  writeBin(c(aperm(work$x)), file.path(tempdir(), "x.bin"), size = 4)
  writeBin(as.double(work$y), file.path(tempdir(), "y.bin"), size = 4)
  peer <- function(peer) {
    script <- system.file("bench", "peers.py", package = "nnmix")
    printed <- suppressWarnings(system2(python, c(script, peer, name, tempdir()), stdout = TRUE))
    if (length(printed) == 1) as.double(strsplit(printed, " ")[[1]]) else c(NA, NA)
  }
  own <- function(precision) {
    time <- seconds(model <- do.call(fit, c(work, seed = 1, precision = precision)))
    c(time, tail(model$history$loss, 1))
  }
  runs <- replicate(
    repeats,
    cbind(
      nnmix = own("single"),
      `nnmix, double` = own("double"),
      PyTorch = peer("torch"),
      JAX = peer("jax")
    )
  )
  medians <- apply(runs, 1:2, median)
  data.frame(
    work = name,
    runner = colnames(medians),
    seconds = medians[1, ],
    ratio = medians[1, ] / medians[1, 1],
    loss = medians[2, ]
  )
}

time_linear_mixture <- function() {
  x <- matrix(rnorm(1e6), ncol = 10)
  slopes <- matrix(rnorm(40), 4)[sample(4, 1e5, replace = TRUE), ]
  data <- data.frame(x, y = rowSums(x * slopes) + rnorm(1e5))
  start <- sample(4, 1e5, replace = TRUE)
  control <- mixture_control(max_iterations = 30, tolerance = 0, start = start)
  theirs <- list(iter.max = 30, tolerance = 0)
  times <- apply(
    replicate(
      repeats,
      c(
        seconds(fit_mixture(y ~ ., data, 4, expert = net_linear(), control = control, workers = 1)),
        seconds(flexmix::flexmix(y ~ ., data, cluster = start, control = theirs))
      )
    ),
    1,
    median
  )
  data.frame(
    work = "linear mixture",
    runner = c("nnmix", "flexmix"),
    seconds = times,
    ratio = times / times[1],
    loss = NA
  )
}

time_calls <- function() {
  session <- session_open(small, seed = 1)
  row <- table_x[1, , drop = FALSE]
  x <- table_x[1:32, ]
  y <- table_y[1:32]
  each <- function(call) {
    median(replicate(
      repeats,
      seconds(
        for (i in 1:10000) {
          call()
        }
      )
    )) *
      100
  }
  c(
    predict = each(function() predict(session, row)),
    session_step = each(function() session_step(session, x, y))
  )
}

time_two_workers <- function() {
  many <- function(workers) {
    seconds(fit_many(small, table_x, table_y, epochs = 250, seed = 1:32, workers = workers))
  }
  doParallel::registerDoParallel(2)
  times <- apply(replicate(repeats, c(many(1), many(2), many("foreach"))), 1, median)
  c(
    seconds_on_one = times[1],
    gain_on_threads = times[1] / times[2],
    gain_on_forks = times[1] / times[3]
  )
}

cat("Kernels:", nnmix_info()$kernels, "\n\n32 fits on two workers:\n")
print(time_two_workers(), digits = 3)
invisible(parallel::mcaffinity(parallel::mcaffinity()[1]))
cat("\nOn one core, medians of", repeats, "runs. `ratio` is the time over nnmix's.\n")
print(
  do.call(rbind, c(lapply(names(workloads), time_workload), list(time_linear_mixture()))),
  digits = 3,
  row.names = FALSE
)
cat("\nMicroseconds a call, on a small session:\n")
print(time_calls(), digits = 3)
