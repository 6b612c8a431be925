# One step of SGD gives the gradient; a step with the same seed gives the loss under the same mask.
expect_true_gradient <- function(network, loss, x, y, frozen = integer()) {
  network <- compile(network, optimizer_sgd(1), loss)
  sample_weight <- runif(nrow(x))
  step_from <- function(weights) {
    session <- session_open(network, seed = 1, precision = "double")
    on.exit(session_close(session))
    if (!is.null(weights)) {
      set_weights(session, weights)
    }
    list(loss = session_step(session, x, y, sample_weight), weights = get_weights(session))
  }
  weights <- get_weights(session_open(network, seed = 1))
  weights <- lapply(weights, function(array) array + rnorm(length(array), sd = 0.1))
  after <- step_from(weights)$weights
  for (i in setdiff(seq_along(weights), frozen)) {
    direction <- rnorm(length(weights[[i]]))
    loss_at <- function(by) step_from(replace(weights, i, list(weights[[i]] + by * direction)))$loss
    slope <- sum((weights[[i]] - after[[i]]) * direction)
    expect_close(slope, (loss_at(1e-7) - loss_at(-1e-7)) / 2e-7, 1e-6 * (1 + abs(slope)))
  }
}

test_that("every activation has the right gradient, on random shapes", {
  set.seed(1)
  for (activation in rep(activations, 2)) {
    size <- sample(40, 3) + 1
    network <- net_sequential(size[1]) |>
      layer_dense(size[2], activation, kernel_regularizer = regularizer_l1_l2(0.01, 0.02)) |>
      layer_dropout(0.3) |>
      layer_dense(size[3], use_bias = runif(1) < 0.5) |>
      layer_activation("tanh")
    rows <- sample(70, 1)
    expect_true_gradient(network, "mse", random_array(rows, size[1]), random_array(rows, size[3]))
  }
})

test_that("every loss has the right gradient, from logits and from probabilities", {
  set.seed(2)
  labels <- sample(0:2, 21, TRUE)
  shares <- prop.table(matrix(runif(63), 21), 1)
  cases <- list(
    list("mae", "linear", shares),
    list(loss_huber(0.4), "linear", shares),
    list("poisson", "exponential", shares * 5),
    list("poisson", "softplus", shares * 5),
    list("binary_crossentropy", "sigmoid", shares),
    list("binary_crossentropy", "softmax", shares),
    list(loss_binary_crossentropy(TRUE), "linear", shares),
    list("categorical_crossentropy", "softmax", shares),
    list("categorical_crossentropy", "sigmoid", shares),
    list(loss_categorical_crossentropy(TRUE), "linear", shares / 2),
    list("sparse_categorical_crossentropy", "softmax", labels),
    list(loss_sparse_categorical_crossentropy(TRUE), "linear", labels)
  )
  for (case in cases) {
    network <- net_sequential(4) |>
      layer_dense(5, "tanh", bias_regularizer = "l2") |>
      layer_dense(3, case[[2]])
    expect_true_gradient(network, case[[1]], random_array(21, 4), case[[3]])
  }
})

test_that("convolution and pooling have the right gradient at any shape, stride and padding", {
  set.seed(3)
  for (trial in 1:24) {
    shape <- c(sample(7:11, 2), sample(4, 1))
    padding <- function() one_of(c("valid", "same"))
    pool <- one_of(list(layer_max_pooling_2d, layer_average_pooling_2d))
    network <- net_sequential(shape) |>
      layer_conv_2d(sample(5, 1), sample(2, 2, TRUE), padding = padding(), activation = "tanh") |>
      layer_conv_2d(sample(20, 1), sample(3, 2, TRUE), sample(2, 2, TRUE), padding()) |>
      pool(sample(2, 2, TRUE), sample(2, 2, TRUE), padding()) |>
      one_of(list(layer_flatten, layer_global_average_pooling_2d))() |>
      layer_dense(2)
    rows <- sample(20, 1)
    expect_true_gradient(network, "mse", random_array(rows, shape), random_array(rows, 2))
  }
})

