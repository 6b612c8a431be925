test_that("activations match R's own functions over a wide range", {
  x <- c(-700, -80, -20, seq(-8, 8, 0.037), -1e-9, 0, 1e-9, 20, 80)
  truth <- list(
    relu = pmax(x, 0),
    leaky_relu = pmax(x, 0.2 * x),
    elu = ifelse(x > 0, x, expm1(x)),
    gelu = x * pnorm(x),
    silu = x * plogis(x),
    tanh = tanh(x),
    sigmoid = plogis(x),
    softplus = -plogis(-x, log.p = TRUE),
    exponential = exp(x)
  )
  for (kernels in nnmix_info()$available_kernels) {
    withr::local_envvar(NNMIX_KERNELS = kernels)
    for (name in names(truth)) {
      model <- set_weights(layer_dense(net_sequential(1), 1, name), list(matrix(1), 0))
      for (precision in c("single", "double")) {
        error <- predict(session_open(model, 1, precision), matrix(x)) - truth[[name]]
        expect_lt(
          max(abs(error) / pmax(abs(truth[[name]]), 1)),
          c(single = 1e-6, double = 1e-14)[precision]
        )
      }
    }
  }
})

test_that("dense layers and convolutions equal their definitions", {
  set.seed(1)
  for (trial in 1:15) {
    size <- sample(300, 3)
    x <- random_array(size[1], size[2])
    weights <- list(random_array(size[2], size[3]), rnorm(size[3]))
    model <- set_weights(layer_dense(net_sequential(), size[3]), weights)
    truth <- x %*% weights[[1]] + rep(weights[[2]], each = size[1])
    expect_close(predict(session_open(model, 1, "double"), x), truth, 1e-11)
  }
  # "same" with a stride of two pads one row above, and no column on the left.
  image <- random_array(1, 5, 4, 2)
  kernel <- random_array(3, 3, 2, 1)
  model <- net_sequential(c(5, 4, 2)) |>
    layer_conv_2d(1, 3, 2, "same", use_bias = FALSE) |>
    set_weights(list(kernel))
  padded <- array(0, c(7, 5, 2))
  padded[2:6, 1:4, ] <- image
  at <- Vectorize(function(i, j) sum(padded[i + 0:2, j + 0:2, ] * c(kernel)))
  expect_close(predict(model, image), outer(c(1, 3, 5), c(1, 3), at), 1e-5)
})

test_that("the kernel sets agree on random networks, and the wide ones to the bit", {
  set.seed(2)
  for (trial in 1:20) {
    size <- sample(90, 4) + 1
    network <- net_sequential() |>
      layer_dense(size[2], one_of(c("gelu", "tanh", "silu", "elu", "softplus"))) |>
      layer_dropout(0.3) |>
      layer_dense(size[3], "softmax") |>
      compile(
        one_of(list("sgd", "adagrad", optimizer_adam(epsilon = 1e-3))),
        "sparse_categorical_crossentropy"
      )
    x <- random_array(150, size[1])
    y <- sample(size[3], 150, TRUE) - 1
    precision <- one_of(c("single", "double"))
    fits <- sapply(nnmix_info()$available_kernels, simplify = FALSE, function(kernels) {
      withr::local_envvar(NNMIX_KERNELS = kernels)
      fit(network, x, y, epochs = 2, batch_size = size[4], seed = trial, precision = precision)
    })
    expect_close(
      get_weights(fits[[1]]),
      get_weights(fits$portable),
      if (precision == "single") 1e-5 else 1e-12
    )
    if (!is.null(fits$avx512)) expect_identical(fits$avx512, fits$avx2)
  }
})

test_that("a mixture has the same bits on AVX2 and AVX-512", {
  skip_if_not("avx512" %in% nnmix_info()$available_kernels)
  expect_identical(
    withr::with_envvar(c(NNMIX_KERNELS = "avx2"), toy_mixture(workers = 1)),
    withr::with_envvar(c(NNMIX_KERNELS = "avx512"), toy_mixture(workers = 1))
  )
})

