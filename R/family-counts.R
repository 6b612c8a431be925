#' Families of counts
#' @param labels `NULL`: they have none.
#' @noRd
poisson_family <- function(labels) {
  count_family(
    "poisson",
    freer = list(family = "negative_binomial"),
    cdf = function(y, p, ...) stats::ppois(y, p$mean, ...),
    quantile = function(u, p) stats::qpois(u, p$mean)
  )
}

negative_binomial_family <- function(labels) {
  count_family(
    "negative_binomial",
    spread = list(theta = function(spread) spread^-2),
    cdf = function(y, p, ...) stats::pnbinom(y, p$spread^-2, mu = p$mean, ...),
    quantile = function(u, p) stats::qnbinom(u, p$spread^-2, mu = p$mean)
  )
}

#' @param name A string.
#' @param ... Further arguments of `new_family()`.
#' @noRd
count_family <- function(name, ...) {
  new_family(
    name,
    link = "log",
    loss = "poisson",
    discrete = TRUE,
    encode = number_encoder(name, "whole counts from 0", 0, whole = TRUE),
    start = log_mean_start,
    residual = root_scaled_residual,
    edge_distance = function(mean) mean / max(mean(mean), 1e-3),
    ...
  )
}

#' The intercept that gives a log-linear model the response's mean
#' @param y A matrix with one column.
#' @param weights,offset Numeric vectors.
#' @noRd
log_mean_start <- function(y, weights, offset) {
  middle <- sum(weights * offset) / sum(weights)
  log(max(colSums(y * weights), 1e-300) / sum(weights * exp(offset - middle))) - middle
}

#' Pearson's residual for a Poisson count, kept finite where the mean is near zero
#' @param observed,fitted Numeric vectors.
#' @noRd
root_scaled_residual <- function(observed, fitted) (observed - fitted) / sqrt(fitted + 0.1)
