# All that R knows of each type of layer. No other file tests a layer's type: it asks for a trait.

#' One entry of `layer_types`
#'
#' @param trace A function of a layer and its input's shape, which returns a `traced_layer()`.
#' @param takes_images A flag: whether its input must be height by width by channels.
#' @param takes_sequences A flag: whether its input must be steps by channels.
#' @param takes_codes A flag: whether its input must be whole numbers, and so cannot be scaled.
#' @param elementwise A flag: whether it has no weights and keeps its input's shape.
#' @param only_activates A flag: whether it does nothing but apply its `activation`.
#' @param fully_connected A flag: whether its first weights are a matrix of inputs by `units`.
#' @param normalizes A flag: whether it standardises its input, and so undoes a penalty on the
#'   weights before it. Its moving averages follow its `momentum`.
#' @param nests A flag: whether it holds further `layers`, or `branches` of them.
#' @param scripted A flag: whether it is the user's own code. Only libtorch can run it, and what its
#'   weights do is not known.
#' @param varies A flag, or a function of a layer that returns one: whether it acts differently in
#'   training.
#' @param shifts Such a flag or function: whether it can add a learnt constant, as a bias does.
#' @noRd
new_layer_type <- function(
  trace,
  takes_images = FALSE,
  takes_sequences = FALSE,
  takes_codes = FALSE,
  elementwise = FALSE,
  only_activates = FALSE,
  fully_connected = FALSE,
  normalizes = FALSE,
  nests = FALSE,
  scripted = FALSE,
  varies = FALSE,
  shifts = FALSE
) {
  mget(names(formals()))
}

layer_types <- list(
  dense = new_layer_type(
    function(layer, input) {
      weights <- map_weights(layer, c(channels_of(input), layer$units))
      traced_layer(layer, c(input[-length(input)], layer$units), weights)
    },
    fully_connected = TRUE,
    shifts = function(layer) layer$use_bias
  ),
  activation = new_layer_type(
    function(layer, input) traced_layer(layer, input),
    elementwise = TRUE,
    only_activates = TRUE
  ),
  dropout = new_layer_type(
    function(layer, input) traced_layer(layer, input),
    elementwise = TRUE,
    varies = function(layer) layer$rate > 0
  ),
  batch_normalization = new_layer_type(
    function(layer, input) {
      traced_layer(layer, input, rep(list(channels_of(input)), 2 + layer$center + layer$scale))
    },
    normalizes = TRUE,
    varies = TRUE,
    shifts = TRUE
  ),
  flatten = new_layer_type(function(layer, input) traced_layer(layer, prod(input))),
  reshape = new_layer_type(function(layer, input) {
    what <- paste0("Layer `", layer$name, "`")
    layer$target_shape <- close_shape(layer$target_shape, prod(input), what)
    traced_layer(layer, layer$target_shape)
  }),
  conv_2d = new_layer_type(
    function(layer, input) trace_convolution(layer, input),
    takes_images = TRUE,
    shifts = function(layer) layer$use_bias
  ),
  max_pooling_2d = new_layer_type(
    function(layer, input) trace_pooling(layer, input),
    takes_images = TRUE
  ),
  average_pooling_2d = new_layer_type(
    function(layer, input) trace_pooling(layer, input),
    takes_images = TRUE
  ),
  global_average_pooling_2d = new_layer_type(
    function(layer, input) traced_layer(layer, channels_of(input)),
    takes_images = TRUE
  ),
  conv_1d = new_layer_type(
    function(layer, input) trace_convolution(layer, input),
    takes_sequences = TRUE,
    shifts = function(layer) layer$use_bias
  ),
  max_pooling_1d = new_layer_type(
    function(layer, input) trace_pooling(layer, input),
    takes_sequences = TRUE
  ),
  average_pooling_1d = new_layer_type(
    function(layer, input) trace_pooling(layer, input),
    takes_sequences = TRUE
  ),
  global_average_pooling_1d = new_layer_type(
    function(layer, input) traced_layer(layer, channels_of(input)),
    takes_sequences = TRUE
  ),
  embedding = new_layer_type(
    function(layer, input) {
      traced_layer(layer, c(input, layer$output_dim), list(c(layer$input_dim, layer$output_dim)))
    },
    takes_codes = TRUE,
    shifts = TRUE
  ),
  indexed_dense = new_layer_type(
    function(layer, input) {
      weights <- map_weights(layer, c(input - length(layer$levels), layer$units))
      traced_layer(layer, layer$units, c(weights, list(c(sum(layer$levels), layer$units))))
    },
    shifts = TRUE
  ),
  soft_steps = new_layer_type(
    function(layer, input) {
      steps <- length(layer$columns)
      traced_layer(layer, steps + layer$codes, list(c(steps, 3L)))
    },
    shifts = TRUE
  ),
  sum = new_layer_type(
    function(layer, input) {
      traced <- lapply(layer$branches, trace_shapes, input)
      last <- traced[[1]][[length(traced[[1]])]]
      traced_layer(layer, last$shape, weight_shapes(do.call(c, unname(traced))))
    },
    nests = TRUE
  ),
  residual = new_layer_type(function(layer, input) trace_residual(layer, input), nests = TRUE),
  torchscript = new_layer_type(
    function(layer, input) trace_module(layer, input),
    scripted = TRUE,
    varies = function(layer) isTRUE(layer[["varies"]]),
    shifts = TRUE
  )
)

