# A factor with very many levels can take one column of codes, in place of a column for each level.
# Codes start at 1, and 0 is no level. They come last in the model matrix, and are not standardised.

most_expanded_levels <- 100

#' The factors that are worth indexing: those with many levels that are in no interaction
#' @param blueprint A list with `terms` and `levels`.
#' @return An integer vector of their numbers of levels, named by variable. Or `NULL`.
#' @noRd
indexed_factors <- function(blueprint) {
  uses <- attr(blueprint$terms, "factors")
  interacting <- rowSums(uses[, attr(blueprint$terms, "order") > 1, drop = FALSE]) > 0
  counts <- lengths(blueprint$levels)
  alone <- names(blueprint$kinds)[!interacting]
  counts <- counts[counts > most_expanded_levels & names(counts) %in% alone]
  if (length(counts) > 0) counts
}

#' The codes of an indexed factor. A new level has none, and so is an average one.
#' @param column A factor or a character vector.
#' @param labels A factor: the levels in training.
#' @param name A string: the variable's name.
#' @noRd
index_codes <- function(column, labels, name) {
  codes <- as.double(match(as.character(column), levels(labels), 0L))
  new <- unique(as.character(column[codes == 0 & !is.na(column)]))
  if (length(new) > 0) {
    warn(
      "Column `",
      name,
      "` had no training rows with ",
      listed(new, "\""),
      ". The prediction there is that of an average level.",
      kind = "column"
    )
  }
  replace(codes, is.na(column), NA)
}

#' Where the codes lie among the columns that `model.matrix()` gives
#' @param blueprint A list from `new_blueprint()`.
#' @param names A character vector: those columns' names.
#' @noRd
code_positions <- function(blueprint, names) {
  uses <- attr(blueprint$terms, "factors")
  variables <- match(names(blueprint$indexed), names(blueprint$kinds))
  if (length(variables) > 0) match(rownames(uses)[variables], names)
}

#' A scaling that leaves a blueprint's codes as they are
#' @param scaling A list with `center` and `scale`.
#' @param blueprint A list from `new_blueprint()`.
#' @noRd
without_code_scaling <- function(scaling, blueprint) {
  codes <- length(scaling$scale) + 1 - seq_along(blueprint$indexed)
  scaling$center[codes] <- 0
  scaling$scale[codes] <- 1
  scaling
}
