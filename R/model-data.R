#' What every job of a mixture reads
#' @param model A list.
#' @param rows A list of rows.
#' @noRd
mixture_job_data <- function(model, rows) {
  linear <- linear_experts(model)
  gate_is_linear <- isTRUE(model$gate_net$template$linear)
  forms <- function(inputs, linear, network) {
    if (!is.null(inputs)) c(inputs, linear = linear, network = network)
  }
  settings <- list(
    family = model$family,
    labels = ncol(rows$y),
    spread_output = model$spread_output,
    y = standard_outcome(model, rows$y),
    row_weights = frequencies(rows)$rows,
    offset = if (!is.null(rows$offset)) rows$offset / model$link_scaling$scale,
    experts = forms(model$inputs$x, any(linear) || affords_linear(model), !all(linear)),
    gate = forms(model$inputs$gate, gate_is_linear || affords_linear(model), !gate_is_linear),
    shared = forms(model$inputs$shared, TRUE, FALSE)
  )
  # A row without weight must not shape the design, however wild its values.
  for (part in if (any(rows$weights == 0)) intersect(c("x", "shared"), names(rows))) {
    idle <- as.vector(rows$weights) == 0
    rows[[part]] <- without_columns(rows[[part]])
    if (is.matrix(rows[[part]])) {
      rows[[part]][idle, ] <- rep(rows[[part]][which(!idle)[1], ], each = sum(idle))
    }
  }
  # Under fixed effects only changes within a group count. A column without any is then aliased.
  if (model$within$structure$fixed_effects) {
    for (part in intersect(c(if (all(linear)) "x", "shared"), names(rows))) {
      rows[[part]] <- within_groups(read_rows(rows[[part]]), rows)
    }
  }
  list(
    settings = c(settings, panel_design(model, rows)),
    x = rows$x,
    gate = gate_by_group(rows),
    shared = rows$shared
  )
}

#' The response on the core's scale
#'
#' For networks it is rounded to their precision. A change of units then gives the very same
#' numbers, and so the same search, not merely one as good.
#' @param model A list.
#' @param y A matrix from the family's `encode`.
#' @noRd
standard_outcome <- function(model, y) {
  y <- (y - model$link_scaling$center) / model$link_scaling$scale
  if (is_exact(model) || !family_of(model)$standardized) y else round(y * 2^24) / 2^24
}

#' @param model A list from `specify_mixture()`.
#' @param rows A list of rows.
#' @noRd
check_mixture_size <- function(model, rows) {
  check_memory(
    mixture_bytes(model, rows),
    paste(
      "A mixture of",
      counted(length(model$experts), "class", "classes"),
      "on",
      counted(NROW(rows$x), "row"),
      "and",
      counted(prod(model$experts[[1]]$shape), "column")
    )
  )
}

# About what one job on all rows takes.
mixture_bytes <- function(model, rows) {
  part <- model$experts[[1]]
  count <- as.double(NROW(rows$x))
  columns <- prod(part$shape)
  design <- if (any(linear_experts(model))) count * columns + 3 * (columns * part$outputs)^2 else 0
  8 * (design + count * length(model$experts) * (8 + part$outputs))
}
