loss_names <- c(
  mse = "mean_squared_error",
  mae = "mean_absolute_error",
  huber_loss = "huber",
  poisson = "poisson",
  bce = "binary_crossentropy",
  cce = "categorical_crossentropy",
  scce = "sparse_categorical_crossentropy"
)

accuracy_names <- c(
  "accuracy",
  "acc",
  "binary_accuracy",
  "categorical_accuracy",
  "sparse_categorical_accuracy"
)

#' Losses that have a setting
#'
#' Every loss can be named by a string in [compile()]; these functions are for its setting. A
#' cross-entropy after a `"sigmoid"` or `"softmax"` activation is always worked out from the logits,
#' so it does not overflow.
#'
#' @param from_logits A flag: whether the network's output is logits, not probabilities.
#' @param delta A positive number: the size of error at which the loss turns from squared to linear.
#' @inheritParams net_sequential
#' @return A loss, for [compile()].
#' @examples
#' net_sequential(4) |>
#'   layer_dense(3) |>
#'   compile("adam", loss_sparse_categorical_crossentropy(from_logits = TRUE))
#' @export
loss_binary_crossentropy <- function(from_logits = FALSE, ...) {
  new_loss("binary_crossentropy", list(from_logits = check_flag(from_logits)), ...)
}

#' @rdname loss_binary_crossentropy
#' @export
loss_categorical_crossentropy <- function(from_logits = FALSE, ...) {
  new_loss("categorical_crossentropy", list(from_logits = check_flag(from_logits)), ...)
}

#' @rdname loss_binary_crossentropy
#' @export
loss_sparse_categorical_crossentropy <- function(
  from_logits = FALSE,
  ...
) {
  new_loss("sparse_categorical_crossentropy", list(from_logits = check_flag(from_logits)), ...)
}

#' @rdname loss_binary_crossentropy
#' @export
loss_huber <- function(delta = 1, ...) {
  new_loss("huber", list(delta = check_number(delta, 0, open = "lowest")), ...)
}

#' @param .name A string.
#' @param .settings A named list.
#' @param ... The constructor's dots, which are refused.
#' @noRd
new_loss <- function(.name, .settings = list(), ...) {
  refuse_dots(paste0("loss_", .name), ...)
  structure(c(list(name = .name), .settings), class = "nnmix_loss")
}

#' @param loss A loss or its name, a function of `y_true` and `y_pred`, or a family.
#' @noRd
as_loss <- function(loss) {
  if (inherits(loss, "nnmix_loss")) {
    return(loss)
  }
  if (is.function(loss) && !identical(names(formals(loss)), "link")) {
    return(traced_loss(loss))
  }
  named <- is_string(loss) && loss %in% setdiff(names(family_registry()), loss_names)
  if (named || inherits(loss, c("nnmix_family", "family", "function"))) {
    return(family_loss(stored_family(loss)))
  }
  if (is_string(loss) && tolower(loss) %in% names(loss_names)) {
    loss <- loss_names[[tolower(loss)]]
  }
  name <- check_choice(loss, loss_names)
  if (name == "huber") {
    return(loss_huber())
  }
  new_loss(name, if (endsWith(name, "crossentropy")) list(from_logits = FALSE))
}

#' The last activation that goes with a loss
#' @param loss A loss.
#' @noRd
loss_activation <- function(loss) {
  switch(
    loss$name,
    binary_crossentropy = "sigmoid",
    categorical_crossentropy = ,
    sparse_categorical_crossentropy = "softmax",
    poisson = "exponential",
    "linear"
  )
}

#' @param metrics A character vector, a list of strings, or `NULL`.
#' @noRd
check_metrics <- function(metrics) {
  known <- c(
    accuracy_names,
    "auc",
    "AUC",
    "mse",
    "mae",
    "rmse",
    "root_mean_squared_error",
    loss_names
  )
  unique(vapply(unname(as.list(metrics)), check_choice, "", known, "metrics"))
}

#' The core's account of a loss or metric
#'
#' A standardised response is scored in its own units; `unit` takes the figure back to the user's.
#' @param loss A loss.
#' @param scale A number: what the response was divided by.
#' @noRd
loss_specification <- function(loss, scale) {
  if (is_family_loss(loss)) {
    return(family_loss_specification(loss))
  }
  loss <- unclass(loss)
  loss$unit <- if (loss$name == "mean_absolute_error" || identical(loss$degree, 1)) {
    scale
  } else {
    scale^2
  }
  if (loss$name == "huber") {
    loss$delta <- loss$delta / scale
  }
  loss
}

#' @param label A string: a metric as the user named it.
#' @param object A network with a loss and a known output shape.
#' @param scale A number: what the response was divided by.
#' @noRd
metric_specification <- function(label, object, scale) {
  name <- label
  if (label %in% c("accuracy", "acc")) {
    binary <- prod(object$output_shape) == 1 ||
      object$loss$name == "binary_crossentropy" &&
        last_activation(object) != "softmax"
    name <- if (binary) "binary_accuracy" else "categorical_accuracy"
  }
  if (label == "AUC") {
    name <- "auc"
  }
  if (label == "rmse") {
    name <- "root_mean_squared_error"
  }
  metric <- if (name %in% c(names(loss_names), loss_names)) as_loss(name) else list(name = name)
  metric$from_logits <- gives_logits(object) && name != "poisson"
  c(loss_specification(metric, if (label %in% accuracy_names) 1 else scale), label = label)
}

gives_logits <- function(object) {
  isTRUE(object$loss$from_logits) && last_activation(object) != loss_activation(object$loss)
}
