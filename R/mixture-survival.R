#' A mixture's survival function or hazard
#' @inheritParams predict_rows
#' @param prior A matrix of log shares, rows by classes.
#' @return A matrix, rows by times.
#' @noRd
survival_curves <- function(object, rows, past, prior, type, times) {
  family <- family_of(object)
  if (family$discrete || !is.null(family$margins)) {
    abort(
      "`type = \"",
      type,
      "\"` needs one continuous response, which the ",
      family$name,
      " family lacks."
    )
  }
  if (!is.numeric(times) || length(times) == 0 || !all(is.finite(times))) {
    abort("`type = \"", type, "\"` needs `times`: a vector of finite numbers.")
  }
  count <- NROW(rows$x)
  check_curve_size(count, times, "times")
  distribution <- forecast_distribution(object, forecast_rows(object, rows, past), exp(prior), NULL)
  curve_at <- function(time) {
    if (type == "survival") {
      return(mixture_cdf(distribution, time, lower.tail = FALSE))
    }
    log_survival <- log_upper_tail(distribution, time)
    if (time < family$range[1] || time >= family$range[2]) {
      return(0 / exp(log_survival))
    }
    # At the start of the range, the hazard is its limit.
    inside <- if (time == family$range[1]) time + max(1e-300, abs(time) * 1e-15) else time
    rows$y <- family$encode(rep(inside, count), "times")
    exp(sum_over_classes(forecast_log_densities(object, rows, past), prior)$log_lik - log_survival)
  }
  curves <- unlist(lapply(times, curve_at))
  matrix(curves, count, length(times), dimnames = list(NULL, signif(times, 7)))
}

#' Log shares that put every row in one class
#' @inheritParams survival_curves
#' @param class A whole number, or `NULL` to leave `prior` as it is.
#' @noRd
within_class <- function(prior, class) {
  if (is.null(class)) {
    return(prior)
  }
  if (!is_number(class) || !class %in% seq_len(ncol(prior))) {
    abort("`class` must be a class, from 1 to ", ncol(prior), ".")
  }
  log(col(prior) == class)
}
