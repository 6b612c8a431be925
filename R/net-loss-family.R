# A family as a plain network's loss. The network gives the family's parameters on their link
# scales, in the order of a joint family's: the means, the log spread, the constants and the log
# shape. Each is `center + scale * output`, and any beyond the last output stays at its centre.

#' @param loss A loss, or `NULL`.
#' @noRd
is_family_loss <- function(loss) identical(loss$name, "family")

#' @param family A list for `family_of()`.
#' @param center,scale Numeric vectors, or `NULL` until a response has been seen.
#' @noRd
family_loss <- function(family, center = NULL, scale = NULL) {
  loss <- list(name = "family", family = family, center = center, scale = scale)
  structure(loss, class = "nnmix_loss")
}

#' A family's loss, fitted to the first response that it meets. Any other loss is returned as it is.
#' @inheritParams is_family_loss
#' @param y The response, as the user gave it.
#' @param name A string: what to call it.
#' @noRd
bind_loss <- function(loss, y, name) {
  if (!is_family_loss(loss) || !is.null(loss$center)) {
    return(loss)
  }
  y <- family_response(y, name)
  family <- structure(loss$family, class = "nnmix_family")
  loss$family <- resolve_family(family, y, list(name = name, grouped = FALSE))
  y <- encode_for_family(loss, y, name)
  start <- member_start(joint_members(list(family_of(loss$family)))[[1]], y, rep(1, nrow(y)))
  loss$center <- signif(c(start$start, start$constants), 7)
  loss$scale <- signif(c(start$units, rep(1, length(start$constants))), 7)
  loss
}

#' @inheritParams bind_loss
#' @noRd
family_response <- function(y, name) {
  if (is.data.frame(y) && ncol(y) == 1) {
    y <- y[[1]]
  }
  if (is.atomic(y)) {
    return(with_limits(y, name))
  }
  values <- read_rows(check_array(y, name))
  if (is.null(labels_of(y))) values else labels_of(y)[values + 1]
}

# The response as the core's loss takes it.
encode_for_family <- function(loss, y, name) {
  family <- family_of(loss$family)
  y <- family_response(y, name)
  check_censoring_suits(family, y, name)
  y <- family$encode(family$prepare(list(y = y), name)$y, name)
  check_cells(y, name)
  cbind(y, rep(1, nrow(y)))
}

#' The names of a family's parameters, in the order of a network's outputs
#' @param family A list from `new_family()`.
#' @noRd
parameter_names <- function(family) {
  means <- (family$output_names %||% "")[family$free_outputs]
  c(
    ifelse(nzchar(means), means, "eta"),
    if (has_spread(family)) "log_spread",
    sprintf("constant%d", seq_along(family$common)),
    if (!is.null(family$shape)) "log_shape"
  )
}

#' Refuse a network whose outputs are not its family's parameters
#' @param object A network with a bound loss and a known output shape.
#' @noRd
check_family_outputs <- function(object) {
  family <- family_of(object$loss$family)
  names <- parameter_names(family)
  fewest <- length(family$free_outputs)
  units <- object$output_shape
  if (
    length(units) > 1 || !units %in% fewest:length(names) || last_activation(object) != "linear"
  ) {
    abort(
      "The ",
      family$name,
      " family has the parameters ",
      listed(names, ""),
      ", so the network must end in ",
      counted(length(names), "unit"),
      " with no activation",
      if (fewest < length(names)) paste0(", or in ", fewest, " to leave the rest where they start"),
      "."
    )
  }
  if (length(object$metrics) > 0) {
    abort("With a family as its loss a network's outputs are parameters, so it takes no `metrics`.")
  }
}

#' The core's account of a family's loss
#' @inheritParams is_family_loss
#' @noRd
family_loss_specification <- function(loss) {
  if (is.null(loss$center)) {
    abort(
      "A family takes its scale from the response, so call `fit()` first, if only for 0 epochs."
    )
  }
  core <- joint_core(list(family_of(loss$family)))
  list(name = loss$name, core = core, center = loss$center, scale = loss$scale, unit = 1)
}

#' What a network with a family as its loss predicts
#' @inheritParams is_family_loss
#' @param output A matrix: the network's.
#' @param type A string: see `predict.nnmix_network()`.
#' @noRd
predict_family <- function(loss, output, type) {
  family <- family_of(loss$family)
  values <- matrix(rep(loss$center, each = nrow(output)), ncol = length(loss$center))
  given <- seq_len(ncol(output))
  values[, given] <- values[, given] + output * rep(loss$scale[given], each = nrow(output))
  if (check_choice(type, c("response", "class", "prob", "parameters")) == "parameters") {
    return(`colnames<-`(values, parameter_names(family)))
  }
  means <- seq_along(family$free_outputs)
  joint <- list(
    eta = values[, means, drop = FALSE],
    variance = list(constants = values[, -means, drop = FALSE])
  )
  mean <- family_mean(family, joint_members(list(family))[[1]]$part(joint))
  if (type == "response") {
    return(`colnames<-`(mean, family$columns))
  }
  if (is.null(family$likeliest)) {
    abort("`type = \"", type, "\"` is for labels, and the ", family$name, " family has none.")
  }
  if (type == "prob") {
    return(if (ncol(mean) > 1) `colnames<-`(mean, family$columns) else cbind(1 - mean, mean))
  }
  family$likeliest(mean_shaped(family, mean))
}

#' The response on the scale of the family's mean, less that mean
#' @inheritParams bind_loss
#' @param fitted A vector or matrix of means.
#' @noRd
family_residuals <- function(loss, y, fitted) {
  family <- family_of(loss$family)
  y <- encode_for_family(loss, y, "y")
  as.double(family$observed(y[, seq_len(family$width), drop = FALSE])) - fitted
}

#' A loss in words, or `NULL`
#' @inheritParams is_family_loss
#' @noRd
loss_text <- function(loss) {
  if (is_family_loss(loss)) paste(family_of(loss$family)$name, "family") else loss$name
}
