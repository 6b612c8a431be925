# The columns of a large data frame are read where they lie.

large_frame <- function(rows = 12000) {
  withr::with_seed(1, {
    data <- data.frame(matrix(rnorm(rows * 12, 5, 2), rows))
    data$count <- rpois(rows, 3)
    data$flag <- data$X1 > 5
    data$y <- data$X1 * sample(c(-1, 1), rows, TRUE) + rnorm(rows)
    data$kind <- sample(letters[1:3], rows, TRUE)
    data
  })
}

# Runs the code as it runs on small tables.
as_matrices <- function(code) {
  usual <- worth_sharing
  utils::assignInNamespace("worth_sharing", function(rows, columns) FALSE, "nnmix")
  on.exit(utils::assignInNamespace("worth_sharing", usual, "nnmix"))
  code
}

test_that("a large frame's predictors are those of model.matrix(), with its fingerprint", {
  data <- large_frame(90000)
  data$kind[-90000] <- sub("c", "a", data$kind[-90000])
  data$kind[90000] <- "c"
  for (formula in c(y ~ ., y ~ X1 + X2, y ~ X1 * kind + poly(X2, 2) + X3:X4 + log(count + 1))) {
    x <- formula_data(formula, data, NULL, NULL, NULL, FALSE)$x
    expect_s3_class(x, "nnmix_columns")
    truth <- model.matrix(formula, data)[, -1]
    expect_identical(colnames(x), colnames(truth))
    expect_close(read_rows(x), truth, 1e-12)
    expect_identical(cpp_fingerprint(x), cpp_fingerprint(without_columns(x)))
  }
})

test_that("networks fit and predict from a large frame as from its matrix, on any backend", {
  data <- large_frame()
  gappy <- replace(data, "X3", list(replace(data$X3, 7, NA)))
  network <- compile(layer_dense(net_sequential(), 1), "adam", "mse")
  work <- function() {
    fits <- fit_many(network, y ~ ., data, rows = list(9000:1, 1:9000), epochs = 1, seed = 1:2)
    model <- fit(network, y ~ ., data, epochs = 1, validation_split = 0.2, seed = 1)
    plain <- fit(network, data[1:14], data$y, epochs = 1, seed = 1)
    list(
      list(fits, model, plain, fit_distributed(network, y ~ ., data, epochs = 1, seed = 1)),
      list(predict(model, data), predict(model, gappy), predict(plain, data[14:1])),
      evaluate(model, data)
    )
  }
  expect_identical(work(), as_matrices(work()))
  expect_refusal(fit(network, gappy[1:14], data$y), "missing value.*row 7, column `X3`")
  expect_refusal(fit(network, data[-15], data$y), "not numbers: `kind`")

  skip_on_cran()
  expect_true(in_subprocess(data = data, network = network, {
    many <- function(workers) {
      nnmix::fit_many(network, data[1:14], data$y, epochs = 1, seed = 1:2, workers = workers)
    }
    cluster <- parallel::makeCluster(1)
    same <- identical(many(cluster), many(2))
    parallel::stopCluster(cluster)
    same
  }))
})

test_that("so do mixtures, which keep a matrix and resume each other's checkpoints", {
  data <- large_frame()
  data$w <- rep_len(0:2, nrow(data))
  folder <- withr::local_tempdir()
  work <- function() {
    m <- linear_mixture(y ~ . - w, data, 2, restarts = 2, checkpoint = folder)
    plain <- linear_mixture(data[1:14], data$y, 2, restarts = 2, weights = data$w)
    expect_true(is.matrix(open_mixture(m)$rows$x))
    list(
      open_mixture(m)$rows,
      coef(m),
      coef(plain),
      predict(m, data, "posterior"),
      predict(plain, data[14:1])
    )
  }
  first <- as_matrices(work())
  files <- list.files(folder)
  expect_identical(work(), first)
  expect_identical(list.files(folder), files)
  unlink(file.path(folder, files))
  expect_identical(work(), first)
})

test_that("training adds at most one single-precision copy of the data, on any number of threads", {
  skip_on_cran()
  skip_if_not(file.exists("/proc/self/clear_refs"))
  copies <- in_subprocess({
    library(nnmix)
    data <- as.data.frame(replicate(200, runif(1e5), simplify = FALSE), col.names = 1:200)
    x <- as.matrix(data)
    y <- data$y <- x[, 1] + rnorm(1e5)
    added <- function(code) {
      figure <- function(name) {
        1024 * as.double(gsub("\\D", "", grep(name, readLines("/proc/self/status"), value = TRUE)))
      }
      gc()
      cat(5, file = "/proc/self/clear_refs")
      before <- figure("^VmRSS")
      force(code)
      (figure("^VmHWM") - before) / (4 * length(x))
    }
    network <- compile(layer_dense(net_sequential(), 1), "sgd", "mse")
    control <- mixture_control(max_iterations = 2, start = rep(1:2, 5e4), keep_data = FALSE)
    c(
      added(fit_many(network, x, y, epochs = 1, seed = 1:8, workers = 8)),
      added(fit_many(network, y ~ ., data, epochs = 1, seed = 1:8, workers = 8)),
      added(fit_mixture(x, y, 2, expert = net_linear(), control = control, workers = 2)),
      added(fit_mixture(y ~ ., data, 2, expert = net_linear(), control = control, workers = 2))
    )
  })
  expect_gt(copies[1], 0.9)
  expect_lt(max(copies), 1.2)
})

test_that("new data may spell a large table's columns anew, and all their faults are named", {
  data <- large_frame(90000)
  data$pair <- cbind(a = data$X1^2, b = data$X2^2)
  model <- fit(net_linear(), y ~ ., data[1:500, ], seed = 1)
  expected <- predict(model, data)
  data$pair <- unname(data$pair)
  expect_identical(predict(model, data), expected)
  data$kind[c(3, 90000)] <- c("new", "newer")
  expect_refusal(predict(model, data), "\"new\".*\"newer\"")
})

test_that("a table of any size may lack names, or hold a matrix", {
  network <- compile(layer_dense(net_sequential(), 1), "adam", "mse")
  for (rows in c(50, 12000)) {
    data <- large_frame(rows)
    train <- function(x) get_weights(fit(network, x, data$y, epochs = 1, seed = 1))
    expected <- train(as.matrix(data[1:12]))
    expect_identical(train(unname(data[1:12])), expected)
    nested <- data[1:10]
    nested$pair <- as.matrix(data[11:12])
    expect_identical(train(nested), expected)
  }
})
