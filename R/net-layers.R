activations <- c(
  "linear",
  "relu",
  "leaky_relu",
  "elu",
  "gelu",
  "silu",
  "tanh",
  "sigmoid",
  "softplus",
  "softmax",
  "exponential"
)

initializers <- c(
  "glorot_uniform",
  "glorot_normal",
  "he_uniform",
  "he_normal",
  "lecun_uniform",
  "lecun_normal",
  "random_uniform",
  "random_normal",
  "truncated_normal",
  "orthogonal",
  "zeros",
  "ones"
)

#' Dense, dropout and activation layers
#'
#' These follow Keras 3 in their arguments, defaults and arithmetic. A dense layer acts on the last
#' axis of its input.
#'
#' @param object A network, from [net_sequential()].
#' @param units A whole number: the size of the output.
#' @param activation A string: `"relu"`, `"leaky_relu"` (slope 0.2), `"elu"`, `"gelu"`, `"silu"` (or
#'   `"swish"`), `"tanh"`, `"sigmoid"`, `"softplus"`, `"softmax"`, `"exponential"` or `"linear"`.
#'   `NULL` means `"linear"`.
#' @param use_bias A flag: whether the layer adds a bias.
#' @param kernel_initializer,bias_initializer Strings: `"glorot_uniform"`, `"glorot_normal"`,
#'   `"he_uniform"`, `"he_normal"`, `"lecun_uniform"`, `"lecun_normal"`, `"random_uniform"`,
#'   `"random_normal"`, `"truncated_normal"`, `"orthogonal"`, `"zeros"` or `"ones"`.
#' @param kernel_regularizer,bias_regularizer Penalties from [regularizer_l2()] and its kin, one of
#'   the strings `"l1"`, `"l2"` and `"l1_l2"`, or `NULL`.
#' @param rate A number from 0 to below 1: the share of inputs set to zero in training.
#' @param trainable A flag. If `FALSE`, training leaves the layer's weights alone.
#' @param input_shape An integer vector, for the first layer only: see [net_sequential()].
#' @param name A string, or `NULL` for `"dense"`, `"dense_1"` and so on.
#' @inheritParams net_sequential
#' @return The network with the layer added.
#' @examples
#' net_sequential(input_shape = 10) |>
#'   layer_dense(units = 32, kernel_regularizer = regularizer_l2(1e-4)) |>
#'   layer_activation("gelu") |>
#'   layer_dropout(rate = 0.2) |>
#'   layer_dense(units = 1)
#' @export
layer_dense <- function(
  object,
  units,
  activation = NULL,
  use_bias = TRUE,
  kernel_initializer = "glorot_uniform",
  bias_initializer = "zeros",
  kernel_regularizer = NULL,
  bias_regularizer = NULL,
  ...,
  trainable = TRUE,
  input_shape = NULL,
  name = NULL
) {
  if (missing(units)) {
    abort("`layer_dense()` needs a network and a number of `units`.")
  }
  settings <- c(list(units = check_count(units)), map_settings(environment()))
  add_layer(object, "dense", settings, input_shape, name, ...)
}

#' @rdname layer_dense
#' @export
layer_dropout <- function(object, rate, ..., input_shape = NULL, name = NULL) {
  if (missing(rate)) {
    abort("`layer_dropout()` needs a network and a `rate`.")
  }
  settings <- list(rate = check_number(rate, 0, 1, open = "highest"))
  add_layer(object, "dropout", settings, input_shape, name, ...)
}

#' @rdname layer_dense
#' @export
layer_activation <- function(object, activation, ..., input_shape = NULL, name = NULL) {
  if (missing(activation)) {
    abort("`layer_activation()` needs a network and an `activation`.")
  }
  settings <- list(activation = check_activation(activation))
  add_layer(object, "activation", settings, input_shape, name, ...)
}

#' Batch normalisation, reshaping and residual blocks
#'
#' `layer_batch_normalization()` standardises the last axis by each batch's own mean and variance
#' in training, and by their moving averages otherwise. `layer_flatten()` and `layer_reshape()` read
#' the values in row-major order, as Keras does. `layer_residual()` adds the output of `block` to
#' its input.
#'
#' @inheritParams layer_dense
#' @param axis A whole number. Only `-1`, the last axis, is supported.
#' @param momentum A number from 0 to 1: the weight of the past in the moving averages.
#' @param epsilon A positive number, added to the variance.
#' @param center,scale Flags: whether a shift and a factor are learnt for each channel.
#' @param target_shape An integer vector: the new shape of a row. One entry may be `-1`, for
#'   whatever is left.
#' @param block A network from [net_sequential()] whose output has the shape of its input.
#' @return The network with the layer added.
#' @examples
#' block <- net_sequential() |>
#'   layer_dense(units = 16, activation = "relu") |>
#'   layer_batch_normalization()
#' net_sequential(input_shape = c(4, 4)) |>
#'   layer_flatten() |>
#'   layer_residual(block) |>
#'   layer_reshape(c(2, -1))
#' @export
layer_batch_normalization <- function(
  object,
  axis = -1,
  momentum = 0.99,
  epsilon = 0.001,
  center = TRUE,
  scale = TRUE,
  ...,
  trainable = TRUE,
  input_shape = NULL,
  name = NULL
) {
  if (!is_number(axis) || axis != -1) {
    abort("Only `axis = -1`, the last axis, is supported.")
  }
  settings <- list(
    momentum = check_number(momentum, 0, 1),
    epsilon = check_number(epsilon, 0, open = "lowest"),
    center = check_flag(center),
    scale = check_flag(scale),
    trainable = check_flag(trainable)
  )
  add_layer(object, "batch_normalization", settings, input_shape, name, ...)
}

#' @rdname layer_batch_normalization
#' @export
layer_flatten <- function(object, ..., input_shape = NULL, name = NULL) {
  add_layer(object, "flatten", list(), input_shape, name, ...)
}

#' @rdname layer_batch_normalization
#' @export
layer_reshape <- function(object, target_shape, ..., input_shape = NULL, name = NULL) {
  settings <- list(target_shape = check_open_shape(target_shape, "target_shape"))
  add_layer(object, "reshape", settings, input_shape, name, ...)
}

#' @rdname layer_batch_normalization
#' @export
layer_residual <- function(object, block, ..., input_shape = NULL, name = NULL) {
  check_network(block, "block")
  if (length(block$layers) == 0 || !is.null(block$weights)) {
    abort("`block` must be an unfitted `net_sequential()` with at least one layer.")
  }
  add_layer(object, "residual", list(layers = block$layers), input_shape, name, ...)
}

#' The settings that dense and convolutional layers share
#' @param arguments An environment: the constructor's.
#' @noRd
map_settings <- function(arguments) {
  each <- function(names, check, ...) {
    sapply(names, function(name) check(arguments[[name]], ..., name = name), simplify = FALSE)
  }
  c(
    list(activation = check_activation(arguments$activation)),
    each(c("use_bias", "trainable"), check_flag),
    each(c("kernel_initializer", "bias_initializer"), check_choice, initializers),
    each(c("kernel_regularizer", "bias_regularizer"), as_regularizer)
  )
}

#' @param activation Any value.
#' @noRd
check_activation <- function(activation) {
  if (identical(activation, "swish")) {
    activation <- "silu"
  }
  check_choice(activation %||% "linear", activations, "activation")
}
