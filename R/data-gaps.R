# Under `na.action = na.pass`, a missing predictor is replaced by a typical value. A variable that
# had gaps in training also gets a column that marks them, so a model can learn what a gap means.

#' Whether an `na.action` keeps the rows that have missing predictors
#' @param na_action A function, its name, or `NULL`.
#' @noRd
keeps_gaps <- function(na_action) {
  identical(na_action, "na.pass") || identical(na_action, stats::na.pass)
}

#' Have a blueprint fill in missing values
#' @param blueprint A list from `new_blueprint()`.
#' @param frame A model frame: the rows to learn from.
#' @return The blueprint with `fills`, a list of each variable's replacement, and `marked`, the
#'   names of the variables that have gaps.
#' @noRd
learn_fills <- function(blueprint, frame) {
  variables <- setdiff(names(frame), names(frame)[attr(blueprint$terms, "offset")])
  fills <- lapply(stats::setNames(nm = variables), function(name) {
    if (!any(stats::complete.cases(frame[[name]]))) {
      abort("Column `", name, "` has only missing values. Leave it out, or fill it in.")
    }
    if (name %in% names(blueprint$indexed)) {
      return(0)
    }
    typical_value(conformed_column(blueprint, frame[[name]], name))
  })
  blueprint$fills <- fills
  blueprint$marked <- variables[vapply(frame[variables], anyNA, NA)]
  blueprint
}

#' The commonest label, or the median of each column of numbers
#' @param column A vector or matrix.
#' @noRd
typical_value <- function(column) {
  if (is.factor(column)) {
    return(levels(column)[which.max(tabulate(column))])
  }
  if (is.logical(column)) {
    return(colMeans(as.matrix(column), na.rm = TRUE) > 0.5)
  }
  apply(matrix(as.double(column), NROW(column)), 2, stats::median, na.rm = TRUE)
}

#' A variable with its gaps filled in
#' @param column A vector or matrix.
#' @param fill A vector from `typical_value()`, or `NULL` to leave the gaps.
#' @noRd
filled_column <- function(column, fill) {
  if (is.null(fill) || !anyNA(column)) {
    return(column)
  }
  gaps <- which(is.na(column))
  if (is.factor(column)) {
    return(replace(column, gaps, fill))
  }
  `oldClass<-`(replace(unclass(column), gaps, fill[ceiling(gaps / NROW(column))]), oldClass(column))
}

#' The columns that mark a model frame's gaps
#' @inheritParams learn_fills
#' @noRd
gap_marks <- function(blueprint, frame) {
  marks <- lapply(blueprint$marked, function(name) as.double(!stats::complete.cases(frame[[name]])))
  do.call(cbind, stats::setNames(marks, sprintf("is.na(%s)", blueprint$marked)))
}
