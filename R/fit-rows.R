# Which rows a network trains on, and how much each counts.

#' Split a job's rows into those to train on and those to validate on
#' @param rows An integer vector.
#' @param split A number: the share held out.
#' @param seed An integer, to hold out rows at random; `NULL` takes the last ones.
#' @param unit An integer vector from `row_copies()`.
#' @param what A string: what a message calls the rows that stay together.
#' @noRd
split_rows <- function(rows, split, seed, unit, what) {
  if (split == 0) {
    return(list(rows = rows))
  }
  count <- floor(length(rows) * (1 - split))
  distinct <- max(unit, 0)
  if (count == 0 || count == length(rows) || distinct == 1) {
    abort(
      "`validation_split = ",
      split,
      "` of ",
      counted(distinct, if (distinct < length(rows)) what else "row"),
      " leaves none to train on or none to validate on."
    )
  }
  turns <- if (is.null(seed)) seq_len(distinct) else draw_uniform(distinct, seed, "validation")
  fold <- deal_folds(turns, distinct)[unit]
  kept <- fold <= max(1, sum(cumsum(tabulate(fold)) <= count))
  list(rows = rows[kept], validation_rows = rows[!kept])
}

#' Which of a job's rows would flatter the held-out loss if they were parted: a unit's, or copies
#' @inheritParams bind_network
#' @param rows An integer vector: the job's rows, validation included.
#' @return An integer vector like `rows`, from `value_ids()`, in which such rows share a number.
#' @noRd
row_copies <- function(data, rows) {
  if (!is.null(data$group)) {
    return(value_ids(data$group[rows]))
  }
  # A response that is missing or too short gets its message later.
  found <- if (NROW(data$y) == NROW(data$x)) {
    resampled_copies(data$x, response_numbers(data$y), rows)
  }
  value_ids(found %||% rows)
}

#' What a message calls the rows that stay together
#' @inheritParams bind_network
#' @noRd
held_out_noun <- function(data) if (is.null(data$group)) "distinct row" else "unit"

#' The size of a typical row's weight, by which training divides them all
#'
#' It is the mean of those above zero, since a row with no weight is as good as absent. Files on
#' other hosts report theirs, as `data$unit`.
#' @inheritParams bind_network
#' @param by_label A numeric vector from `class_weights()`, or `NULL`.
#' @return A number, or `NULL` if the weights are taken as they are.
#' @noRd
weight_unit <- function(object, data, rows, by_label) {
  if (!isTRUE(object$relative_weights) || is.null(data$weights %||% by_label %||% data$unit)) {
    return(NULL)
  }
  weights <- if (is.null(data$unit)) training_weights(object, data, rows, by_label)
  unit <- data$unit %||% mean(weights[weights > 0])
  if (isTRUE(unit != 1)) unit
}

#' Whether weights make some of the rows count for more than others
#' @inheritParams weight_unit
#' @noRd
has_uneven_weights <- function(data, rows, by_label) {
  by_row <- if (!is.null(data$weights)) read_rows(data$weights, rows)
  any(by_row != by_row[1], na.rm = TRUE) || any(by_label != by_label[1])
}

#' Each row's sample weight times its label's weight, or a single 1 if there are neither
#' @inheritParams weight_unit
#' @noRd
training_weights <- function(object, data, rows, by_label) {
  weights <- if (is.null(data$weights)) 1 else read_rows(data$weights, rows)
  if (!is.null(by_label)) {
    y <- read_rows(encode_response(object, data$y, NROW(data$x), data$y_name), rows)
    weights <- weights * by_label[if (ncol(y) > 1) max.col(y, "first") else floor(y + 1.5)]
  }
  as.vector(weights)
}

#' Note in a network the factor levels that training on some rows leaves empty
#' @inheritParams bind_network
#' @param first A flag: whether the network has not been trained before.
#' @noRd
bind_levels <- function(object, data, rows, first) {
  if (is.null(data$frame) || !first && is.null(object$level_shares)) {
    return(object)
  }
  weights <- tabulate(rows, nrow(data$frame)) * as.vector(data$weights %||% 1)
  object$level_shares <- level_shares(object$blueprint, data$frame, weights, object$level_shares)
  object
}