test_that("batch normalisation, residual blocks and reshaping have the right gradient", {
  set.seed(4)
  block <- layer_conv_2d(net_sequential(), 3, 3, padding = "same", activation = "silu")
  network <- net_sequential(24) |>
    layer_reshape(c(4, 3, 2)) |>
    layer_dense(3) |>
    layer_batch_normalization() |>
    layer_residual(block) |>
    layer_flatten() |>
    layer_dense(1)
  for (rows in c(1, 5, 19)) {
    expect_true_gradient(network, "mse", random_array(rows, 24), rnorm(rows), frozen = 5:6)
  }
})

test_that("skip connections and net_mlp()'s penalties have the right gradient", {
  set.seed(5)
  data <- toy_data(30)
  network <- fit(net_mlp(c(5, 3), skip = TRUE, penalty = 2), data$x, data$y, epochs = 0, seed = 1)
  network$shrinkage$lasso <- 3
  expect_true_gradient(network, "mse", data$x, data$y)
})

test_that("a convolution and the pooling that it takes in learn as they do apart", {
  set.seed(6)
  for (activation in rep(c("relu", "linear", "tanh", "gelu"), 3)) {
    shape <- c(sample(6:9, 2), one_of(c(1, 3, 12)))
    window <- sample(2:3, 2, TRUE)
    padding <- replicate(2, one_of(c("valid", "same")))
    filters <- sample(50, 1)
    rows <- sample(70, 1)
    x <- random_array(rows, shape)
    y <- rnorm(rows)
    train <- function(between) {
      net_sequential(shape) |>
        layer_dense(shape[3]) |>
        layer_conv_2d(filters, 3, padding = padding[1], activation = activation) |>
        between() |>
        layer_max_pooling_2d(window, padding = padding[2]) |>
        layer_flatten() |>
        layer_dense(1) |>
        compile("sgd", "mse") |>
        fit(x, y, epochs = 2, batch_size = 70, seed = 1, precision = "double")
    }
    apart <- train(function(network) layer_reshape(network, output_shape(network)))
    expect_close(get_weights(train(identity)), get_weights(apart), 1e-12)
  }
})

# Small layers of widths that fuse. With `apart`, each ReLU is a layer of its own, which stops that.
random_stack <- function(inputs, outputs, apart = FALSE) {
  network <- net_sequential(inputs)
  if (runif(1) < 0.4) {
    network <- layer_dense(network, sample(20, 1), "tanh")
  }
  for (units in sample(c(16, 32, 48), sample(3, 1), TRUE)) {
    network <- layer_dense(
      network,
      units,
      if (apart) "linear" else "relu",
      use_bias = runif(1) < 0.9
    )
    network <- if (apart) layer_activation(network, "relu") else network
  }
  last <- one_of(c("linear", "relu", if (outputs > 1) "softmax" else "sigmoid"))
  layer_dense(network, outputs, last, use_bias = runif(1) < 0.7)
}

test_that("a stack of small ReLU layers has the right gradient, at any batch size", {
  set.seed(7)
  for (rows in c(1:7, 16, 33, 70)) {
    size <- c(sample(40, 1), one_of(c(1, 1, 2, 19)))
    x <- random_array(rows, size[1])
    expect_true_gradient(random_stack(size[1], size[2]), "mse", x, random_array(rows, size[2]))
  }
})

test_that("such a stack learns as its layers do apart, on every set of kernels", {
  for (trial in 1:24) {
    set.seed(trial)
    size <- c(sample(40, 1), one_of(c(1, 1, 3, 20)), sample(70, 1))
    x <- random_array(90, size[1])
    y <- random_array(90, size[2])
    precision <- if (trial %% 2 == 0) "single" else "double"
    train <- function(kernels, apart = FALSE) {
      withr::local_envvar(NNMIX_KERNELS = kernels)
      withr::with_seed(trial, random_stack(size[1], size[2], apart)) |>
        compile(optimizer_sgd(0.003), "mse") |>
        fit(x, y, epochs = 2, batch_size = size[3], seed = 1, precision = precision) |>
        get_weights()
    }
    apart <- train("portable", apart = TRUE)
    fused <- sapply(nnmix_info()$available_kernels, train, simplify = FALSE)
    for (weights in fused) {
      expect_close(weights, apart, if (precision == "single") 1e-5 else 1e-12)
    }
    if (!is.null(fused$avx512)) expect_identical(fused$avx512, fused$avx2)
  }
})

