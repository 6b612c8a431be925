#' Each class's parameters at each row, as the families' `cdf` and `quantile` take them
#' @param object A mixture.
#' @param rows A list of rows.
#' @noRd
class_distributions <- function(object, rows) {
  if (object$family == "multinomial") {
    abort(
      "Labels have no order, so the multinomial family has no quantiles or distribution function."
    )
  }
  trials <- if (is.null(rows[["y"]])) 1 else rowSums(rows$y)
  lapply(class_parts(object, rows), function(part) {
    mean <- as.vector(inverse_link(object$family, part$eta))
    list(mean = mean, spread = exp(part$log_spread %||% 0), shape = part$shape, trials = trials)
  })
}

#' @param object A mixture.
#' @param distributions A list from `class_distributions()`.
#' @param shares A matrix, rows by classes.
#' @param y,probs Numeric vectors.
#' @param ... For the family's distribution function: `lower.tail`.
#' @noRd
mixture_cdf <- function(object, distributions, shares, y, ...) {
  each <- lapply(distributions, function(one) families[[object$family]]$cdf(y, one, ...))
  pmin(rowSums(shares * unlist(each)), 1)
}

# A mixture's quantile lies between its classes' own, and bisection finds it there.
mixture_quantiles <- function(object, distributions, shares, probs) {
  if (!is.numeric(probs) || length(probs) == 0 || anyNA(probs) || any(probs < 0 | probs > 1)) {
    abort("`probs` must be numbers from 0 to 1.")
  }
  family <- families[[object$family]]
  discrete <- isTRUE(family$discrete)
  columns <- lapply(probs, function(prob) {
    ends <- lapply(distributions, function(one) family$quantile(prob, one))
    low <- do.call(pmin, ends) - discrete
    high <- do.call(pmax, ends)
    if (prob %in% 0:1) {
      return(high)
    }
    for (step in 1:60) {
      if (discrete && all(high - low <= 1, na.rm = TRUE)) {
        break
      }
      middle <- if (discrete) ceiling((low + high) / 2) else (low + high) / 2
      reached <- mixture_cdf(object, distributions, shares, middle) >= prob
      high[which(reached)] <- middle[which(reached)]
      low[which(!reached)] <- middle[which(!reached)]
    }
    high
  })
  matrix(
    unlist(columns),
    ncol = length(probs),
    dimnames = list(NULL, paste0(signif(100 * probs, 7), "%"))
  )
}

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
#' @return A list of matrices, as from `encode_outcome()`.
#' @noRd
draw_outcomes <- function(object, rows, seeds) {
  index <- group_index(rows)
  shares <- exp(log_shares(object, rows))[!duplicated(index), , drop = FALSE]
  trials <- if (is.null(rows[["y"]])) rep(1, length(index)) else rowSums(rows$y)
  labelled <- object$family == "multinomial"
  parameters <- if (labelled) component_means(object, rows) else class_distributions(object, rows)
  lapply(seeds, function(seed) {
    class <- draw_column(shares, draw_uniform(nrow(shares), seed, "classes"))[index]
    if (labelled) {
      return(draw_label_counts(parameters, class, trials, seed))
    }
    uniform <- draw_uniform(length(index), seed, "responses")
    each <- lapply(parameters, function(one) families[[object$family]]$quantile(uniform, one))
    y <- matrix(unlist(each), ncol = object$k)[cbind(seq_along(class), class)]
    if (object$family == "binomial") cbind(y, trials - y, deparse.level = 0) else matrix(y)
  })
}

#' Multinomial counts, as a binomial for each label out of the trials that are left
#' @param probabilities An array: rows by labels by classes.
#' @param class,trials Vectors, one a row.
#' @param seed An integer.
#' @noRd
draw_label_counts <- function(probabilities, class, trials, seed) {
  labels <- ncol(probabilities)
  counts <- matrix(draw_uniform(length(class) * labels, seed, "responses"), ncol = labels)
  left <- 1
  for (label in seq_len(labels)) {
    share <- probabilities[cbind(seq_along(class), label, class)]
    counts[, label] <- stats::qbinom(
      counts[, label],
      trials,
      if (label == labels) 1 else pmin(share / pmax(left, 1e-300), 1)
    )
    trials <- trials - counts[, label]
    left <- left - share
  }
  counts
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
  check_mixture(object)
  seed <- resolve_seed(seed)
  counts <- isTRUE(object$reader$counts_trials)
  rows <- mixture_rows(object, newdata, row_arguments("simulate", ...), c("group", if (counts) "y"))
  draws <- lapply(draw_outcomes(object, rows, draw_seeds(check_count(nsim), seed)), function(y) {
    if (counts) {
      if (object$family == "multinomial") colnames(y) <- object$labels
    } else {
      y <- if (object$family == "multinomial") max.col(y, "first") - 1 else y[, 1]
      if (!is.null(object$labels)) y <- object$labels[y + 1]
    }
    y <- pad_rows(y, rows$complete)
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
  check_mixture(object)
  rows <- mixture_rows(object, newdata, row_arguments("residuals", ...), "y")
  shares <- exp(log_shares(object, rows))
  values <- if (check_choice(type, c("quantile", "response")) == "quantile") {
    quantile_residuals(object, rows, shares, resolve_seed(seed %||% object$seed))
  } else {
    observed <- if (has_labels(object$family)) rows$y / rowSums(rows$y) else rows$y
    (if (object$family == "multinomial") observed else observed[, 1]) -
      mixture_mean(object, rows, shares)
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
  if (object$family == "multinomial" && all(rowSums(rows$y) == 1)) {
    # Any fixed order of the labels gives uniform values under the right model.
    mean <- mixture_mean(object, rows, shares)
    label <- max.col(rows$y, "first")
    return(stats::qnorm(rowSums(mean * ((col(mean) < label) + within * (col(mean) == label)))))
  }
  distributions <- class_distributions(object, rows)
  y <- rows$y[, 1]
  step <- isTRUE(families[[object$family]]$discrete)
  tail <- function(lower) {
    at <- function(y) mixture_cdf(object, distributions, shares, y, lower.tail = lower)
    if (step) within * at(y) + (1 - within) * at(y - 1) else at(y)
  }
  # Each tail is exact where it is small.
  below <- tail(TRUE)
  ifelse(below < 0.5, stats::qnorm(below), -stats::qnorm(tail(FALSE)))
}
