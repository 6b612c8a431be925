# The ways in which a level may wander in time, as covariances between two sets of times.

#' The covariance of a level whose slope is a stationary process (Taylor, Cumberland and Sy, 1994)
#' @param a,b Numeric vectors: times. The level is zero at time zero.
#' @param memory A number: the time over which the slope's correlation falls to `exp(-1)`.
#' @noRd
bend_kernel <- function(a, b, memory) {
  half_variance <- function(gap) memory^2 * (abs(gap) / memory + expm1(-abs(gap) / memory))
  outer(half_variance(a), half_variance(b), `+`) - half_variance(outer(a, b, `-`))
}

#' The covariance of a random walk that is zero at time zero
#' @inheritParams bend_kernel
#' @noRd
walk_kernel <- function(a, b) (outer(abs(a), abs(b), `+`) - abs(outer(a, b, `-`))) / 2
