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
