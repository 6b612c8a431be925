# A linear model's gaps. A constant in a gap would leave that variable's effect to its neighbours,
# so a gap takes its expected value given the rest of its row. A gap model is a list: the `columns`
# that it reads; their `center`, `scale` and `correlation`; and for each mark of a gap the columns
# that it `hides`.

#' Learn how a design's columns vary together, by EM for the normal law
#' @param x A matrix with named columns and `NA` in its gaps.
#' @param marks A matrix from `gap_marks()`.
#' @param weights A numeric vector, one a row.
#' @noRd
new_gap_model <- function(x, marks, weights) {
  hides <- lapply(asplit(marks == 1, 2), function(gap) {
    colnames(x)[colSums(!is.na(x[gap, , drop = FALSE])) == 0]
  })
  x <- x[weights > 0, , drop = FALSE]
  weights <- weights[weights > 0] / sum(weights)
  gaps <- is.na(x)
  patterns <- gap_patterns(gaps)
  center <- colMeans(x, na.rm = TRUE)
  center[is.na(center)] <- 0
  x <- replace(t(t(x) - center), gaps, 0)
  scale <- sqrt(colSums(x^2 * weights))
  scale[!scale > 0] <- 1
  x <- t(t(x) / scale)
  mean <- numeric(ncol(x))
  spread <- diag(ncol(x))
  # Many patterns or a large design get fewer rounds, of which the first do most of the work.
  rounds <- max(min(200, 2e5 / length(patterns), 2e9 / (as.double(length(x)) * ncol(x))), 4)
  for (round in seq_len(rounds)) {
    filled <- with_expectations(t(t(x) - mean), patterns, spread, weights)
    shift <- colSums(filled$x * weights)
    earlier <- spread
    spread <- crossprod(filled$x * sqrt(weights)) + filled$doubt - tcrossprod(shift)
    mean <- mean + shift
    if (max(abs(shift), abs(spread - earlier)) < 1e-8) break
  }
  list(
    columns = colnames(x),
    center = unname(center + scale * mean),
    scale = unname(scale),
    correlation = unname(spread),
    hides = hides
  )
}

#' The rows that have the same gaps
#' @param gaps A logical matrix.
#' @return A list with the `rows` and `columns` of each pattern that has any.
#' @noRd
gap_patterns <- function(gaps) {
  rows <- which(rowSums(gaps) > 0)
  keys <- if (length(rows) > 0) value_ids(gaps[rows, colSums(gaps) > 0, drop = FALSE] + 0)
  lapply(unname(split(rows, as.integer(keys))), function(at) {
    list(rows = at, columns = which(gaps[at[1], ]))
  })
}

#' @param x A matrix of centred columns. Its gaps may hold any number.
#' @param patterns A list from `gap_patterns()`.
#' @param spread A matrix: the columns' covariance.
#' @inheritParams new_gap_model
#' @return A list: `x` with expected values in its gaps, and their summed covariance as `doubt`.
#' @noRd
with_expectations <- function(x, patterns, spread, weights = numeric(nrow(x))) {
  # The ridge is for columns that repeat others.
  precision <- chol2inv(chol(spread + diag(1e-8, ncol(x))))
  doubt <- 0 * spread
  for (pattern in patterns) {
    at <- pattern$columns
    own <- chol2inv(chol(precision[at, at, drop = FALSE]))
    x[pattern$rows, at] <- -x[pattern$rows, -at, drop = FALSE] %*%
      (precision[-at, at, drop = FALSE] %*% own)
    doubt[at, at] <- doubt[at, at] + own * sum(weights[pattern$rows])
  }
  list(x = x, doubt = doubt)
}

#' A design with expected values in the gaps that it marks, given those of its columns that it has
#' @param x A matrix with named columns.
#' @param model A list from `new_gap_model()`, or `NULL`.
#' @noRd
with_expected_gaps <- function(x, model) {
  used <- which(model$columns %in% colnames(x))
  columns <- model$columns[used]
  gaps <- marked_gaps(x, model, columns)
  if (any(gaps)) {
    standard <- t((t(x[, columns, drop = FALSE]) - model$center[used]) / model$scale[used])
    spread <- model$correlation[used, used, drop = FALSE]
    filled <- with_expectations(standard, gap_patterns(gaps), spread)$x
    x[, columns][gaps] <- t(t(filled) * model$scale[used] + model$center[used])[gaps]
  }
  x
}

#' Where a design's marks say that some of its columns have gaps, as a logical matrix
#' @inheritParams with_expected_gaps
#' @param columns A character vector.
#' @noRd
marked_gaps <- function(x, model, columns) {
  gaps <- matrix(FALSE, nrow(x), length(columns))
  for (mark in intersect(names(model$hides), colnames(x))) {
    gaps[x[, mark] == 1, columns %in% model$hides[[mark]]] <- TRUE
  }
  gaps
}