test_that("a wide layer on a few inputs has the gradient of least squares", {
  set.seed(8)
  for (inputs in 1:15) {
    units <- sample(17:150, 1)
    x <- random_array(sample(130, 1), inputs)
    y <- random_array(nrow(x), units)
    start <- list(random_array(inputs, units), rnorm(units))
    slopes <- 2 * (x %*% start[[1]] + rep(start[[2]], each = nrow(x)) - y) / length(y)
    model <- layer_dense(net_sequential(), units) |>
      compile(optimizer_sgd(1), "mse") |>
      set_weights(start) |>
      fit(x, y, epochs = 1, batch_size = 130, precision = "double")
    expect_close(
      get_weights(model),
      unlist(start) - c(crossprod(x, slopes), colSums(slopes)),
      1e-13
    )
  }
})

test_that("a large layer has the right gradient however few of its units are active", {
  set.seed(9)
  for (trial in 1:30) {
    size <- c(sample(128:330, 1), sample(3:150, 1), one_of(c(1, 5, 33, 128, 512, 520)))
    x <- random_array(size[3], size[1])
    y <- random_array(size[3], size[2])
    # The bias sets the share of active units, from none to all.
    bias <- rnorm(size[2], one_of(c(-9, -2, -1, -0.5, 0, 9)), 0.3)
    start <- list(random_array(size[1], size[2]) / sqrt(size[1]), bias)
    sums <- x %*% start[[1]] + rep(bias, each = size[3])
    slopes <- 2 * (sums - y) * (sums > 0) / length(y)
    network <- layer_dense(net_sequential(), size[2], "relu") |>
      compile(optimizer_sgd(1), "mse") |>
      set_weights(start)
    step <- function(kernels, precision) {
      withr::local_envvar(NNMIX_KERNELS = kernels)
      get_weights(fit(network, x, y, epochs = 1, batch_size = 520, precision = precision, seed = 1))
    }
    truth <- unlist(start) - c(crossprod(x, slopes), colSums(slopes))
    for (precision in c("single", "double")) {
      taken <- sapply(nnmix_info()$available_kernels, step, precision, simplify = FALSE)
      for (weights in taken) {
        expect_close(weights, truth, if (precision == "single") 1e-5 else 1e-13)
      }
      if (!is.null(taken$avx512)) expect_identical(taken$avx512, taken$avx2)
    }
  }
})

test_that("embeddings and the layers for sequences have the right gradient", {
  set.seed(8)
  for (trial in 1:12) {
    expect_true_gradient(sequence_network(), "mse", random_codes(19), random_array(19, 2))
  }
})

test_that("soft steps, indexed factors and sums of branches have the right gradient", {
  set.seed(9)
  x <- cbind(random_array(37, 3), sample(0:6, 37, TRUE), sample(0:4, 37, TRUE))
  expect_true_gradient(table_network(), "mse", x, random_array(37, 2))
  # Behind another layer, they must also pass a gradient to their inputs.
  behind <- table_network(levels = NULL)
  behind$layers <- c(layer_dense(net_sequential(), 3, "tanh")$layers, behind$layers)
  expect_true_gradient(behind, "mse", x[, 1:3], random_array(37, 2))
})

test_that("an expert's quick, fused layers take the step that the exact ones take", {
  set.seed(7)
  for (trial in 1:20) {
    inputs <- sample(26, 1)
    outputs <- trial %% 5 + 1
    activation <- c("tanh", "gelu")[trial %% 2 + 1]
    exact <- net_sequential(inputs)
    for (units in sample(33, sample(2, 1))) {
      exact <- layer_dense(exact, units, activation)
    }
    exact <- compile(layer_dense(exact, outputs), optimizer_sgd(1), "mse")
    quick <- exact
    quick$layers <- quick_layers(exact$layers, native = TRUE)
    rows <- sample(150, 1)
    x <- random_array(rows, inputs) * sample(c(1, 8), 1)
    y <- random_array(rows, outputs)
    step <- function(network, precision) {
      session <- session_open(network, seed = trial, precision = precision)
      on.exit(session_close(session))
      c(session_step(session, x, y), unlist(get_weights(session)))
    }
    truth <- step(exact, "double")
    for (kernels in nnmix_info()$available_kernels) {
      withr::local_envvar(NNMIX_KERNELS = kernels)
      expect_close(step(quick, "double"), truth, 1e-11 * max(abs(truth)))
      expect_close(step(quick, "single"), truth, 1e-4 * max(abs(truth)))
    }
  }
})
