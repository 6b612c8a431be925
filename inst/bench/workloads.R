# The work that speed.R times, as nnmix and its peers in R do it. Their twins are in peers.py.

labelled <- "sparse_categorical_crossentropy"

networks <- list(
  large = function() {
    net_sequential(784) |>
      layer_dense(256, "relu") |>
      layer_dropout(0.4) |>
      layer_dense(128, "relu") |>
      layer_dropout(0.3) |>
      layer_dense(10, "softmax") |>
      compile("rmsprop", labelled)
  },
  small = function() {
    net_sequential(10) |>
      layer_dense(32, "relu") |>
      layer_dense(32, "relu") |>
      layer_dense(1) |>
      compile("adam", "mse")
  },
  conv = function() {
    net_sequential(c(28, 28, 1)) |>
      layer_conv_2d(32, 3, activation = "relu") |>
      layer_max_pooling_2d() |>
      layer_conv_2d(64, 3, activation = "relu") |>
      layer_max_pooling_2d() |>
      layer_flatten() |>
      layer_dropout(0.5) |>
      layer_dense(10, "softmax") |>
      compile("adam", labelled)
  },
  softmax = function() {
    net_sequential(784) |>
      layer_dense(10, "softmax") |>
      compile(optimizer_sgd(0.1), labelled)
  }
)
networks$many <- networks$small

schedules <- list(
  large = list(epochs = 3, batch_size = 128),
  small = list(epochs = 20, batch_size = 32),
  many = list(epochs = 20, batch_size = 32),
  conv = list(epochs = 1, batch_size = 64),
  softmax = list(epochs = 10, batch_size = 100)
)

#' @param rows A number.
table_data <- function(rows) {
  set.seed(1)
  x <- matrix(rnorm(10 * rows), ncol = 10)
  list(x = x, y = x[, 1] * x[, 2] + sin(x[, 3]) + rnorm(rows, sd = 0.1))
}

linear_data <- function(rows) {
  set.seed(1)
  x <- matrix(rnorm(10 * rows), ncol = 10)
  slopes <- matrix(rnorm(40), 4)[sample(4, rows, replace = TRUE), ]
  list(
    frame = data.frame(x, y = rowSums(x * slopes) + rnorm(rows)),
    start = sample(4, rows, replace = TRUE)
  )
}

#' @param groups A number.
panel_data <- function(groups = 240) {
  source(system.file("bench", "tasks.R", package = "nnmix"), local = TRUE)
  list(frame = task_panel(groups)$data, start = sample(3, groups, replace = TRUE))
}

#' Each of these returns the loss that it reached: for a mixture, minus the log-likelihood a row
#' @param work A string.
#' @param data A list.
#' @param jobs A whole number.
#' @param ... Arguments of `fit()`.
run_nnmix <- function(work, data, jobs = 32, ...) {
  if (work == "linear") {
    control <- mixture_control(max_iterations = 30, tolerance = 0, start = data$start)
    m <- fit_mixture(
      y ~ .,
      data$frame,
      4,
      expert = net_linear(),
      control = control,
      seed = 1,
      workers = 1
    )
    return(-m$log_lik / m$nobs)
  }
  if (work == "panel") {
    expert <- net_mlp(6, "tanh", penalty = 0.01, skip = FALSE)
    control <- mixture_control(
      start = data$start,
      tune = FALSE,
      folds = 1,
      max_iterations = data$iterations
    )
    m <- fit_mixture(
      y ~ . | id,
      data$frame,
      3,
      expert = expert,
      control = control,
      seed = 1,
      workers = 1
    )
    return(-m$log_lik / m$nobs)
  }
  arguments <- c(list(networks[[work]](), data$x, data$y), schedules[[work]], list(...))
  fits <- if (work == "many") {
    do.call(fit_many, c(arguments, list(seed = seq_len(jobs), workers = 1)))
  } else {
    list(do.call(fit, c(arguments, seed = 1)))
  }
  mean(vapply(fits, function(fit) tail(fit$history$loss, 1), 0))
}

run_flexmix <- function(work, data) {
  control <- list(iter.max = 30, tolerance = 0)
  -flexmix::flexmix(y ~ ., data$frame, cluster = data$start, control = control)@logLik /
    nrow(data$frame)
}

# EM with warm M-steps, until an iteration gains less than 0.001 a row.
run_nnet <- function(work, data) {
  set.seed(1)
  frame <- data$frame
  x <- scale(frame[paste0("x", 1:6)])
  y <- c(scale(frame$y))
  posterior <- outer(data$start, 1:3, `==`) + 0
  experts <- vector("list", 3)
  reached <- -Inf
  repeat {
    joint <- posterior
    for (j in 1:3) {
      weights <- posterior[frame$id, j]
      warm <- if (!is.null(experts[[j]])) list(Wts = experts[[j]]$wts)
      settings <- list(
        x,
        y,
        weights,
        size = 6,
        linout = TRUE,
        decay = 0.01,
        maxit = 20,
        trace = FALSE
      )
      experts[[j]] <- do.call(nnet::nnet, c(settings, warm))
      errors <- experts[[j]]$residuals
      densities <- dnorm(errors, sd = sqrt(weighted.mean(errors^2, weights)), log = TRUE)
      joint[, j] <- log(mean(posterior[, j])) + rowsum(densities, frame$id)
    }
    totals <- rowSums(exp(joint))
    posterior <- exp(joint) / totals
    before <- reached
    reached <- sum(log(totals)) / nrow(frame) - log(sd(frame$y))
    if (reached < before + 1e-3) {
      return(-reached)
    }
  }
}

#' The most memory that this process has held, in megabytes
peak_megabytes <- function() {
  as.double(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
}

#' @param code An expression.
seconds <- function(code) {
  gc()
  start <- Sys.time()
  force(code)
  as.double(Sys.time() - start, units = "secs")
}
