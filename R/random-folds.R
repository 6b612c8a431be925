#' The one dealer of folds
#'
#' Units go to the folds in turn, one stratum after another. So the folds' sizes differ by one unit
#' at most, both in all and within each stratum. With a fold for each unit, the first folds are a
#' hold-out of any size.
#' @param turns A numeric vector, one a unit, such as random draws: the lowest is dealt first.
#' @param folds A whole number: how many.
#' @param strata A vector like `turns`, or `NULL`.
#' @param used A logical vector: the units to deal.
#' @return An integer vector like `turns`: each unit's fold, or 0 if it was not dealt.
#' @noRd
deal_folds <- function(turns, folds, strata = NULL, used = rep(TRUE, length(turns))) {
  dealt <- if (is.null(strata)) order(turns) else order(strata, turns)
  dealt <- dealt[used[dealt]]
  replace(integer(length(turns)), dealt, (seq_along(dealt) - 1L) %% as.integer(folds) + 1L)
}
