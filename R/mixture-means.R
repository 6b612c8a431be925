# The units' means of some predictors, as shared effects (Mundlak, 1978). With them, a predictor's
# own effect is the one within units, even where it is correlated with their levels.
#
# A reader's `unit_means` is a list: the `columns` of the design; the `names` of the variables that
# hold their means; and the `center` that a row without a unit gets.

#' Each row's unit's means of some columns
#' @param x A matrix. Its missing values are passed over.
#' @param group A vector: each row's group.
#' @param weights A numeric vector, one a row.
#' @noRd
unit_means <- function(x, group, weights = 1) {
  index <- match(group, unique(group))
  # A unit that has no weight still needs a number.
  known <- (!is.na(x)) * (weights + 1e-200)
  sums <- sum_by_group(replace(x, is.na(x), 0) * known, index) / sum_by_group(known, index)
  take_rows(sums, index)
}

#' New data with the variables that hold a mixture's unit means, unless they have them already
#'
#' Rows that were trained on keep their unit's. Any other unit's are those of its rows in `data`.
#' @param object A mixture.
#' @param data A data frame.
#' @param group A vector: each row's group. By default it is read from `data`, if it is there.
#' @noRd
with_unit_means <- function(object, data, group = NULL) {
  reader <- object$reader
  means <- reader[["unit_means"]]
  if (all(means$names %in% names(data))) {
    return(data)
  }
  values <- matrix(rep(means$center, each = nrow(data)), nrow(data), length(means$names))
  data[means$names] <- as.data.frame(values)
  group <- group %||% groups_if_present(reader, data)
  if (length(group) != nrow(data) || nrow(data) == 0) {
    return(data)
  }
  parts <- gap_parts$expert
  # The rows are read again, and any warning is given then.
  rows <- suppressWarnings(lapply(reader$blueprints[parts], apply_blueprint, data, "newdata"))
  x <- joined_design(with_filled_gaps(rows, reader$gaps, group), parts)
  values <- unit_means(x[, means$columns, drop = FALSE], group)
  if (!is.null(object[["rows"]])) {
    own <- joined_design(object$rows, parts)
    units <- unique(object$rows$group)
    key <- function(x, group) {
      x <- round(t(t(x) / pmax(apply(abs(own), 2, max), 1e-300)), 7)
      native(cpp_row_keys(cbind(x[, !colnames(x) %in% means$names], match_ids(group, units))))
    }
    seen <- match(key(x, group), key(own, object$rows$group))
    index <- match(group, unique(group))
    trained <- (sum_by_group(0 + (is.na(seen) & stats::complete.cases(x)), index) == 0)[index]
    values[trained, ] <- own[seen[trained], means$names]
  }
  data[means$names] <- as.data.frame(values)
  data
}

#' Each row's group, or `NULL` if the data do not say
#' @param reader A list: a mixture's.
#' @inheritParams with_unit_means
#' @noRd
groups_if_present <- function(reader, data) {
  known <- all(all.vars(reader[["group"]]) %in% c(names(data), names(reader$constants)))
  if (reader$grouped && known) evaluate_column(reader$group, data, reader$constants)
}

#' Rows to be forecast, in which a unit that has a past has the means of that past
#' @inheritParams predict_rows
#' @noRd
with_past_means <- function(object, rows, past) {
  names <- object$reader[["unit_means"]]$names
  if (length(names) > 0 && !is.null(past)) {
    first <- match_ids(rows$group, past$group)
    known <- !is.na(first)
    rows$shared[known, names] <- past$shared[first[known], names]
  }
  rows
}
