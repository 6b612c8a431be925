#' Each class's parameters at each row, as the families' `cdf` and `quantile` take them
#' @param object A mixture.
#' @param rows A list of rows.
#' @noRd
class_distributions <- function(object, rows) {
  family <- family_of(object)
  if (is.null(family$cdf)) {
    abort(
      "Labels have no order, so the ",
      family$name,
      " family has no quantiles or distribution function."
    )
  }
  lapply(class_parts(object, rows), family_parameters, family = family, y = rows[["y"]])
}

#' @param object A mixture.
#' @param distributions A list from `class_distributions()`.
#' @param shares A matrix, rows by classes.
#' @param y,probs Numeric vectors.
#' @param ... For the family's distribution function: `lower.tail`.
#' @noRd
mixture_cdf <- function(object, distributions, shares, y, ...) {
  cdf <- family_of(object)$cdf
  each <- lapply(distributions, function(one) cdf(y, one, ...))
  pmin(rowSums(shares * unlist(each)), 1)
}

# A mixture's quantile lies between its classes' own, and bisection finds it there.
mixture_quantiles <- function(object, distributions, shares, probs) {
  if (!is.numeric(probs) || length(probs) == 0 || anyNA(probs) || any(probs < 0 | probs > 1)) {
    abort("`probs` must be numbers from 0 to 1.")
  }
  family <- family_of(object)
  discrete <- family$discrete
  columns <- lapply(probs, function(prob) {
    ends <- lapply(distributions, function(one) family$quantile(prob, one))
    low <- do.call(pmin, ends) - discrete
    high <- do.call(pmax, ends)
    if (prob %in% 0:1) {
      return(high)
    }
    for (step in 1:60) {
      if (discrete && all(high - low <= 1, na.rm = TRUE)) {
        break
      }
      middle <- if (discrete) ceiling((low + high) / 2) else (low + high) / 2
      reached <- mixture_cdf(object, distributions, shares, middle) >= prob
      high[which(reached)] <- middle[which(reached)]
      low[which(!reached)] <- middle[which(!reached)]
    }
    high
  })
  matrix(
    unlist(columns),
    ncol = length(probs),
    dimnames = list(NULL, paste0(signif(100 * probs, 7), "%"))
  )
}
