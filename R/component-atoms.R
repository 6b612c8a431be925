#' The family of a mixture's forecasts
#'
#' It is the mixture's own, unless its groups are volatile or its response is transformed. An atom
#' is then Student on the transformed scale, with its part's `degrees` of freedom, and this family
#' also has a `log_density`. What would pass a floor or a ceiling lies on it.
#' @param mixture A mixture.
#' @noRd
forecast_family <- function(mixture) {
  family <- family_of(mixture)
  if (!is_volatile(mixture$structure) && !is_transformed(mixture$structure)) {
    return(family)
  }
  curve <- response_transformation(mixture)
  limits <- curve$limits
  degrees <- function(part) part$degrees %||% Inf
  # The chance of less than `y` differs from that of no more only on a limit.
  chance <- function(y, p, strictly, ...) {
    error <- (curve$forward(y) - p$eta[, 1]) / p$spread
    error[if (strictly) y <= limits[1] else y < limits[1]] <- -Inf
    error[if (strictly) y > limits[2] else y >= limits[2]] <- Inf
    stats::pt(error, degrees(p$part), ...)
  }
  quantile <- function(u, p) curve$inverse(p$eta[, 1] + p$spread * stats::qt(u, degrees(p$part)))
  changes <- list(
    cdf = function(y, p, ...) chance(y, p, FALSE, ...),
    quantile = quantile,
    draw = function(p, seed) matrix(quantile(draw_uniform(nrow(p$eta), seed, "responses"), p)),
    uniform = function(y, p, within, lower) {
      within *
        chance(y[, 1], p, FALSE, lower.tail = lower) +
        (1 - within) * chance(y[, 1], p, TRUE, lower.tail = lower)
    },
    log_density = function(part, y) {
      error <- (curve$forward(y) - part$eta[, 1]) / exp(part$log_spread)
      stats::dt(error, degrees(part), log = TRUE) - part$log_spread + curve$log_slope(y)
    },
    mean = if (is_transformed(mixture$structure)) {
      function(part) matrix(mean_after(curve$inverse, part, degrees(part)))
    }
  )
  replace(family, names(changes), changes)
}

#' The mean of a function of a Student variable, by the trapezoid rule in its normal score
#' @param f A function of a numeric vector.
#' @param part A list: its `eta` and `log_spread` are the variable's centre and scale.
#' @param degrees A numeric vector: one number, or one a row.
#' @noRd
mean_after <- function(f, part, degrees) {
  scores <- (0:30) / 5
  weights <- stats::dnorm(scores) * ifelse(scores == 0, 0.5, 1)
  distinct <- unique(degrees)
  own <- match(degrees, distinct)
  center <- part$eta[, 1]
  spread <- exp(part$log_spread)
  total <- 0
  for (i in seq_along(scores)) {
    away <- spread * stats::qt(stats::pnorm(-scores[i]), distinct)[own]
    total <- total + weights[i] * (f(center - away) + f(center + away))
  }
  total / (2 * sum(weights))
}
