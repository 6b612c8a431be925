#' The mixture that a finished run makes
#'
#' @param model A list from `specify_mixture()`.
#' @param run A list: the core's result, with the `choices` that it was run with.
#' @param seed An integer.
#' @param averaged A flag: whether to average the folds' networks even where the user set the size.
#' @noRd
new_mixture <- function(model, run, seed, averaged = FALSE) {
  state <- run$state
  # The value is the same on either engine, so that it can be refitted anywhere.
  model$control[c("engine", "device")] <- NULL
  k <- length(model$experts)
  experts <- lapply(seq_len(k), function(j) {
    part_fit(model$experts[[j]], run$choices[[j]], state$experts[[j]], model$inputs$x, averaged)
  })
  mixture <- list(
    format_version = format_version,
    k = k,
    family = model$family,
    labels = model$labels,
    experts = experts,
    shares = state$shares,
    link_scaling = model$link_scaling,
    spread_output = model$spread_output,
    reader = model$reader,
    choices = run$choices,
    seed = seed,
    gate = if (!is.null(model[["gate"]])) {
      part_fit(model[["gate"]], run$choices[[k + 1]], state$gate, model$inputs$gate, averaged)
    },
    log_spread = if (has_spread(model$family)) state$log_spread + log(model$link_scaling$scale),
    shape = if (model$family == "student") state$shape,
    shared = NULL,
    model = model
  )
  if (!is.null(model$inputs$shared)) {
    scaling <- model$inputs$shared$scaling
    effects <- state$shared$coefficients * model$link_scaling$scale / scaling$scale
    mixture$shared <- stats::setNames(
      replace(effects, is.na(effects), NA),
      model$reader$blueprints$shared$names
    )
    mixture$link_scaling$center <- mixture$link_scaling$center -
      sum(effects * scaling$center, na.rm = TRUE)
  }
  structure(mixture, class = "nnmix_mixture")
}

#' Renumber a mixture's classes
#' @param mixture A mixture.
#' @param order An integer vector: new class `j` is old class `order[j]`.
#' @noRd
reorder_classes <- function(mixture, order) {
  if (all(order == seq_along(order))) {
    return(mixture)
  }
  for (name in c("experts", "shares", "log_spread", "shape")) {
    mixture[name] <- list(mixture[[name]][order])
  }
  mixture$choices[seq_along(order)] <- mixture$choices[order]
  if (!is.null(mixture$gate)) {
    mixture$gate <- reorder_outputs(mixture$gate, order)
  }
  mixture
}

#' @param fit A fit on the link scale, whose last layer is dense, perhaps with a skip beside it.
#' @param order An integer vector.
#' @noRd
reorder_outputs <- function(fit, order) {
  # Which of a module's weights make which output is not known, so a fixed layer reorders them.
  if (fit$layers[[length(fit$layers)]]$type == "torchscript") {
    count <- length(order)
    fit$layers <- layer_dense(unfitted(fit), count, name = "order", trainable = FALSE)$layers
    fit <- set_weights(fit, c(fit$weights, list(diag(count), numeric(count))))
  }
  weights <- fit$weights
  last <- length(weights)
  skip <- isTRUE(fit$layers[[1]]$project)
  arrays <- last - 0:(skip + (length(dim(weights[[last - skip]])) == 1))
  weights[arrays] <- lapply(weights[arrays], function(values) {
    if (is.matrix(values)) values[, order, drop = FALSE] else values[order]
  })
  # A linear gate's first class is its reference.
  if (!is.null(fit$aliased)) {
    weights <- list(weights[[1]] - weights[[1]][, 1], weights[[2]] - weights[[2]][1])
  }
  set_weights(fit, weights)
}

#' Largest first. Classes that hold the same percentage of the groups go by their mean response.
#' @param mixture A mixture.
#' @param parts A list from `class_parts()`.
#' @noRd
standard_order <- function(mixture, parts) {
  size <- round(100 * mixture$shares)
  if (!anyDuplicated(size)) {
    return(order(-size))
  }
  level <- vapply(
    parts,
    function(part) {
      means <- inverse_link(mixture$family, part$eta)
      colMeans(means)[ncol(means)]
    },
    0
  )
  order(-size, level)
}

#' @param object Any value.
#' @param name A string: the argument's name.
#' @noRd
check_mixture <- function(object, name = "object") {
  if (!inherits(object, "nnmix_mixture")) {
    abort("`", name, "` must be a mixture, from `fit_mixture()`, not ", described(object), ".")
  }
  check_format(object)
  check_mixture_intact(object)
}

#' @param fit A fit on the link scale.
#' @param x A checked array.
#' @noRd
link_outputs <- function(fit, x) native(cpp_session_predict(model_source(fit), x, TRUE))

