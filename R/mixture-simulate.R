#' @param probabilities A matrix whose rows sum to one.
#' @param uniform A numeric vector, one a row.
#' @noRd
draw_column <- function(probabilities, uniform) {
  chosen <- rep(1L, length(uniform))
  for (j in seq_len(ncol(probabilities) - 1)) {
    uniform <- uniform - probabilities[, j]
    chosen <- chosen + (uniform > 0)
  }
  chosen
}

#' Draw a class for each group, then a response for each row
#' @inheritParams class_distributions
#' @param seeds An integer vector: one for each draw.
#' @return A list of matrices, as from the family's `encode`.
#' @noRd
draw_outcomes <- function(object, rows, seeds) {
  index <- group_index(rows)
  shares <- exp(log_shares(object, rows))[!duplicated(index), , drop = FALSE]
  family <- family_of(object)
  parts <- class_parts(object, rows)
  lapply(seeds, function(seed) {
    class <- draw_column(shares, draw_uniform(nrow(shares), seed, "classes"))[index]
    family$draw(family_parameters(family, picked_part(parts, class), rows[["y"]]), seed)
  })
}

#' One part that has, at each row, that row's class's distribution
#' @param parts A list from `class_parts()`.
#' @param class An integer vector, one a row.
#' @noRd
picked_part <- function(parts, class) {
  by_row <- function(name) {
    values <- unlist(lapply(parts, function(part) rep_len(part[[name]] %||% 0, length(class))))
    values[seq_along(class) + (class - 1) * length(class)]
  }
  eta <- parts[[1]]$eta
  for (j in seq_along(parts)[-1]) {
    eta[class == j, ] <- parts[[j]]$eta[class == j, ]
  }
  list(eta = eta, log_spread = by_row("log_spread"), shape = by_row("shape"))
}

#' Simulate from a mixture, and check it against its data
#'
#' `simulate()` draws a class for each group and then a response for each row.
#'
#' A quantile residual is the normal quantile of the mixture's distribution function at the row's
#' response, given its predictors alone (Dunn and Smyth, 1996). Under the right model these are
#' standard normal, though rows of one group are not independent. For counts and labels they are
#' randomised within the step.
#'
#' @inheritParams predict.nnmix_mixture
#' @param nsim A whole number: how many responses to draw for each row.
#' @param seed A whole number that leaves R's generator alone. If `NULL`, `simulate()` draws one
#'   from that generator, and `residuals()` takes the mixture's own.
#' @param type A string: `"quantile"`, or `"response"` for the response less the mixture's mean.
#' @param ... For new rows: `y`, `group`, `gate` and `offset`, as in
#'   [predict()][predict.nnmix_mixture].
#' @return `simulate()` returns a data frame with a column for each draw. `residuals()` and
#'   `fitted()` return a vector; for multinomial, the response residuals and the fitted values are
#'   rows by labels.
#' @examples
#' m <- fit_mixture(waiting ~ 1, faithful, k = 2, seed = 1, workers = 1)
#' hist(simulate(m, seed = 1)$sim_1)
#' qqnorm(residuals(m))
#' @importFrom stats simulate
#' @export
simulate.nnmix_mixture <- function(object, nsim = 1, seed = NULL, newdata = NULL, ...) {
  object <- open_mixture(object)
  seed <- resolve_seed(seed)
  counts <- isTRUE(object$reader$counts_trials)
  rows <- mixture_rows(object, newdata, row_arguments("simulate", ...), c("group", if (counts) "y"))
  draws <- lapply(draw_outcomes(object, rows, draw_seeds(check_count(nsim), seed)), function(y) {
    y <- pad_rows(family_of(object)$decode(y, counts), rows$complete)
    if (is.null(newdata)) restore_omitted(object, y) else y
  })
  structure(
    draws,
    names = paste0("sim_", seq_along(draws)),
    row.names = seq_len(NROW(draws[[1]])),
    class = "data.frame",
    seed = seed
  )
}

#' @rdname simulate.nnmix_mixture
#' @importFrom stats residuals
#' @export
residuals.nnmix_mixture <- function(object, type = "quantile", newdata = NULL, seed = NULL, ...) {
  object <- open_mixture(object)
  rows <- mixture_rows(object, newdata, row_arguments("residuals", ...), "y")
  shares <- exp(log_shares(object, rows))
  values <- if (check_choice(type, c("quantile", "response")) == "quantile") {
    quantile_residuals(object, rows, shares, resolve_seed(seed %||% object$seed))
  } else {
    family <- family_of(object)
    mean_shaped(family, family$observed(rows$y)) - mixture_mean(object, rows, shares)
  }
  values <- pad_rows(values, rows$complete)
  if (is.null(newdata)) restore_omitted(object, values) else values
}

#' @rdname simulate.nnmix_mixture
#' @importFrom stats fitted
#' @export
fitted.nnmix_mixture <- function(object, ...) stats::predict(object, type = "response", ...)

#' @param caller A string.
#' @inheritParams predict.nnmix_mixture
#' @noRd
row_arguments <- function(caller, ..., y = NULL, group = NULL, gate = NULL, offset = NULL) {
  refuse_dots(caller, ...)
  list(y = y, group = group, gate = gate, offset = offset)
}

#' @inheritParams class_distributions
#' @param shares A matrix, rows by classes.
#' @param seed An integer.
#' @noRd
quantile_residuals <- function(object, rows, shares, seed) {
  within <- draw_uniform(nrow(shares), seed, "resample")
  family <- family_of(object)
  uniform <- family$uniform_residual(rows$y, mixture_mean(object, rows, shares), within)
  if (!is.null(uniform)) {
    return(stats::qnorm(uniform))
  }
  distributions <- class_distributions(object, rows)
  y <- rows$y[, 1]
  tail <- function(lower) {
    at <- function(y) mixture_cdf(object, distributions, shares, y, lower.tail = lower)
    if (family$discrete) within * at(y) + (1 - within) * at(y - 1) else at(y)
  }
  # Each tail is exact where it is small.
  below <- tail(TRUE)
  ifelse(below < 0.5, stats::qnorm(below), -stats::qnorm(tail(FALSE)))
}
