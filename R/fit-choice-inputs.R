# How a deep candidate reads a table. Each column goes through a soft clip around its median, which
# tames skew and outliers, and through soft steps between its quantiles, which training can move and
# sharpen into thresholds. Both are bounded, so only a linear branch acts far outside the data.

# Weights times this are a step's height, sharpness and shift: see core/network/layers/soft_steps.h.
step_pace <- 4

#' Some thousands of rows, evenly spread, with their predictors standardised
#' @param x,y Matrices or columns: the predictors and the response of all rows. `y` may be `NULL`.
#' @param rows An integer vector: the rows to learn from.
#' @param scaling A list with `center` and `scale`.
#' @param codes An integer: how many of the last columns hold codes, and are left out.
#' @return A list of `x` and `y`.
#' @noRd
survey_sample <- function(x, y, rows, scaling, codes = 0) {
  rows <- evenly_spaced(rows, min(length(rows), 4000))
  kept <- seq_len(ncol(x) - codes)
  x <- unname(read_rows(x, rows))[, kept, drop = FALSE]
  list(
    x = t((t(x) - scaling$center[kept]) / scaling$scale[kept]),
    y = if (!is.null(y)) read_rows(y, rows)
  )
}

#' @param values A vector.
#' @param count An integer: how many of them to take.
#' @noRd
evenly_spaced <- function(values, count) values[round(seq(1, length(values), length.out = count))]

#' What a sample of the rows shows of the columns
#' @param sample A list from `survey_sample()`.
#' @return A list: `percentiles`, a matrix with a row for each from 0 to 100; and, if the sample has
#'   a response, `trendless`: the columns whose linear trend is not to be followed.
#' @noRd
survey_columns <- function(sample) {
  x <- sample$x
  percentiles <- apply(x, 2, function(column) evenly_spaced(sort.int(column), 101))
  graded <- which(is_graded(percentiles))
  # With too few rows, or too many columns, the data cannot tell.
  trendless <- if (!is.null(sample$y) && ncol(x) <= min(nrow(x) / 2, 500)) {
    union(
      graded[entangled_columns(x[, graded, drop = FALSE])],
      levelling_columns(x, sample$y, percentiles)
    )
  }
  list(percentiles = percentiles, trendless = trendless)
}

#' Which columns have more than two values
#' @param percentiles A matrix from `survey_columns()`.
#' @noRd
is_graded <- function(percentiles) apply(percentiles, 2, function(one) length(unique(one)) > 2)

#' The columns that the others nearly determine
#'
#' The data never show one of them moving alone, so its own slope is no trend to follow outwards:
#' one mistyped value would throw a prediction far off.
#' @param x A matrix, none of whose columns is constant.
#' @noRd
entangled_columns <- function(x) {
  if (ncol(x) < 2) {
    return(integer())
  }
  inflation <- diag(solve(stats::cor(x) + diag(1e-6, ncol(x))))
  which(inflation * (1 - ncol(x) / nrow(x)) > choice_policy$most_inflation)
}

#' The columns with far outliers whose effect levels off
#'
#' In a regression on both, such a column's clipped form matters more than the column itself.
#' @param x,y Matrices: standardised predictors, and the response.
#' @param percentiles A matrix from `survey_columns()`.
#' @noRd
levelling_columns <- function(x, y, percentiles) {
  reach <- choice_policy$outlier_reach * (percentiles[76, ] - percentiles[26, ])
  low <- percentiles[26, ] - reach
  high <- percentiles[76, ] + reach
  tailed <- which(reach > 0 & (percentiles[1, ] < low | percentiles[101, ] > high))
  if (length(tailed) == 0) {
    return(integer())
  }
  design <- cbind(x, t(pmin(pmax(t(x[, tailed, drop = FALSE]), low[tailed]), high[tailed])), 1)
  inverse <- solve(crossprod(design) / nrow(x) + diag(1e-6, ncol(design)))
  gains <- rowSums((inverse %*% crossprod(design, scale(y, scale = FALSE)))^2) / diag(inverse)
  tailed[gains[ncol(x) + seq_along(tailed)] > gains[tailed]]
}

#' The soft clip and the soft steps of one column
#' @param percentiles A numeric vector: a column of `survey_columns()`.
#' @param steps An integer: the most steps to make.
#' @return A matrix with a row for each, of its `knot`, `slope` and starting `height`.
#' @noRd
column_steps <- function(percentiles, steps) {
  if (length(unique(percentiles)) <= 2) {
    # A rare label, standardised, would be far larger than any other input.
    gap <- max(percentiles[101] - percentiles[1], 2)
    return(cbind(knot = 0, slope = 1 / (2 * gap), height = 3))
  }
  spread <- (percentiles[76] - percentiles[26]) / 1.35
  spread <- if (spread > 0) max(spread, 0.01) else 1
  edges <- unique(percentiles[round(seq(2, 100, length.out = steps + 1))])
  gaps <- diff(edges)
  cbind(
    knot = c(percentiles[51], edges[-1] - gaps / 2),
    slope = c(1 / (3 * spread), 2 / pmax(gaps, 1e-3)),
    height = c(3, rep(0.25, length(gaps)))
  )
}

#' The first layer of a deep candidate
#' @param percentiles A matrix from `survey_columns()`.
#' @param steps An integer: the most steps for a column.
#' @param codes An integer: how many columns of codes follow the others.
#' @return A list: the `layer`, and its starting `weights`.
#' @noRd
table_inputs <- function(percentiles, steps, codes) {
  each <- lapply(seq_len(ncol(percentiles)), function(j) column_steps(percentiles[, j], steps))
  all <- do.call(rbind, each)
  layer <- list(
    type = "soft_steps",
    name = "soft_steps",
    columns = rep(seq_along(each), vapply(each, nrow, 0L)),
    knots = unname(all[, "knot"]),
    slopes = unname(all[, "slope"]),
    pace = step_pace,
    codes = codes
  )
  list(layer = layer, weights = cbind(unname(all[, "height"]) / layer$pace, 0, 0))
}

#' The steps that each column can have, which are fewer in a wide table
#' @param percentiles A matrix from `survey_columns()`.
#' @param most An integer.
#' @noRd
affordable_steps <- function(percentiles, most) {
  min(most, choice_policy$all_steps %/% max(sum(is_graded(percentiles)), 1))
}