test_that("so has a linear mixture, whatever its blocks and tiles leave over", {
  skip_if_not("avx512" %in% nnmix_info()$available_kernels)
  set.seed(3)
  for (columns in 1:6) {
    x <- random_array(250 + 37 * columns, columns)
    data <- data.frame(x, y = sample(c(-2, 2), nrow(x), TRUE) * rowSums(x) + rnorm(nrow(x)))
    fits <- lapply(c("avx2", "avx512"), function(kernels) {
      withr::local_envvar(NNMIX_KERNELS = kernels)
      fit_mixture(y ~ ., data, 2, expert = net_linear(), restarts = 2, seed = 1, workers = 1)
    })
    expect_identical(coef(fits[[1]]), coef(fits[[2]]))
    expect_identical(fits[[1]]$trace, fits[[2]]$trace)
  }
})

test_that("an unknown kernel set is refused, and R's floating-point mode is left as found", {
  withr::with_envvar(c(NNMIX_KERNELS = "fast"), expect_refusal(nnmix_info(), "NNMIX_KERNELS"))
  tiny <- .Machine$double.xmin
  seen <- NULL
  look <- callback_lambda(function(epoch, logs) seen <<- tiny / 4)
  fit(net_mlp(), mpg ~ wt, mtcars, epochs = 1, callbacks = look)
  expect_true(seen > 0 && tiny / 4 > 0)
})

test_that("a weight that halves in each step never becomes denormal", {
  skip_if_not(R.version$arch %in% c("x86_64", "aarch64"))
  model <- net_sequential(1) |>
    layer_dense(1, use_bias = FALSE, kernel_initializer = "ones") |>
    compile(optimizer_sgd(0.25), "mse")
  for (precision in c("single", "double")) {
    lowest <- if (precision == "single") -126 else -1022
    exponent <- function(steps) {
      fitted <- fit(model, matrix(1), 0, epochs = steps, precision = precision, seed = 1)
      log2(c(get_weights(fitted)[[1]]))
    }
    expect_equal(exponent(-lowest - 10), lowest + 10)
    expect_equal(exponent(-lowest + 10), lowest)
  }
})

test_that("dropout drops its share, independently, and keeps the mean", {
  model <- net_sequential(2000) |>
    layer_dropout(0.3) |>
    layer_dense(1, use_bias = FALSE, kernel_initializer = "ones") |>
    compile(optimizer_sgd(0), "mse")
  session <- session_open(model, seed = 1)
  # Each loss is the mean squared error of 50 sums, whose variance is known.
  losses <- replicate(200, session_step(session, matrix(1, 50, 2000), rep(2000, 50)))
  expect_equal(mean(losses), 2000 * 0.3 / 0.7, tolerance = 0.05)
})

test_that("the package trains on a processor without AVX", {
  skip_on_cran()
  skip_if(!nzchar(Sys.which("qemu-x86_64")) || R.version$arch != "x86_64", "no qemu-x86_64")
  code <- "library(nnmix); m <- fit(net_mlp(), mpg ~ wt, mtcars, epochs = 2, seed = 1);
    l <- fit_mixture(dist ~ speed, cars, 1, expert = net_linear(), workers = 1);
    cat(nnmix_info()$kernels, format(c(m$history$loss[2], logLik(l)), digits = 15))"
  script <- withr::local_tempfile(lines = code)
  withr::local_envvar(OPENBLAS_CORETYPE = NA, R_LIBS = paste(.libPaths(), collapse = ":"))
  printed <- system2(
    "qemu-x86_64",
    c("-cpu", "Nehalem", R.home("bin/exec/R"), "--no-echo", "-f", script),
    stdout = TRUE,
    timeout = 120
  )
  withr::local_envvar(NNMIX_KERNELS = "portable")
  expect_identical(printed, capture.output(eval(parse(text = code))))
})

test_that("a worker on another kind of processor is warned of, whatever its kernels are called", {
  withr::local_envvar(NNMIX_KERNELS = "portable")
  other <- list(version = build_signature()$version, arithmetic = "portable (Plan9 riscv64)")
  expect_warning(check_worker_build(other, "Node 1", new_backend(1)), "differ by rounding")
  expect_silent(check_worker_build(build_signature(), "Node 1", new_backend(1)))
})
