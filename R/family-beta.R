#' Proportions, by their mean and a precision (Ferrari and Cribari-Neto, 2004)
#' @param labels `NULL`: they have none.
#' @noRd
beta_family <- function(labels) {
  first <- function(p) p$mean / p$spread^2
  second <- function(p) stats::plogis(-p$eta[, 1]) / p$spread^2
  inside <- c(.Machine$double.xmin, 1 - .Machine$double.neg.eps)
  new_family(
    "beta",
    link = "logit",
    loss = "bce",
    spread = list(precision = function(spread) spread^-2),
    range = c(0, 1),
    freer = list(family = "gaussian"),
    encode = number_encoder("beta", "proportions strictly between 0 and 1", inside[1], inside[2]),
    start = function(y, weights, offset) {
      stats::qlogis(sum(weights * y) / sum(weights)) - sum(weights * offset) / sum(weights)
    },
    cdf = function(y, p, ...) stats::pbeta(y, first(p), second(p), ...),
    quantile = function(u, p) stats::qbeta(u, first(p), second(p)),
    # A draw that rounds to an end of the range could not be fitted again.
    draw = function(p, seed) {
      y <- stats::qbeta(draw_uniform(nrow(p$eta), seed, "responses"), first(p), second(p))
      matrix(pmin(pmax(y, inside[1]), inside[2]))
    }
  )
}
