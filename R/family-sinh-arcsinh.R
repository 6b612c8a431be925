#' Numbers whose noise is skewed, or has heavy or light tails (Jones and Pewsey, 2009)
#'
#' The noise is `sinh(tails * asinh(Z) + skew)` for a standard normal `Z`, shifted and scaled so
#' that `eta` is the mean and the spread is the standard deviation.
#' @param labels `NULL`: they have none.
#' @noRd
sinh_arcsinh_family <- function(labels) {
  new_family(
    "sinh_arcsinh",
    link = "identity",
    loss = "mse",
    spread = list(sd = identity),
    common = c(FALSE, FALSE),
    standardized = TRUE,
    freer = list(family = "gaussian"),
    start_constants = function(y, weights) c(0, 0),
    report = function(part) unlist(sinh_arcsinh_shape(part)[c("skew", "tails")]),
    cdf = function(y, p, ...) {
      shape <- sinh_arcsinh_shape(p$part)
      noise <- shape$mean + shape$sd * (y - p$mean) / p$spread
      stats::pnorm(sinh((asinh(noise) - shape$skew) / shape$tails), ...)
    },
    quantile = function(u, p) {
      shape <- sinh_arcsinh_shape(p$part)
      noise <- sinh(shape$tails * asinh(stats::qnorm(u)) + shape$skew)
      p$mean + p$spread * (noise - shape$mean) / shape$sd
    }
  )
}

#' The `skew` and `tails`, within the core's bounds, and the unscaled noise's moments
#'
#' Each is one number, or one a row if the rows are of different classes.
#' @param part A list: see `new_family()`.
#' @noRd
sinh_arcsinh_shape <- function(part) {
  constants <- rbind(part$variance$constants)
  skew <- pmin.int(pmax.int(constants[, 1], -4), 4)
  tails <- exp(pmin.int(pmax.int(constants[, 2], -1.3), 1.3))
  mean_cosh <- function(power) {
    distinct <- unique(power)
    bessels <- besselK(0.25, (distinct + 1) / 2) + besselK(0.25, abs(distinct - 1) / 2)
    (exp(0.25) / sqrt(8 * pi) * bessels)[match(power, distinct)]
  }
  mean <- sinh(skew) * mean_cosh(tails)
  variance <- (cosh(2 * skew) * mean_cosh(2 * tails) - 1) / 2 - mean^2
  list(skew = skew, tails = tails, mean = mean, sd = sqrt(variance))
}

#' The model that a structure means, where the search has chosen skewed noise for it
#' @param model A list from `specify_mixture()`.
#' @param structure A list: see `plain_structure()`.
#' @noRd
with_chosen_family <- function(model, structure) {
  model$family <- structure$family %||% model$family
  model
}

# What a search tries in place of a Gaussian family that the user did not ask for.
freer_family <- function() "sinh_arcsinh"
