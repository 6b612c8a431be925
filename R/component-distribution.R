#' A forecast as a distribution function and its quantiles
#' @param mixture A mixture.
#' @param forecast A list from `forecast_rows()`.
#' @param shares A matrix, rows by classes.
#' @param y A matrix of responses, which has the trials. Or `NULL`.
#' @return A list: the `family`, each atom's `parameters`, and their `shares`.
#' @noRd
forecast_distribution <- function(mixture, forecast, shares, y) {
  family <- family_of(mixture)
  if (is.null(family$cdf)) {
    abort(
      "Labels have no order, so the ",
      family$name,
      " family has no quantiles or distribution function."
    )
  }
  list(
    family = family,
    parameters = lapply(forecast$atoms, family_parameters, family = family, y = y),
    shares = atom_shares(forecast, shares)
  )
}

#' @param distribution A list from `forecast_distribution()`.
#' @param y,probs Numeric vectors.
#' @param ... For the family's distribution function: `lower.tail`.
#' @noRd
mixture_cdf <- function(distribution, y, ...) {
  each <- lapply(distribution$parameters, function(one) distribution$family$cdf(y, one, ...))
  pmin(rowSums(distribution$shares * unlist(each)), 1)
}

# A mixture's quantile lies between its atoms' own, and bisection finds it there.
mixture_quantiles <- function(distribution, probs) {
  if (!is.numeric(probs) || length(probs) == 0 || anyNA(probs) || any(probs < 0 | probs > 1)) {
    abort("`probs` must be numbers from 0 to 1.")
  }
  discrete <- distribution$family$discrete
  columns <- lapply(probs, function(prob) {
    ends <- lapply(distribution$parameters, function(one) distribution$family$quantile(prob, one))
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
      reached <- mixture_cdf(distribution, middle) >= prob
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
