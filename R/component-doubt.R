# Rows may have a `doubt`: the variance of a Gaussian error in their first linear predictor, such as
# the effect of a level that is new.

#' A rule for the mean over a standard normal, which is finer where the doubt is large
#' @param doubt A numeric vector.
#' @noRd
doubt_rule <- function(doubt) {
  if (max(doubt, 0) < 0.02) {
    return(list(nodes = c(-1, 0, 1) * sqrt(3), weights = c(1, 4, 1) / 6))
  }
  nodes <- (-10:10) * 0.45
  list(nodes = nodes, weights = proportions(stats::dnorm(nodes)))
}

#' @param part A list: one entry of `class_parts()`.
#' @param by A numeric vector to add to its first linear predictor.
#' @noRd
shifted_part <- function(part, by) replace(part, "eta", list(with_first_shifted(part$eta, by)))

#' A forecast with that error integrated out
#' @param forecast A list from `forecast_rows()`.
#' @inheritParams doubt_rule
#' @param family A list from `new_family()`.
#' @noRd
with_doubt <- function(forecast, doubt, family) {
  if (family$normal_errors) {
    forecast$atoms <- lapply(forecast$atoms, function(atom) {
      wider <- log(exp(2 * atom$log_spread) + doubt) / 2
      replace(atom, c("log_spread", "varies"), list(wider, TRUE))
    })
    return(forecast)
  }
  rule <- doubt_rule(doubt)
  atom <- rep(seq_along(forecast$atoms), each = length(rule$nodes))
  list(
    atoms = Map(shifted_part, forecast$atoms[atom], lapply(rule$nodes, `*`, sqrt(doubt))),
    class = forecast$class[atom],
    weights = Map(`*`, forecast$weights[atom], rule$weights)
  )
}

#' `forecast_log_densities()` with that error integrated out by the rule
#' @inheritParams forecast_rows
#' @noRd
doubtful_log_densities <- function(mixture, rows, past) {
  spread <- sqrt(rows$doubt)
  rule <- doubt_rule(rows$doubt)
  rows$doubt <- NULL
  each <- Map(
    function(node, weight) {
      rows$offset <- rows$offset + node * spread
      c(forecast_log_densities(mixture, rows, past)) + log(weight)
    },
    rule$nodes,
    rule$weights
  )
  matrix(row_log_sum_exp(do.call(cbind, each)), length(spread), mixture$k)
}
