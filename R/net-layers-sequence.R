#' Layers for sequences
#'
#' `layer_embedding()` turns each whole number into a learnt vector, along a new last axis. The
#' others take sequences of steps by channels. They follow Keras 3 in their arguments, defaults and
#' arithmetic. Masks, and dilated and grouped convolutions, are not supported.
#'
#' @inheritParams layer_dense
#' @param input_dim A whole number: the items that there are. Inputs go from 0 to one less than it.
#' @param output_dim A whole number: the length of each item's vector.
#' @param embeddings_initializer A string: `"uniform"`, which is `"random_uniform"`, or another of
#'   those of [layer_dense()].
#' @param embeddings_regularizer A penalty from [regularizer_l2()] or its kin, its name, or `NULL`.
#' @param filters A whole number: the channels of the output.
#' @param kernel_size,pool_size A whole number: the steps in the window.
#' @param strides A whole number: how far the window moves. For pooling, `NULL` means `pool_size`.
#' @param padding A string: `"valid"` keeps the window inside the sequence; `"same"` pads both ends
#'   so that, with a stride of one, the output is as long as the input. For a convolution,
#'   `"causal"` pads the start alone, so that no output depends on a later step.
#' @return The network with the layer added.
#' @examples
#' net_sequential(input_shape = 20) |>
#'   layer_embedding(input_dim = 1000, output_dim = 8) |>
#'   layer_conv_1d(filters = 16, kernel_size = 3, activation = "relu") |>
#'   layer_max_pooling_1d() |>
#'   layer_conv_1d(filters = 16, kernel_size = 3, padding = "causal") |>
#'   layer_average_pooling_1d(pool_size = 3) |>
#'   layer_global_average_pooling_1d() |>
#'   layer_dense(units = 1, activation = "sigmoid")
#' @export
layer_embedding <- function(
  object,
  input_dim,
  output_dim,
  embeddings_initializer = "uniform",
  embeddings_regularizer = NULL,
  ...,
  trainable = TRUE,
  input_shape = NULL,
  name = NULL
) {
  if (missing(input_dim) || missing(output_dim)) {
    abort("`layer_embedding()` needs a network, an `input_dim` and an `output_dim`.")
  }
  if (identical(embeddings_initializer, "uniform")) {
    embeddings_initializer <- "random_uniform"
  }
  # Single precision holds no larger whole numbers.
  check_number(check_count(input_dim), 1, 2^24, name = "input_dim")
  settings <- list(
    input_dim = check_count(input_dim),
    output_dim = check_count(output_dim),
    trainable = check_flag(trainable),
    embeddings_initializer = check_choice(embeddings_initializer, initializers),
    embeddings_regularizer = as_regularizer(embeddings_regularizer, "embeddings_regularizer")
  )
  add_layer(object, "embedding", settings, input_shape, name, ...)
}

#' @rdname layer_embedding
#' @export
layer_conv_1d <- function(
  object,
  filters,
  kernel_size,
  strides = 1,
  padding = "valid",
  ...,
  activation = NULL,
  use_bias = TRUE,
  kernel_initializer = "glorot_uniform",
  bias_initializer = "zeros",
  kernel_regularizer = NULL,
  bias_regularizer = NULL,
  trainable = TRUE,
  input_shape = NULL,
  name = NULL
) {
  if (missing(filters) || missing(kernel_size)) {
    abort("`layer_conv_1d()` needs a network, a number of `filters` and a `kernel_size`.")
  }
  settings <- list(
    filters = check_count(filters),
    kernel_size = check_window(kernel_size, "kernel_size"),
    strides = check_window(strides, "strides"),
    padding = check_choice(padding, c("valid", "same", "causal"))
  )
  add_layer(object, "conv_1d", c(settings, map_settings(environment())), input_shape, name, ...)
}

#' @rdname layer_embedding
#' @export
layer_max_pooling_1d <- function(
  object,
  pool_size = 2,
  strides = NULL,
  padding = "valid",
  ...,
  input_shape = NULL,
  name = NULL
) {
  settings <- sequence_pooling_settings(pool_size, strides, padding)
  add_layer(object, "max_pooling_1d", settings, input_shape, name, ...)
}

#' @rdname layer_embedding
#' @export
layer_average_pooling_1d <- function(
  object,
  pool_size = 2,
  strides = NULL,
  padding = "valid",
  ...,
  input_shape = NULL,
  name = NULL
) {
  settings <- sequence_pooling_settings(pool_size, strides, padding)
  add_layer(object, "average_pooling_1d", settings, input_shape, name, ...)
}

#' @rdname layer_embedding
#' @export
layer_global_average_pooling_1d <- function(object, ..., input_shape = NULL, name = NULL) {
  add_layer(object, "global_average_pooling_1d", list(), input_shape, name, ...)
}

#' The checked settings of a pooling layer for sequences
#' @inheritParams layer_embedding
#' @noRd
sequence_pooling_settings <- function(pool_size, strides, padding) {
  list(
    pool_size = check_window(pool_size, "pool_size"),
    strides = check_window(strides %||% pool_size, "strides"),
    padding = check_choice(padding, c("valid", "same"))
  )
}