#' A layer's entry in `layer_types`
#' @param layer A list: one layer.
#' @noRd
layer_type <- function(layer) {
  type <- layer[["type"]]
  entry <- if (is_string(type)) layer_types[[type]]
  entry %||%
    abort(
      "There is no layer of type ",
      described(type),
      ". The network is damaged, or is from a newer nnmix."
    )
}

#' Whether a layer has a trait
#' @param layer A list: one layer.
#' @param trait A string: one of the flags of `new_layer_type()`.
#' @noRd
layer_has <- function(layer, trait) {
  value <- layer_type(layer)[[trait]] %||% abort("Layers have no trait `", trait, "`.")
  if (is.function(value)) value(layer) else value
}

#' Whether a layer is a linear activation, which changes nothing
#' @param layer A list: one layer.
#' @noRd
is_identity_layer <- function(layer) {
  layer_has(layer, "only_activates") && (layer[["activation"]] %||% "linear") == "linear"
}

#' What a layer makes of one shape of input
#' @param layer A list: the layer, with any open extent filled in.
#' @param shape A numeric vector: its output's shape.
#' @param weights A list of integer vectors: the shapes of its weights, in Keras's order.
#' @noRd
traced_layer <- function(layer, shape, weights = list()) {
  if (prod(shape) > .Machine$integer.max) {
    values <- counted(prod(shape), "value")
    abort("Layer `", layer$name, "` would give ", values, " for each row. Make it smaller.")
  }
  list(shape = as.integer(shape), weights = weights, layer = layer)
}

#' @param shape An integer vector: a row's shape, channels last.
#' @noRd
channels_of <- function(shape) shape[length(shape)]

#' The shapes of a linear map's kernel and of any bias
#' @param layer A list: a dense or convolutional layer.
#' @param kernel An integer vector: its kernel's shape, outputs last.
#' @noRd
map_weights <- function(layer, kernel) {
  c(list(kernel), if (layer$use_bias) list(channels_of(kernel)))
}

#' @inheritParams trace_layer
#' @noRd
trace_convolution <- function(layer, shape) {
  weights <- map_weights(layer, c(layer$kernel_size, channels_of(shape), layer$filters))
  traced_layer(layer, c(window_places(layer, layer$kernel_size, shape), layer$filters), weights)
}

#' @inheritParams trace_layer
#' @noRd
trace_pooling <- function(layer, shape) {
  traced_layer(layer, c(window_places(layer, layer$pool_size, shape), channels_of(shape)))
}

#' @inheritParams trace_layer
#' @noRd
trace_residual <- function(layer, shape) {
  traced <- trace_shapes(layer$layers, shape)
  output <- traced[[length(traced)]]$shape
  weights <- weight_shapes(traced)
  if (isTRUE(layer$project)) {
    weights <- c(weights, list(as.integer(c(prod(shape), output))))
  } else if (!identical(output, as.integer(shape))) {
    abort(
      "The block in layer `",
      layer$name,
      "` turns shape ",
      shape_text(shape),
      " into ",
      shape_text(output),
      ", so its output cannot be added to its input."
    )
  }
  layer$layers <- lapply(traced, `[[`, "layer")
  traced_layer(layer, output, weights)
}

#' @inheritParams trace_layer
#' @param size An integer vector: the window's extent on each axis.
#' @noRd
window_places <- function(layer, size, shape) {
  room <- shape[seq_along(size)] - if (layer$padding == "valid") size else 1L
  if (any(room < 0)) {
    abort(
      "The ",
      if (length(size) == 1) paste0(size, "-step") else paste(size, collapse = " by "),
      " window of layer `",
      layer$name,
      "` is larger than its ",
      "input of shape ",
      shape_text(shape),
      ". Use a smaller window, or `padding = \"same\"`."
    )
  }
  room %/% layer$strides + 1L
}