#' Each class's distribution at each row
#' @param mixture A mixture.
#' @param rows A list of rows.
#' @param classes An integer vector.
#' @return A list with an entry a class: `eta` (a matrix), `log_spread` (one, or one a row) and
#'   `shape`.
#' @noRd
class_parts <- function(mixture, rows, classes = seq_len(mixture$k)) {
  shift <- mixture$link_scaling$center + as.vector(rows$offset %||% 0)
  for (j in which(!is.na(mixture$shared))) {
    shift <- shift + mixture$shared[[j]] * rows$shared[, j]
  }
  lapply(classes, function(j) {
    eta <- link_outputs(mixture$experts[[j]], rows$x)
    log_spread <- mixture$log_spread[j]
    if (mixture$spread_output) {
      log_spread <- log_spread + eta[, 2]
      eta <- eta[, 1, drop = FALSE]
    }
    list(
      eta = eta * mixture$link_scaling$scale + shift,
      log_spread = log_spread,
      shape = mixture$shape[j]
    )
  })
}

#' Rows by classes
#' @inheritParams class_parts
#' @param parts A list from `class_parts()`.
#' @noRd
log_shares <- function(mixture, rows) {
  if (is.null(mixture$gate)) {
    count <- NROW(rows$x)
    return(`dim<-`(rep.int(log(mixture$shares), rep.int(count, mixture$k)), c(count, mixture$k)))
  }
  log_softmax(link_outputs(mixture$gate, rows$gate))
}

log_densities <- function(mixture, rows, parts = class_parts(mixture, rows)) {
  native(cpp_bind_columns(lapply(
    parts,
    class_terms,
    mixture = mixture,
    rows = rows,
    scores = FALSE
  )))
}

#' `family_terms()` for one class
#' @inheritParams class_parts
#' @param part A list: one entry of `class_parts()`.
#' @param scores A flag.
#' @noRd
class_terms <- function(mixture, rows, part, scores = TRUE) {
  if (!mixture$spread_output) {
    part$log_spread <- utils::head(part$log_spread, 1)
  }
  family_terms(mixture$family, rows$y, c(part, scale = mixture$link_scaling$scale), scores)
}

#' The E-step, on any rows
#' @inheritParams class_parts
#' @param prior A matrix of log shares, rows by classes, or one row for all.
#' @param parts A list from `class_parts()`.
#' @return A list: each row's group `index`; and for each group its `weights`, `log_lik` and
#'   `posterior`. `total` is the weighted sum of `log_lik`.
#' @noRd
classify_groups <- function(
  mixture,
  rows,
  prior = if (is.null(mixture$gate)) t(log(mixture$shares)) else log_shares(mixture, rows),
  parts = class_parts(mixture, rows)
) {
  gate_by_group(rows)
  index <- group_index(rows)
  weights <- frequencies(rows)
  densities <- log_densities(mixture, rows, parts)
  if (!is.null(rows$group)) {
    densities <- densities * weights$rows
    densities[weights$rows == 0, ] <- 0
    densities <- sum_by_group(densities, index)
    prior <- if (nrow(prior) > 1) prior[!duplicated(index), , drop = FALSE] else prior
  }
  normalized <- cpp_normalize(densities, prior)
  log_lik <- normalized$total
  if (anyNA(log_lik)) {
    log_lik <- row_log_sum_exp(densities + rep(prior, each = length(densities) / length(prior)))
  }
  list(
    index = index,
    weights = weights$groups,
    log_lik = log_lik,
    posterior = normalized$shares,
    total = weighted_total(log_lik, weights$groups)
  )
}

#' The number of free parameters. For networks it is the number of weights.
#' @param mixture A mixture.
#' @noRd
count_parameters <- function(mixture) {
  count <- function(fit, reference, intercept) {
    if (is.null(fit$aliased)) {
      return(count_weights(fit))
    }
    (sum(!fit$aliased) + intercept) * (fit$output_shape - reference)
  }
  experts <- vapply(
    mixture$experts,
    function(fit) {
      spread <- has_spread(mixture$family) && !mixture$spread_output
      count(fit, mixture$family == "multinomial", mixture$model$inputs$x$intercept) + spread
    },
    0
  )
  gate <- if (is.null(mixture$gate)) mixture$k - 1 else count(mixture$gate, TRUE, TRUE)
  sum(experts) + gate + length(mixture$shape) + sum(!is.na(mixture$shared))
}

#' What has no weight adds nothing, even if it is not finite
#' @param values,weights Numeric vectors.
#' @noRd
weighted_total <- function(values, weights) {
  total <- sum(values * weights)
  if (is.na(total)) sum((values * weights)[weights > 0]) else total
}
