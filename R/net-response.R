#' Note in a network the labels that its outputs stand for
#' @param object A network with a loss and a known output shape.
#' @param y The response.
#' @param name A string: what to call it.
#' @noRd
bind_labels <- function(object, y, name) {
  if (is_family_loss(object$loss)) {
    object$loss <- bind_loss(object$loss, y, name)
    check_family_outputs(object)
    return(object)
  }
  labels <- labels_of(y)
  if (is.null(labels) || !is.null(object$labels)) {
    return(object)
  }
  if (!learns_labels(object)) {
    if (is.logical(labels)) {
      return(object)
    }
    abort(
      "`",
      name,
      "` holds labels, but the loss \"",
      object$loss$name,
      "\" is for numbers. Use a ",
      "cross-entropy, or convert it."
    )
  }
  units <- prod(object$output_shape)
  if (length(labels) != max(units, 2) && is.factor(y)) {
    labels <- labels_of(droplevels(y))
  }
  if (length(labels) != max(units, 2)) {
    abort(
      "`",
      name,
      "` has ",
      counted(length(labels_of(y)), "label"),
      ", but the network has ",
      counted(units, "output unit"),
      ". Give it a unit for each label."
    )
  }
  object$labels <- labels
  object
}

#' Whether a network's outputs stand for labels. With a loss written in R, its last layer says so.
#' @inheritParams bind_labels
#' @noRd
learns_labels <- function(object) {
  traced <- !is.null(object$loss$steps)
  (if (traced) last_activation(object) else loss_activation(object$loss)) %in%
    c("sigmoid", "softmax")
}

#' Check a response against a network, and turn labels into numbers
#' @inheritParams bind_labels
#' @param rows A number: how many there must be.
#' @noRd
encode_response <- function(object, y, rows, name = "y") {
  if (is.null(y)) {
    abort("`", name, "` is missing: give the response.")
  }
  if (is.data.frame(y) && ncol(y) == 1) {
    y <- y[[1]]
  }
  if (is_family_loss(object$loss)) {
    y <- encode_for_family(object$loss, y, name)
  } else if (is_censored(with_limits(y, name))) {
    abort("`", name, "` holds censored times, so the `loss` must be a family, such as \"weibull\".")
  }
  refuse_labelled_columns(y, name)
  labelled <- !is.numeric(y) && !is.null(labels_of(y))
  if (labelled) {
    labels <- bind_labels(object, y, name)$labels
    if (!is.null(labels)) y <- label_codes(y, labels, name)
  }
  y <- check_array(y, name)
  if (NROW(y) != rows) {
    abort("`x` has ", counted(rows, "row"), ", but `", name, "` has ", NROW(y), ".")
  }
  loss <- object$loss$name
  units <- prod(object$output_shape)
  sparse <- loss == "sparse_categorical_crossentropy" || labelled && !is.null(labels) && units > 1
  if (!is.null(object$loss$steps)) {
    y <- if (sparse) {
      diag(units)[read_rows(y) + 1, , drop = FALSE]
    } else {
      response_for_each_output(object, y)
    }
    sparse <- FALSE
    check_traced_shapes(object, y, name)
  }
  # The user's own loss may take any response, but the metrics do not.
  if (loss %in% loss_names || length(object$metrics) > 0) {
    module <- object$layers[[length(object$layers)]][["file"]]
    check_response_shape(y, if (sparse) 1L else object$output_shape, loss, name, module)
  }
  range <- response_range(object, sparse)
  check_cells(y, name, range$wanted, range$lowest, range$highest, range$whole)
  y
}

#' The values that a network's loss can take as its response
#' @inheritParams bind_labels
#' @param sparse A flag: whether they are labels, numbered from 0.
#' @noRd
response_range <- function(object, sparse = object$loss$name == "sparse_categorical_crossentropy") {
  range <- function(wanted, lowest, highest = largest_single) {
    list(wanted = wanted, lowest = lowest, highest = highest, whole = sparse)
  }
  loss <- object$loss$name
  last <- prod(object$output_shape) - 1
  if (sparse) {
    range(paste0("whole labels from 0 to ", last, " (one for each output unit)"), 0, last)
  } else if (endsWith(loss, "crossentropy")) {
    range(paste0("labels or shares from 0 to 1 for \"", loss, "\""), 0, 1)
  } else if ("auc" %in% tolower(object$metrics)) {
    range("labels or shares from 0 to 1 for the metric \"auc\"", 0, 1)
  } else if (loss == "poisson") {
    range("counts that are not negative", 0)
  } else {
    range("values within single precision's range", -largest_single)
  }
}

#' @param y A numeric array.
#' @param shape An integer vector: what a row's shape should be.
#' @param loss,name Strings.
#' @param module A string: the TorchScript file that gives the output. Or `NULL`.
#' @noRd
check_response_shape <- function(y, shape, loss, name, module) {
  found <- row_shape(y)
  if (identical(found[found != 1], shape[shape != 1])) {
    return(invisible())
  }
  advice <- switch(
    loss,
    categorical_crossentropy = "Use `to_categorical()`, or \"sparse_categorical_crossentropy\".",
    sparse_categorical_crossentropy = "For one column a label, use \"categorical_crossentropy\".",
    paste0(
      "Match the last layer's `units`",
      if (!is.null(module)) paste0(" or the output of \"", module, "\""),
      " to the response's columns."
    )
  )
  abort(
    "Rows of `",
    name,
    "` must have shape ",
    shape_text(shape),
    " for this network and loss, not ",
    shape_text(found),
    ". ",
    advice
  )
}

#' Centre each column of a response, and scale them alike so that the loss keeps its balance
#' @param object A network with a loss.
#' @param y A numeric array.
#' @param weights A numeric vector, one a row.
#' @param center A flag: whether to centre, and not only scale.
#' @return A scaling, or `NULL` where the loss or the last activation fixes the units.
#' @noRd
response_scaling <- function(object, y, weights, center = TRUE) {
  if (!is_regression(object)) {
    return(NULL)
  }
  scaling <- column_scaling(response_for_each_output(object, y), weights, center)
  scaling$scale[] <- sqrt(mean(scaling$scale^2))
  scaling
}

#' Whether a network's output, loss and metrics all allow a change of the response's units
#' @param object A network with a loss.
#' @noRd
is_regression <- function(object) {
  errors <- c(
    "rmse",
    "root_mean_squared_error",
    "mse",
    "mae",
    loss_names[c("mse", "mae", "huber_loss")]
  )
  last_activation(object) == "linear" &&
    all(c(if (is.null(object$loss$degree)) object$loss$name, object$metrics) %in% errors)
}
