# A small residual network on 32 by 32 by 3 images. Source this file, then for example:
# > source(system.file("examples", "read-mnist.R", package = "nnmix"))
# > train <- read_mnist("/usr/share/datasets/fashion-mnist", "train", 10000)
# > model <- fit(residual_network(), pad_images(train$x), train$y, epochs = 3, batch_size = 64)

library(nnmix)

#' @param optimizer An optimiser, or its name.
residual_network <- function(optimizer = "rmsprop") {
  block <- net_sequential() |>
    layer_conv_2d(64, 3, padding = "same", activation = "relu") |>
    layer_conv_2d(64, 3, padding = "same", activation = "relu")
  net_sequential(input_shape = c(32, 32, 3)) |>
    layer_conv_2d(32, 3, activation = "relu") |>
    layer_conv_2d(64, 3, activation = "relu") |>
    layer_max_pooling_2d(3) |>
    layer_residual(block) |>
    layer_residual(block) |>
    layer_conv_2d(64, 3, activation = "relu") |>
    layer_global_average_pooling_2d() |>
    layer_dense(256, activation = "relu") |>
    layer_dropout(0.5) |>
    layer_dense(10) |>
    compile(optimizer, loss_sparse_categorical_crossentropy(from_logits = TRUE), "accuracy")
}

#' Give 28 by 28 grey images a border and three channels
#' @param x A matrix with a row of 784 values for each image.
pad_images <- function(x) {
  padded <- array(0, c(nrow(x), 32, 32, 3))
  padded[, 3:30, 3:30, ] <- array_reshape(x, c(-1, 28, 28))
  padded
}
