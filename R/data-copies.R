#' Which rows are copies of one another, as a resample leaves them
#'
#' Equal rows are also natural in a discrete design, where each is an observation of its own. They
#' count as copies only if many different rows have them, and if equal predictors nearly always come
#' with an equal response, or the other way round.
#' @param x,y Checked arrays, or columns: the predictors and the response.
#' @param rows An integer vector: the rows in question.
#' @return An integer vector like `rows`, in which copies share a number. `NULL` if there are none.
#' @noRd
resampled_copies <- function(x, y, rows) {
  # A bootstrap sample repeats 42% of its distinct rows. Fewer than 20 are a small design.
  least_repeated <- 0.1
  fewest_distinct <- 20
  nearly_all <- 0.9
  first_equal <- function(keys) match(keys, keys)
  distinct <- function(ids) sum(ids == seq_along(ids))
  by_x <- predictor_keys(x)[rows]
  if (!anyDuplicated(by_x)) {
    return(NULL)
  }
  by_x <- first_equal(by_x)
  by_y <- first_equal(native(cpp_row_keys(y))[rows])
  ids <- first_equal(native(cpp_row_keys(cbind(by_x, by_y))))
  by_both <- distinct(ids)
  by_one <- max(distinct(by_x), distinct(by_y))
  resampled <- by_both >= fewest_distinct &&
    sum(tabulate(ids) > 1) >= least_repeated * by_both &&
    by_one >= nearly_all * by_both &&
    length(rows) - by_both >= nearly_all * (length(rows) - by_one)
  if (resampled) ids
}
