#' Positive numbers whose logs are Gaussian. `eta` and the spread are those of the logs.
#' @param labels `NULL`: they have none.
#' @noRd
lognormal_family <- function(labels) {
  new_family(
    "lognormal",
    link = "log",
    loss = "poisson",
    spread = list(sdlog = identity),
    normal_errors = TRUE,
    range = c(0, Inf),
    freer = list(family = "gaussian"),
    encode = number_encoder("lognormal", "positive numbers", .Machine$double.xmin),
    start = function(y, weights, offset) sum(weights * (log(y) - offset)) / sum(weights),
    mean_offset = function(log_spread) exp(2 * log_spread) / 2,
    summarize = function(values) log(values[, 1]),
    cdf = function(y, p, ...) stats::plnorm(y, p$eta[, 1], p$spread, ...),
    quantile = function(u, p) stats::qlnorm(u, p$eta[, 1], p$spread)
  )
}
