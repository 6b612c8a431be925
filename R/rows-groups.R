#' Number the groups in their order of appearance. Without any, each row is one.
#' @param rows A list of rows.
#' @noRd
group_index <- function(rows) {
  if (is.null(rows$group)) seq_len(NROW(rows$x)) else match(rows$group, unique(rows$group))
}

#' The gate's predictors with a row for each group
#' @param rows A list of rows.
#' @noRd
gate_by_group <- function(rows) {
  if (is.null(rows$gate) || length(rows$group) == 0) {
    return(rows$gate)
  }
  index <- group_index(rows)
  first <- rows$gate[!duplicated(index), , drop = FALSE]
  # poly() gives equal inputs values that differ by rounding.
  room <- 1e-9 *
    rep(apply(rows$gate, 2, function(column) diff(range(column))), each = length(index))
  varying <- which(abs(rows$gate - first[index, , drop = FALSE]) > room, arr.ind = TRUE)
  if (nrow(varying) > 0) {
    column <- colnames(rows$gate)[varying[1, 2]] %||% paste("column", varying[1, 2])
    abort(
      "The gate's variable `",
      column,
      "` varies within group ",
      as.character(rows$group[varying[1, 1]]),
      ". All rows of a group have one class, so the gate can use only what is constant in each."
    )
  }
  first
}

#' @param rows A list of rows.
#' @noRd
row_weights <- function(rows) as.vector(rows$weights) %||% rep(1, NROW(rows$x))

#' A weight of two is the row twice: two groups if there are none, else twice within its group
#' @param rows A list of rows.
#' @return A list: the weights of the `rows` within their groups, and of the `groups`.
#' @noRd
frequencies <- function(rows) {
  weights <- row_weights(rows)
  if (is.null(rows$group)) {
    return(list(
      rows = if (is.null(rows$weights)) weights else rep(1, length(weights)),
      groups = weights
    ))
  }
  list(rows = weights, groups = as.double(sum_by_group(weights, group_index(rows)) > 0))
}

#' @param values A numeric vector or matrix, with a row for each row.
#' @param index An integer vector from `group_index()`.
#' @noRd
sum_by_group <- function(values, index) {
  if (length(index) == 0 || index[length(index)] == length(index)) {
    return(values)
  }
  sums <- unname(rowsum(values, index, reorder = FALSE))
  if (is.matrix(values)) sums else sums[, 1]
}
