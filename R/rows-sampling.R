#' Rows whose `sampling` weights have become the weights that the core takes
#'
#' A group's mean weight is its own, and its rows keep their ratios to that. The units' weights are
#' scaled to add up to Kish's effective sample size, so that likelihood ratios, penalties and BIC
#' see about as much evidence as there is, whatever the scale that the user gave.
#' @param rows A list of rows.
#' @noRd
with_sampling_weights <- function(rows) {
  weights <- as.vector(rows[["sampling"]])
  if (is.null(weights)) {
    return(rows)
  }
  check_weights(weights, NROW(rows$x), "sampling_weights")
  if (!is.null(rows$weights %||% rows$copies)) {
    abort("`sampling_weights` cannot go with `weights` or `group_weights`. Give only one of them.")
  }
  if (length(weights) > 0 && max(weights) == 0) {
    abort("All `sampling_weights` are zero.")
  }
  rows$sampling <- NULL
  index <- unit_index(rows)
  weights <- weights / max(weights, 0)
  means <- sum_by_group(weights, index) / pmax(sum_by_group(0 + (weights > 0), index), 1)
  # Rounded, so that another scale gives the very same numbers.
  own <- signif(means * sum(means) / sum(means^2), 10)[index]
  ratios <- signif(weights / pmax(means, 1e-300)[index], 10)
  if (is.null(rows$group)) {
    rows$weights <- own
  } else {
    rows$copies <- own
    rows$weights <- if (any(ratios != 1)) ratios
  }
  rows
}

#' Whether a mixture was given `sampling_weights`
#' @param reader A list: the mixture's.
#' @noRd
is_sampled <- function(reader) !is.null(reader[["sampling_weights"]])
