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
  type <- layer_type(layer)
  if (type$takes_images && length(shape) != 3 || type$takes_sequences && length(shape) != 2) {
    abort(
      "Layer `",
      layer$name,
      "` takes ",
      if (type$takes_images) "images of height by width" else "sequences of steps",
      " by channels, but its input has shape ",
      shape_text(shape),
      ". Give the channel axis, or use `layer_reshape()`."
    )
  }
  type$trace(layer, shape)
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
  rows <- if (inherits(x, c("nnmix_mapped", "nnmix_sparse"))) 0 else NROW(x) * prod(row_shape(x))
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
