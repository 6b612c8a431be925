#' Follow one row's shape through the layers
#'
#' @param layers A list of layers.
#' @param shape An integer vector: the input's shape.
#' @return A list with an entry a layer: its output `shape`, the shapes of its `weights`, and the
#'   `layer` with any open extent filled in.
#' @noRd
trace_shapes <- function(layers, shape) {
  traced <- vector("list", length(layers))
  for (i in seq_along(layers)) {
    traced[[i]] <- trace_layer(layers[[i]], shape)
    shape <- traced[[i]]$shape
  }
  traced
}

#' @param layer A list: one layer.
#' @param shape An integer vector: its input's shape.
#' @noRd
trace_layer <- function(layer, shape) {
  channels <- shape[length(shape)]
  result <- function(shape, weights = list()) {
    list(shape = as.integer(shape), weights = weights, layer = layer)
  }
  map <- function(kernel) c(list(kernel), if (layer$use_bias) list(kernel[length(kernel)]))
  if (endsWith(layer$type, "_2d") && length(shape) != 3) {
    abort(
      "Layer `",
      layer$name,
      "` takes images of height by width by channels, but its input has ",
      "shape ",
      shape_text(shape),
      ". Give the channel axis, or use `layer_reshape()`."
    )
  }
  if (layer$type == "reshape") {
    layer$target_shape <- close_shape(
      layer$target_shape,
      prod(shape),
      paste0("Layer `", layer$name, "`")
    )
  }
  if (layer$type == "residual") {
    return(trace_residual(layer, shape))
  }
  switch(
    layer$type,
    torchscript = trace_module(layer, shape),
    dense = result(c(shape[-length(shape)], layer$units), map(c(channels, layer$units))),
    conv_2d = result(
      c(window_places(layer, layer$kernel_size, shape), layer$filters),
      map(c(layer$kernel_size, channels, layer$filters))
    ),
    max_pooling_2d = ,
    average_pooling_2d = result(c(window_places(layer, layer$pool_size, shape), channels)),
    global_average_pooling_2d = result(channels),
    batch_normalization = result(shape, rep(list(channels), 2 + layer$center + layer$scale)),
    flatten = result(prod(shape)),
    reshape = result(layer$target_shape),
    result(shape)
  )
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
  list(shape = output, weights = weights, layer = layer)
}

#' @inheritParams trace_layer
#' @param size Two integers: the window.
#' @noRd
window_places <- function(layer, size, shape) {
  room <- shape[1:2] - if (layer$padding == "same") 1L else size
  if (any(room < 0)) {
    abort(
      "The ",
      size[1],
      " by ",
      size[2],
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

#' @param traced A list from `trace_shapes()`.
#' @noRd
weight_shapes <- function(traced) do.call(c, c(list(list()), lapply(traced, `[[`, "weights")))

#' @param object A network whose input shape is known.
#' @noRd
output_shape <- function(object) {
  traced <- trace_shapes(object$layers, object$input_shape)
  traced[[length(traced)]]$shape
}

count_weights <- function(object) {
  sum(vapply(weight_shapes(trace_shapes(object$layers, object$input_shape)), prod, 0))
}

#' Fix a network's input shape from the data, and refuse one too large for memory
#' @param object A network with layers.
#' @param shape An integer vector: the shape of a row of the data.
#' @noRd
bind_shape <- function(object, shape) {
  if (length(object$layers) == 0) {
    abort_empty_network()
  }
  object$input_shape <- object$input_shape %||% shape
  check_input_shape(object, shape)
  traced <- trace_shapes(object$layers, object$input_shape)
  object$layers <- lapply(traced, `[[`, "layer")
  object$output_shape <- traced[[length(traced)]]$shape
  count <- sum(vapply(weight_shapes(traced), prod, 0))
  limit <- getOption("nnmix.max_weights", 1e8)
  if (count > limit) {
    abort(
      "The network has ",
      counted(count, "weight"),
      " and would take about ",
      round(count * 64 / 2^30, 1),
      " GB to train. The limit is ",
      counted(limit, "weight"),
      "; raise it with `options(nnmix.max_weights = )`.",
      kind = "memory"
    )
  }
  if (count == 0) {
    abort("The network has no weights to fit. Add a `layer_dense()`.")
  }
  object
}

#' @inheritParams bind_shape
#' @param name A string: the argument that holds the data.
#' @noRd
check_input_shape <- function(object, shape, name = "x") {
  wanted <- object$input_shape
  # As in Keras, a last axis of one may be left out.
  if (!identical(shape, wanted) && !identical(c(shape, 1L), wanted)) {
    abort(
      "The network takes rows of shape ",
      shape_text(wanted),
      ", but those of `",
      name,
      "` have ",
      "shape ",
      shape_text(shape),
      ". Check `input_shape` and the columns of the data."
    )
  }
}

abort_empty_network <- function() {
  abort(
    "The network has no layers. Layers are not added in place, so assign the result: ",
    "`model <- model |> layer_dense(...)`."
  )
}

#' @param object A network whose shapes are known.
#' @param batch A number: the rows in a step.
#' @param x The predictors, a checked array.
#' @noRd
check_training_size <- function(object, batch, x) {
  width <- if (object$precision == "double") 8 else 4
  traced <- trace_shapes(object$layers, object$input_shape)
  weights <- sum(vapply(weight_shapes(traced), prod, 0))
  # The core's copies, and R's. L-BFGS keeps two for each step that it remembers.
  copies <- 4 + 2 * (object$optimizer$memory %||% 0)
  features <- prod(object$input_shape) +
    4 * sum(vapply(traced, function(layer) prod(layer$shape), 0))
  rows <- if (inherits(x, "nnmix_mapped")) 0 else NROW(x) * prod(row_shape(x))
  check_memory(
    weights * copies * (width + 16) + width * (features * 16 * ceiling(batch / 16) + rows),
    paste(
      "Training",
      counted(weights, "weight"),
      "on",
      counted(NROW(x), "row"),
      "in batches of",
      batch
    )
  )
}
