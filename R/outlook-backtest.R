# Nothing within the training times says how a trend will go on, so several processes are fitted.
# Each also forecasts the later training times from earlier origins, which decides its weight.

backtest_policy <- list(
  forms = list(
    `trends last` = list(memory = 30),
    `trends fade` = list(memory = 4),
    `units walk` = list(memory = 4, without = c("slope", "bend", "shared_bend")),
    `trends are straight` = list(memory = 4, without = c("bend", "shared_walk", "shared_bend"))
  ),
  # The shares of the times that come before each origin, and the fewest that must.
  origins = c(0.85, 0.7, 0.55),
  fewest_times = 3,
  # The steps ahead that are scored: this many, or this share of the times if that is more.
  steps = 5,
  steps_share = 0.2,
  coverage = 0.9,
  # A few origins are little evidence, so a form whose interval score is 25% worse still has half
  # the weight, and intervals go only this share of the way to the width that would have covered.
  sharpness = 3,
  widening = 0.5
)

#' Forecasts of a series' later times from earlier origins
#' @param series A list: see outlook-process.R.
#' @param processes A list of processes that were fitted to it, named by their forms.
#' @return A list: the responses `y`, how many steps `ahead` each lay, the `origins`, and each
#'   process's `forecasts`. Or `NULL` if the series is too short.
#' @noRd
backtest_forecasts <- function(series, processes) {
  policy <- backtest_policy
  grid <- sort(unique(series$time))
  counts <- unique(pmin(round(policy$origins * length(grid)), length(grid) - 1))
  steps <- max(policy$steps, round(policy$steps_share * length(grid)))
  found <- list(forecasts = lapply(processes, function(process) NULL))
  for (count in counts[counts >= policy$fewest_times]) {
    past <- take_series(series, series$time <= grid[count])
    ahead <- match(series$time, grid) - count
    wanted <- ahead %in% seq_len(steps) & series$unit %in% past$unit
    if (!any(wanted)) {
      next
    }
    future <- take_series(series, wanted)
    processes <- Map(fit_process, list(past), policy$forms[names(found$forecasts)], processes)
    forecasts <- lapply(processes, process_forecast, future, past)
    found <- list(
      y = c(found$y, future$y),
      ahead = c(found$ahead, ahead[wanted]),
      origins = c(grid[count], found$origins),
      forecasts = Map(rbind, found$forecasts, forecasts)
    )
  }
  if (!is.null(found$y)) found
}

#' One Student distribution in place of a weighted mixture of several
#' @param forecasts A list of matrices from `process_forecast()`.
#' @param weights A numeric vector that sums to one.
#' @noRd
pooled_forecast <- function(forecasts, weights) {
  average <- function(each) Reduce(`+`, Map(`*`, each, weights))
  pooled <- average(forecasts)
  disagreement <- lapply(forecasts, function(one) (one[, "mean"] - pooled[, "mean"])^2)
  pooled[, "scale"] <- pooled[, "scale"] + average(disagreement)
  pooled
}

#' Half the width of each central interval
#' @param forecast A matrix from `process_forecast()`.
#' @noRd
half_widths <- function(forecast) {
  sqrt(forecast[, "scale"]) * stats::qt((1 + backtest_policy$coverage) / 2, forecast[, "degrees"])
}

#' The mean interval score (Gneiting and Raftery, 2007), of which less is better
#' @inheritParams half_widths
#' @param y A numeric vector: what came to pass.
#' @noRd
interval_score <- function(forecast, y) {
  half <- half_widths(forecast)
  misses <- pmax(abs(y - forecast[, "mean"]) - half, 0)
  mean(2 * half + 2 * misses / (1 - backtest_policy$coverage))
}

#' Fit every form to a series, and weigh them by the backtest
#' @inheritParams backtest_forecasts
#' @return A list: the `processes`, their `weights`, and the `widening` of their intervals. If there
#'   was a backtest, also its `origins`, and as `backtest` its figures for each step ahead.
#' @noRd
weighed_processes <- function(series) {
  policy <- backtest_policy
  processes <- lapply(policy$forms, fit_process, series = series)
  tested <- backtest_forecasts(series, processes)
  scores <- if (is.null(tested)) {
    vapply(processes, function(process) 1, 0)
  } else {
    vapply(tested$forecasts, interval_score, 0, tested$y)
  }
  weights <- (min(scores) / scores)^policy$sharpness
  found <- list(processes = processes, weights = weights / sum(weights), widening = 1)
  if (is.null(tested)) {
    return(found)
  }
  pooled <- pooled_forecast(tested$forecasts, found$weights)
  misses <- abs(tested$y - pooled[, "mean"]) / half_widths(pooled)
  needed <- stats::quantile(misses, policy$coverage, names = FALSE)
  # Calm times in the past promise none in the future, so intervals are never narrowed.
  found$widening <- min(max(needed, 1), 4)^policy$widening
  by_step <- function(values, f) as.vector(tapply(values, tested$ahead, f))
  found$origins <- tested$origins
  found$backtest <- data.frame(
    ahead = sort(unique(tested$ahead)),
    forecasts = by_step(misses, length),
    coverage = by_step(misses <= 1, mean),
    error = sqrt(by_step((tested$y - pooled[, "mean"])^2, mean))
  )
  found
}
