#' Give a network its training settings
#'
#' Compiling a fit keeps its weights and resets the optimiser. An expert for [fit_mixture()] can be
#' compiled with an optimiser alone.
#'
#' @param object A network or a fit.
#' @param optimizer An optimiser, such as [optimizer_adam()], or its name as a string. `NULL` means
#'   `"rmsprop"`, as in Keras; for [net_mlp()] and for an expert it leaves the choice to nnmix.
#' @param loss A string: `"mse"` (`"mean_squared_error"`), `"mae"` (`"mean_absolute_error"`),
#'   `"huber"`, `"poisson"`, `"binary_crossentropy"`, `"categorical_crossentropy"` or
#'   `"sparse_categorical_crossentropy"`. Or a loss with a setting, such as [loss_huber()], or
#'   [loss_quantile()]. Or a [family][families], for its negative log-likelihood. Or your own: one
#'   from [loss_torchscript()], or an R function of `y_true` and `y_pred` that gives a value for
#'   each row, or for each row and output. [family_custom()] lists what such a function may use. If
#'   `NULL`, a fit keeps the loss that it has.
#' @param metrics A character vector of figures to report beside the loss: `"accuracy"`, `"auc"`,
#'   `"rmse"`, or the name of any loss. As in Keras, they ignore sample weights. The area under the
#'   ROC curve is worked out from 1,024 bins of the log odds, and pools several outputs.
#' @inheritParams net_sequential
#' @return The network with these settings. Assign it: `object` itself is not changed.
#' @examples
#' net_sequential(4) |>
#'   layer_dense(3, activation = "softmax") |>
#'   compile(optimizer_adam(0.01), loss = "categorical_crossentropy", metrics = "accuracy")
#' @export
compile.nnmix_network <- function(object, optimizer = NULL, loss = NULL, metrics = NULL, ...) {
  refuse_dots("compile", ...)
  object <- check_network(object)
  if (length(object$layers) == 0 && is.null(object$template)) {
    abort_empty_network()
  }
  object$optimizer <- if (!is.null(optimizer)) as_optimizer(optimizer)
  if (!is.null(loss)) {
    object$loss <- as_loss(loss)
  }
  object$metrics <- check_metrics(metrics)
  if (!is.null(object$response_scaling) && !is_regression(object)) {
    abort(
      "The fit's response was standardised, so its loss and metrics must be ",
      "\"mse\", \"rmse\", \"mae\" or \"huber\"."
    )
  }
  object$state$optimizer <- NULL
  object$state$distributed <- NULL
  object$state$callbacks <- NULL
  check_optimizer_suits(object)
  object
}

#' @param object A network.
#' @noRd
check_optimizer_suits <- function(object) {
  batch_layers <- has_batch_layers(object$layers) || isTRUE(object$template$dropout > 0)
  if (identical(object$optimizer$name, "lbfgs") && batch_layers) {
    abort(
      "L-BFGS needs a loss that is the same at every evaluation, so it cannot train dropout or ",
      "batch normalisation. Use another `optimizer`, or a penalty in place of dropout."
    )
  }
}

#' Check that a network's loss suits its output
#' @param object A network whose output shape is known.
#' @noRd
check_compiled <- function(object) {
  if (is.null(object$loss)) {
    abort(
      "The network has no loss. `compile()` does not change it in place, so assign the result: ",
      "`model <- compile(model, optimizer, loss)`."
    )
  }
  check_optimizer_suits(object)
  shape <- object$output_shape
  if (loss_activation(object$loss) == "softmax" && (length(shape) > 1 || shape == 1)) {
    abort(
      "The loss \"",
      object$loss$name,
      "\" needs an output unit for each label, but the network's ",
      "output has shape ",
      shape_text(shape),
      ". Flatten an image first; for one unit, use ",
      "\"binary_crossentropy\"."
    )
  }
  if (length(object$loss$probs) > 1 && !identical(shape, length(object$loss$probs))) {
    abort(
      "`loss_quantile()` needs an output unit for each of its ",
      length(object$loss$probs),
      " `probs`."
    )
  }
  if ("auc" %in% tolower(object$metrics) && !learns_labels(object)) {
    abort("The metric \"auc\" is for a network that gives labels; this one is a regression.")
  }
  if (last_activation(object) == "softmax" && shape[length(shape)] == 1) {
    abort("A softmax over one unit is always 1. Use `activation = \"sigmoid\"`.")
  }
}

#' The core's account of a network
#' @param object A network whose shapes are known.
#' @param training A flag: whether the loss, metrics and optimiser are needed.
#' @param options A list that may hold `engine` and `device`.
#' @noRd
network_specification <- function(object, training = TRUE, options = list()) {
  object <- unclass(object)
  specification <- list(
    layers = object$layers,
    input_shape = object$input_shape,
    precision = object$precision %||% "single",
    scaling = object[["scaling"]]
  )
  specification <- c(specification, engine_fields(object$layers, options))
  if (!training || is.null(object$loss)) {
    return(specification)
  }
  if (object$loss$name == "torchscript") {
    load_torch()
  }
  scale <- object$response_scaling$scale[1] %||% 1
  c(
    specification,
    list(
      shrinkage = object$shrinkage,
      response_scaling = object$response_scaling,
      optimizer = object$optimizer %||% optimizer_rmsprop(),
      loss = loss_specification(object$loss, scale),
      metrics = lapply(object$metrics, metric_specification, object, scale)
    ),
    relative_weights = object$relative_weights
  )
}

#' The fields that put a specification on an engine. The native one needs none.
#' @param layers A list of layers.
#' @param options A list that may hold `engine` and `device`, from `check_engine()`.
#' @noRd
engine_fields <- function(layers, options) {
  scripted <- has_layer(layers, function(layer) layer_has(layer, "scripted"))
  if (scripted && identical(options$engine, "native")) {
    abort("The native engine cannot run a TorchScript module. Use `engine = \"torch\"`.")
  }
  if (scripted || identical(options$engine, "torch")) {
    load_torch()
    list(engine = "torch", device = options$device %||% "cpu")
  }
}
