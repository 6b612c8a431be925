#' Families of measurements
#' @param labels `NULL`: they have none.
#' @noRd
gaussian_family <- function(labels) {
  new_family(
    "gaussian",
    link = "identity",
    loss = "mse",
    spread = list(sd = identity),
    normal_errors = TRUE,
    standardized = TRUE,
    cdf = function(y, p, ...) stats::pnorm(y, p$mean, p$spread, ...),
    quantile = function(u, p) stats::qnorm(u, p$mean, p$spread)
  )
}

student_family <- function(labels) {
  new_family(
    "student",
    link = "identity",
    loss = "mse",
    spread = list(scale = identity),
    shape = "df",
    freer = list(family = "gaussian"),
    standardized = TRUE,
    cdf = function(y, p, ...) stats::pt((y - p$mean) / p$spread, p$shape, ...),
    quantile = function(u, p) p$mean + p$spread * stats::qt(u, p$shape)
  )
}

gamma_family <- function(labels) {
  new_family(
    "gamma",
    link = "log",
    loss = "poisson",
    spread = list(shape = function(spread) spread^-2),
    range = c(0, Inf),
    freer = list(family = "gaussian"),
    encode = number_encoder("gamma", "positive numbers", .Machine$double.xmin),
    start = log_mean_start,
    residual = root_scaled_residual,
    cdf = function(y, p, ...) stats::pgamma(y, p$spread^-2, scale = p$mean * p$spread^2, ...),
    quantile = function(u, p) stats::qgamma(u, p$spread^-2, scale = p$mean * p$spread^2)
  )
}
