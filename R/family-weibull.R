#' Positive numbers such as lifetimes. `eta` and the spread are those of `survival::survreg()`: the
#' log of the Weibull scale, and one over its shape.
#' @param labels `NULL`: they have none.
#' @noRd
weibull_family <- function(labels) {
  new_family(
    "weibull",
    link = "log",
    loss = "poisson",
    spread = list(shape = function(spread) 1 / spread),
    range = c(0, Inf),
    freer = list(family = "gaussian"),
    encode = number_encoder("weibull", "positive numbers", .Machine$double.xmin),
    start = log_mean_start,
    mean_offset = function(log_spread) lgamma(1 + exp(log_spread)),
    summarize = function(values) log(values[, 1]),
    cdf = function(y, p, ...) stats::pweibull(y, 1 / p$spread, exp(p$eta[, 1]), ...),
    quantile = function(u, p) stats::qweibull(u, 1 / p$spread, exp(p$eta[, 1]))
  )
}
