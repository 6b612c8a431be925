#' Convolution and pooling layers
#'
#' For images of height by width by channels. They follow Keras 3 in their arguments, defaults and
#' arithmetic. Dilated and grouped convolutions are not supported.
#'
#' @inheritParams layer_dense
#' @param filters A whole number: the channels of the output.
#' @param kernel_size,pool_size One or two whole numbers: the window's height and width.
#' @param strides One or two whole numbers: the window's step down and across. For pooling, `NULL`
#'   means `pool_size`.
#' @param padding A string: `"valid"` keeps the window inside the image; `"same"` pads the image so
#'   that, with a stride of one, the output is as large as the input.
#' @return The network with the layer added.
#' @examples
#' net_sequential(input_shape = c(28, 28, 1)) |>
#'   layer_conv_2d(filters = 32, kernel_size = 3, activation = "relu") |>
#'   layer_max_pooling_2d() |>
#'   layer_conv_2d(filters = 64, kernel_size = 3, padding = "same", activation = "relu") |>
#'   layer_average_pooling_2d(pool_size = 2) |>
#'   layer_global_average_pooling_2d() |>
#'   layer_dense(units = 10, activation = "softmax")
#' @export
layer_conv_2d <- function(
  object,
  filters,
  kernel_size,
  strides = c(1, 1),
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
    abort("`layer_conv_2d()` needs a network, a number of `filters` and a `kernel_size`.")
  }
  settings <- c(
    list(filters = check_count(filters), kernel_size = check_pair(kernel_size)),
    window_settings(strides, padding),
    map_settings(environment())
  )
  add_layer(object, "conv_2d", settings, input_shape, name, ...)
}

#' @rdname layer_conv_2d
#' @export
layer_max_pooling_2d <- function(
  object,
  pool_size = c(2, 2),
  strides = NULL,
  padding = "valid",
  ...,
  input_shape = NULL,
  name = NULL
) {
  settings <- pooling_settings(pool_size, strides, padding)
  add_layer(object, "max_pooling_2d", settings, input_shape, name, ...)
}

#' @rdname layer_conv_2d
#' @export
layer_average_pooling_2d <- function(
  object,
  pool_size = c(2, 2),
  strides = NULL,
  padding = "valid",
  ...,
  input_shape = NULL,
  name = NULL
) {
  settings <- pooling_settings(pool_size, strides, padding)
  add_layer(object, "average_pooling_2d", settings, input_shape, name, ...)
}

#' @rdname layer_conv_2d
#' @export
layer_global_average_pooling_2d <- function(
  object,
  ...,
  input_shape = NULL,
  name = NULL
) {
  add_layer(object, "global_average_pooling_2d", list(), input_shape, name, ...)
}

#' @param value,pool_size,strides One or two numbers.
#' @param padding,name Strings.
#' @noRd
check_pair <- function(value, name = deparse(substitute(value))) {
  rep_len(check_counts(unlist(value), size = 1:2, name = name, highest = count_limits$window), 2)
}

check_window <- function(value, name) {
  check_count(unlist(value), name = name, highest = count_limits$window)
}

window_settings <- function(strides, padding) {
  list(strides = check_pair(strides), padding = check_choice(padding, c("valid", "same")))
}

pooling_settings <- function(pool_size, strides, padding) {
  c(list(pool_size = check_pair(pool_size)), window_settings(strides %||% pool_size, padding))
}
