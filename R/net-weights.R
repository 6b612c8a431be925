#' Read or replace a network's weights
#'
#' The list is in Keras's order and shapes: a dense kernel is inputs by units, a convolution's is
#' height by width by channels by filters, and batch normalisation has its factor, shift, moving
#' mean and moving variance. After a formula fit, the weights act on the standardised columns.
#'
#' @param object A fit or a session. `set_weights()` also takes a network that has not been fitted.
#' @param weights A list of numeric arrays, as from `get_weights()`.
#' @return `get_weights()` returns a list of arrays. `set_weights()` returns a fit that can predict
#'   or be trained, and keeps any optimiser state; a session is changed in place.
#' @examples
#' line <- net_sequential(1) |>
#'   layer_dense(1) |>
#'   set_weights(list(matrix(2), 1))
#' predict(line, matrix(1:3))
#' get_weights(line)
#' @export
get_weights <- function(object) {
  if (inherits(object, "nnmix_session")) {
    return(split_weights(native(cpp_session_state(session_handle(object)))$weights, object$fit))
  }
  check_fitted(object)
  object$weights
}

#' @rdname get_weights
#' @export
set_weights <- function(object, weights) {
  if (!is.list(weights) || !all(vapply(weights, is.numeric, NA)) || length(weights) == 0) {
    abort("`weights` must be a list of numeric arrays, as from `get_weights()`.")
  }
  if (inherits(object, "nnmix_session")) {
    native(cpp_session_set_weights(session_handle(object), join_weights(weights, object$fit)))
    return(invisible(object))
  }
  check_network(if (inherits(object, "nnmix_fit")) unfitted(object) else object)
  object <- bind_shape(object, known_input_shape(object, weights))
  with_weights(object, split_weights(join_weights(weights, object), object))
}

#' A fit, from weights that need no check
#' @param object A network from `bind_shape()`.
#' @param weights A list of double arrays of its shapes.
#' @noRd
with_weights <- function(object, weights) {
  object$weights <- weights
  object$state$callbacks <- NULL
  class(object) <- c("nnmix_fit", "nnmix_network")
  object
}

#' @param object A network.
#' @param weights A list of arrays, whose first may tell the shape.
#' @noRd
known_input_shape <- function(object, weights = list()) {
  if (!is.null(object$template)) {
    abort("`net_mlp()` and `net_linear()` get their layers from the data, so `fit()` one first.")
  }
  if (length(object$layers) == 0) {
    abort_empty_network()
  }
  first <- Find(function(layer) !layer_has(layer, "elementwise"), object$layers)
  tells <- length(weights) > 0 && !is.null(first) && layer_has(first, "fully_connected")
  told <- if (tells) NROW(weights[[1]])
  object$input_shape %||%
    told %||%
    abort("The network's input is not known yet. Give `net_sequential()` an `input_shape`.")
}

#' A fit without its weights, so that it can take further layers
#' @param fit A fit.
#' @noRd
unfitted <- function(fit) {
  fit$weights <- NULL
  fit
}

#' @param object Any value.
#' @noRd
check_fitted <- function(object) {
  check_network(object)
  if (is.null(object[["weights"]])) {
    abort(
      "The network has not been fitted. `fit()` does not change it in place, so assign the ",
      "result: `model <- fit(model, x, y)`."
    )
  }
}

#' Between the core's one vector and the user's list of arrays
#' @param values A double vector.
#' @param weights A list of numeric arrays.
#' @param object A network whose input shape is known.
#' @param shapes A list: the shapes of its arrays, if they are at hand.
#' @noRd
split_weights <- function(values, object, shapes = NULL) {
  shapes <- shapes %||% weight_shapes(trace_shapes(object$layers, object$input_shape))
  end <- 0
  lapply(shapes, function(shape) {
    start <- end + 1
    end <<- end + prod(shape)
    `dim<-`(values[start:end], shape)
  })
}

join_weights <- function(weights, object) {
  shapes <- weight_shapes(trace_shapes(object$layers, object$input_shape))
  if (length(weights) != length(shapes)) {
    abort(
      "The network has ",
      counted(length(shapes), "weight array"),
      ", but `weights` has ",
      length(weights),
      "."
    )
  }
  for (i in seq_along(shapes)) {
    shape <- dim(weights[[i]]) %||% length(weights[[i]])
    if (!identical(as.integer(shape), as.integer(shapes[[i]]))) {
      abort(
        "`weights[[",
        i,
        "]]` must have shape ",
        shape_text(shapes[[i]]),
        ", not ",
        shape_text(shape),
        "."
      )
    }
    if (!isTRUE(all(abs(weights[[i]]) <= largest_single))) {
      abort("`weights[[", i, "]]` has a missing, infinite or huge value.")
    }
  }
  as.double(unlist(weights, use.names = FALSE))
}
