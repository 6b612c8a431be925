# The steps under each place of a window, by Keras's rules. Those outside the sequence are padding.
window_steps <- function(steps, size, stride, padding) {
  places <- if (padding == "valid") (steps - size) %/% stride + 1 else ceiling(steps / stride)
  needed <- max((places - 1) * stride + size - steps, 0)
  before <- c(valid = 0, same = needed %/% 2, causal = size - 1)[[padding]]
  lapply(seq_len(places), function(place) (place - 1) * stride - before + seq_len(size))
}

test_that("a 1-D convolution is the sum over its window, for any stride and padding", {
  set.seed(1)
  x <- random_array(3, 10, 2)
  cases <- expand.grid(size = 1:4, stride = 1:3, padding = c("valid", "same", "causal"))
  for (case in split(cases, seq_len(nrow(cases)))) {
    padding <- as.character(case$padding)
    network <- layer_conv_1d(net_sequential(c(10, 2)), 5, case$size, case$stride, padding)
    kernel <- random_array(case$size, 2, 5)
    predicted <- predict(set_weights(network, list(kernel, 1:5 + 0)), x)
    windows <- window_steps(10, case$size, case$stride, padding)
    expected <- lapply(windows, function(steps) {
      terms <- lapply(which(steps %in% 1:10), function(i) x[, steps[i], ] %*% kernel[i, , ])
      Reduce(`+`, terms, matrix(1:5, 3, 5, byrow = TRUE))
    })
    expect_close(aperm(predicted, c(1, 3, 2)), expected, 1e-5)
  }
})

test_that("1-D pooling leaves its padding out", {
  set.seed(2)
  x <- random_array(3, 10, 2) - 5
  pooled <- function(network) layer_outputs(session_open(layer_dense(network, 1), seed = 1), x)[[1]]
  start <- net_sequential(c(10, 2))
  for (padding in c("valid", "same")) {
    for (stride in 1:3) {
      expected <- function(combine) {
        lapply(window_steps(10, 4, stride, padding), function(steps) {
          apply(x[, intersect(steps, 1:10), , drop = FALSE], c(1, 3), combine)
        })
      }
      highest <- pooled(layer_max_pooling_1d(start, 4, stride, padding))
      expect_close(aperm(highest, c(1, 3, 2)), expected(max), 1e-5)
      average <- pooled(layer_average_pooling_1d(start, 4, stride, padding))
      expect_close(aperm(average, c(1, 3, 2)), expected(mean), 1e-5)
    }
  }
  expect_close(pooled(layer_global_average_pooling_1d(start)), apply(x, c(1, 3), mean), 1e-5)
})

test_that("an embedding picks rows, and refuses what is no row", {
  set.seed(3)
  network <- layer_embedding(net_sequential(13), 9, 4)
  expect_lte(max(abs(get_weights(session_open(network, seed = 1))[[1]])), 0.05)
  table <- random_array(9, 4)
  model <- set_weights(network, list(table))
  x <- random_codes(5)
  expect_identical(dim(predict(model, x)), c(5L, 13L, 4L))
  expect_close(predict(model, x), table[x + 1, ], 1e-6)
  for (bad in c(9, -1, 0.5)) {
    expect_refusal(predict(model, replace(x, 7, bad)), "whole numbers from 0 to 8")
  }
})

test_that("a network for sequences learns a pattern wherever it lies", {
  set.seed(4)
  x <- random_codes(1200)
  y <- rowSums(x[, -13] == 1 & x[, -1] == 2) > 0
  network <- net_sequential() |>
    layer_embedding(9, 4) |>
    layer_conv_1d(8, 2, activation = "relu") |>
    layer_max_pooling_1d(12) |>
    layer_flatten() |>
    layer_dense(1, "sigmoid") |>
    compile(optimizer_adam(0.02), "bce", "accuracy")
  model <- fit(network, x, y, epochs = 15, validation_split = 0.25, seed = 1)
  expect_gt(model$history$val_accuracy[15], 0.99)
})

test_that("the layers for sequences say what is wrong", {
  start <- net_sequential(c(4, 2))
  expect_refusal(layer_conv_1d(net_sequential(4), 2, 2), "sequences of steps by channels")
  expect_refusal(layer_conv_1d(start, 2, 5), "5-step window")
  expect_refusal(layer_conv_1d(start, 2), "kernel_size")
  expect_refusal(layer_conv_1d(start, 2, 2, dilation_rate = 2), "dilation_rate")
  expect_refusal(layer_max_pooling_1d(start, padding = "causal"), "padding")
  expect_refusal(layer_embedding(start, 0, 2), "input_dim")
  expect_refusal(layer_embedding(start, 5, 2, mask_zero = TRUE), "mask_zero")
})
