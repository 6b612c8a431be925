# The layout of saved networks and fits; see docs/formats.md.
network_format <- 3L

#' Start a network
#'
#' A network is a plain R value. Each `layer_*()` function and [compile()] return a new one and
#' leave the old one as it was, so assign the result. Weights are drawn when it is fitted.
#'
#' @param input_shape An integer vector: the shape of one row, channels last. If `NULL`, it is taken
#'   from the first layer's `input_shape` or from the data.
#' @param name A string, or `NULL`: shown when the network is printed.
#' @param ... Not used. Anything given here is refused by name.
#' @return A network, of class `nnmix_network`.
#' @seealso [layer_dense()], [layer_conv_2d()], [compile()], [fit()]; [net_mlp()] for a network
#'   that takes its output layer from the data.
#' @examples
#' network <- net_sequential(input_shape = 4) |>
#'   layer_dense(units = 16, activation = "relu") |>
#'   layer_dense(units = 3, activation = "softmax")
#' summary(network)
#' @export
net_sequential <- function(input_shape = NULL, name = NULL, ...) {
  refuse_dots("net_sequential", ...)
  network <- new_network()
  network$input_shape <- check_counts(unlist(input_shape), optional = TRUE, name = "input_shape")
  network$name <- check_string(name, optional = TRUE)
  network
}

#' @param template A list of `net_mlp()`'s settings, or `NULL`.
#' @noRd
new_network <- function(template = NULL) {
  network <- list(format_version = network_format, layers = list())
  network$template <- template
  structure(network, class = "nnmix_network")
}

#' A user's network or fit, checked and in today's format, of which the earlier ones are subsets
#' @param object Any value.
#' @param name A string: the argument's name.
#' @noRd
check_network <- function(object, name = "object") {
  if (!inherits(object, "nnmix_network")) {
    abort(
      "`",
      name,
      "` must be a network, from `net_sequential()`, `net_mlp()` or `net_linear()`, ",
      "not ",
      described(object),
      "."
    )
  }
  check_format(object, network_format)
  if (inherits(object, "nnmix_fit") && !is.null(object[["weights"]])) {
    check_fit_intact(object)
  }
  object$format_version <- network_format
  object
}

#' Append a layer, checking its shape if the input's is known
#' @param object A network.
#' @param type A string.
#' @param settings A named list: the layer's checked arguments.
#' @param input_shape An integer vector, or `NULL`.
#' @param name A string, or `NULL`.
#' @param ... The constructor's dots, which are refused.
#' @noRd
add_layer <- function(object, type, settings, input_shape, name, ...) {
  refuse_dots(paste0("layer_", type), ...)
  if (missing(object)) {
    abort("A layer needs a network to be added to: `net_sequential() |> layer_", type, "(...)`.")
  }
  object <- check_network(object)
  if (!is.null(object$weights)) {
    abort("Layers cannot be added to a fit. Build a new network.")
  }
  if (!is.null(object$template)) {
    abort("`net_mlp()` and `net_linear()` make their own layers. Start with `net_sequential()`.")
  }
  input_shape <- check_counts(unlist(input_shape), optional = TRUE, name = "input_shape")
  if (!is.null(input_shape)) {
    if (length(object$layers) > 0) {
      abort("Only the first layer can have an `input_shape`.")
    }
    if (!identical(object$input_shape %||% input_shape, input_shape)) {
      abort("The first layer's `input_shape` differs from the one in `net_sequential()`.")
    }
    object$input_shape <- input_shape
  }
  taken <- layer_names(object)
  name <- check_string(name, optional = TRUE) %||%
    setdiff(c(type, paste0(type, "_", seq_along(taken))), taken)[1]
  if (name %in% taken) {
    abort("There is already a layer with the `name` \"", name, "\".")
  }
  object$layers <- c(object$layers, list(c(list(type = type, name = name), settings)))
  if (!is.null(object$input_shape)) {
    trace_shapes(object$layers, object$input_shape)
  }
  object
}

#' @param object A network.
#' @noRd
layer_names <- function(object) vapply(object$layers, function(layer) layer$name, "")

#' @param object A network.
#' @noRd
last_activation <- function(object) {
  for (layer in rev.default(object$layers)) {
    if (!is_identity_layer(layer)) {
      return(layer[["activation"]] %||% "linear")
    }
  }
  "linear"
}

#' Whether a network has some kind of layer, at any depth
#' @param layers A list of layers.
#' @param wanted A function of a layer that returns a flag.
#' @noRd
has_layer <- function(layers, wanted) {
  for (layer in layers) {
    if (wanted(layer) || has_layer(inner_layers(layer), wanted)) {
      return(TRUE)
    }
  }
  FALSE
}

#' The layers directly inside one, in the order of their weights
#' @param layer A list: one layer.
#' @noRd
inner_layers <- function(layer) layer[["layers"]] %||% unlist(layer[["branches"]], FALSE, FALSE)

# Those that act differently in training.
has_batch_layers <- function(layers) has_layer(layers, function(layer) layer_has(layer, "varies"))
