# Equal rows, whether they are repeated or have a weight, can mean two things. A resample makes
# `copies`: a network that has seen one has seen them all, so they must be held out together. A
# discrete design has `ties` by nature: each is an observation of its own, and holding them out
# together would hide a whole cell of the design. Whole groups can be equal in the same two ways.

# Fewer distinct values than this are a small design, even if each has one response.
fewest_distinct <- 20

#' The one rule for whether equal rows are copies
#'
#' They are if the rows can be told apart, so that a network could learn each one's response, and if
#' many different rows are repeated: a bootstrap sample repeats 42% of its distinct rows.
#' @param keys A list of vectors, which are equal where rows are: in their `predictors`, their
#'   `response` and the `whole` row.
#' @param measured A flag: whether the response is a measurement. Rounded predictors then suffice,
#'   if few rows share their values or the responses tell those apart.
#' @param repeated A logical vector: the rows that occur more than once. `TRUE` supposes all do.
#' @param density A flag: whether the response's density is learnt. That needs the frequencies in
#'   each cell of a small design, and can collapse on one repeated row that has a cell to itself.
#' @noRd
are_copies <- function(keys, measured = FALSE, repeated = TRUE, density = TRUE) {
  distinct <- vapply(keys, function(key) length(unique(key)), 0)
  shares <- distinct / distinct[["whole"]]
  rounded <- measured && (shares[["predictors"]] >= 0.5 || shares[["response"]] >= 0.9)
  cells <- keys$predictors[!duplicated(keys$whole)]
  alone <- density && any(repeated & !keys$predictors %in% cells[duplicated(cells)])
  distinct[[if (density) "predictors" else "whole"]] >= fewest_distinct &&
    (shares[["predictors"]] >= 0.9 || rounded) &&
    (alone || length(unique(keys$whole[repeated])) >= distinct[["whole"]] / 10)
}

#' Which of a plain network's rows are copies of one another
#' @param x,y Checked arrays, or columns: the predictors and the response.
#' @param rows An integer vector: the rows in question.
#' @return An integer vector like `rows`, in which copies share a number. `NULL` if there are none.
#' @noRd
resampled_copies <- function(x, y, rows) {
  predictors <- predictor_keys(x)[rows]
  if (!anyDuplicated(predictors)) {
    return(NULL)
  }
  keys <- lapply(list(predictors = predictors, response = native(cpp_row_keys(y))[rows]), value_ids)
  keys$whole <- joint_ids(keys)
  measured <- max(keys$response) >= fewest_distinct
  if (are_copies(keys, measured, duplicated(keys$whole), density = FALSE)) keys$whole
}
