#' Predict from a mixture
#'
#' Every type gives one row for each row of `newdata`, and `NA` for a row of a data frame with a
#' missing value. Groups in `newdata` count as new, unless `given` holds their past.
#'
#' | `type` | What it gives |
#' |---|---|
#' | `"response"` | The mixture's mean, a vector; for multinomial, rows by labels |
#' | `"class"` | The likeliest label |
#' | `"component"` | Each expert's mean: rows by `k`; for multinomial, rows by labels by `k` |
#' | `"gate"` | The class shares before the response is seen: rows by `k` |
#' | `"posterior"` | The class probabilities after the group's responses are seen: rows by `k` |
#' | `"cluster"` | The likeliest class after they are seen |
#' | `"log_density"`, `"cdf"` | Of each row's response, given its predictors alone |
#' | `"quantile"` | Rows by `length(probs)` |
#'
#' With groups, `"log_density"` does not sum to [logLik()], which counts each group once. A binomial
#' mean is a probability; its `"cdf"` and `"quantile"` count successes out of the row's trials.
#'
#' @param object A mixture, from [fit_mixture()].
#' @param newdata A data frame or, for the matrix form, a matrix, array or [shared_data()] handle.
#'   `NULL` means the training rows, in sample.
#' @param type A string: see the table.
#' @param probs A numeric vector of probabilities, for `type = "quantile"`.
#' @param given Earlier rows of the same groups, with their responses: a data frame or, for the
#'   matrix form, a list of `x`, `y`, `group` and any `gate` and `offset`. Each group's shares are
#'   then its posterior from those rows, which makes the forecast for a unit with a history.
#' @param y,group,gate,offset,weights Vectors (`gate` a matrix) with a value for each row of
#'   `newdata`, where no column of it supplies them.
#' @inheritParams net_sequential
#' @return A vector, matrix or array: see the table. `logLik()` gives the total log-likelihood, with
#'   every constant and without any penalty.
#' @examples
#' m <- fit_mixture(weight ~ Time | Chick, ChickWeight,
#'   k = 3, expert = net_linear(), seed = 1, workers = 1
#' )
#' future <- data.frame(Time = 21, Chick = c("1", "35"))
#' predict(m, future, type = "quantile", probs = c(0.05, 0.95))
#' past <- subset(ChickWeight, Time <= 14)
#' predict(m, future, type = "quantile", probs = c(0.05, 0.95), given = past)
#' logLik(m, past)
#' @export
predict.nnmix_mixture <- function(
  object,
  newdata = NULL,
  type = "response",
  ...,
  probs = c(0.05, 0.5, 0.95),
  given = NULL,
  y = NULL,
  group = NULL,
  gate = NULL,
  offset = NULL,
  weights = NULL
) {
  refuse_dots("predict", ...)
  object <- open_mixture(object)
  type <- check_choice(
    type,
    c(
      "response",
      "class",
      "component",
      "gate",
      "posterior",
      "cluster",
      "log_density",
      "cdf",
      "quantile"
    )
  )
  classifying <- type %in% c("posterior", "cluster")
  observed <- classifying ||
    type %in% c("log_density", "cdf") ||
    type == "quantile" && isTRUE(object$reader$counts_trials)
  rows <- mixture_rows(
    object,
    newdata,
    list(y = y, group = group, gate = gate, offset = offset, weights = weights),
    c(if (observed) "y", if (classifying || !is.null(given)) "group")
  )
  prior <- log_shares(object, rows)
  if (!is.null(given)) {
    prior <- condition_shares(object, rows, prior, given)
  }
  result <- pad_rows(predict_rows(object, rows, prior, type, probs), rows$complete)
  if (is.null(newdata)) restore_omitted(object, result) else result
}

#' @inheritParams predict.nnmix_mixture
#' @param rows A list of rows.
#' @param prior A matrix of log shares, rows by classes.
#' @noRd
predict_rows <- function(object, rows, prior, type, probs) {
  by_class <- function(values) `colnames<-`(values, class_names(object))
  if (type %in% c("posterior", "cluster")) {
    classified <- classify_groups(object, rows, prior)
    posterior <- classified$posterior[classified$index, , drop = FALSE]
    return(if (type == "cluster") max.col(posterior, "first") else by_class(posterior))
  }
  switch(
    type,
    gate = by_class(exp(prior)),
    component = component_means(object, rows),
    response = mixture_mean(object, rows, exp(prior)),
    class = mixture_labels(object, mixture_mean(object, rows, exp(prior))),
    log_density = row_log_sum_exp(prior + log_densities(object, rows)),
    cdf = mixture_cdf(object, class_distributions(object, rows), exp(prior), rows$y[, 1]),
    quantile = mixture_quantiles(object, class_distributions(object, rows), exp(prior), probs)
  )
}

#' @rdname predict.nnmix_mixture
#' @importFrom stats logLik
#' @export
logLik.nnmix_mixture <- function(
  object,
  newdata = NULL,
  ...,
  y = NULL,
  group = NULL,
  gate = NULL,
  offset = NULL,
  weights = NULL
) {
  refuse_dots("logLik", ...)
  object <- open_mixture(object)
  if (!is.null(newdata)) {
    given <- list(y = y, group = group, gate = gate, offset = offset, weights = weights)
    rows <- mixture_rows(object, newdata, given, c("y", "group"))
    if (!all(rows$complete)) {
      warn(
        counted(sum(!rows$complete), "row"),
        " of `newdata` with missing values will be left out.",
        kind = "missing"
      )
    }
    object$log_lik <- classify_groups(object, rows)$total
    object$nobs <- sum(row_weights(rows))
  }
  structure(object$log_lik, df = object$df, nobs = object$nobs, class = "logLik")
}

#' With `na.exclude`, give back the training rows that were left out
#' @param object A mixture.
#' @param values A vector, matrix or array.
#' @noRd
restore_omitted <- function(object, values) {
  omitted <- object$na.action
  if (!inherits(omitted, "exclude")) {
    return(values)
  }
  pad_rows(values, !seq_len(NROW(values) + length(omitted)) %in% omitted)
}

#' Replace the shares of the groups that have a past by their posterior from it
#' @inheritParams predict_rows
#' @noRd
condition_shares <- function(object, rows, prior, given) {
  if (!object$reader$grouped) {
    abort("`given` needs a mixture with groups (`| id`).")
  }
  past <- if (is.null(object$reader$blueprints) && is.list(given) && !is.object(given)) {
    if (is.null(given[["x"]])) {
      abort("`given` must be a list with `x`, `y` and `group`.")
    }
    mixture_rows(object, given[["x"]], given, c("y", "group"), "given")
  } else {
    mixture_rows(object, given, list(), c("y", "group"), "given")
  }
  known <- match(rows$group, unique(past$group))
  if (length(known) > 0 && length(past$group) > 0 && all(is.na(known))) {
    warn(
      "No group of `newdata`, such as ",
      listed(rows$group[1], "\""),
      ", is in `given`, which has ",
      listed(unique(past$group), "\"", 3),
      ". All are forecast as new."
    )
  }
  posterior <- classify_groups(object, past)$posterior
  prior[!is.na(known), ] <- log(posterior[known[!is.na(known)], , drop = FALSE])
  prior
}

#' @inheritParams predict_rows
#' @param shares A matrix, rows by classes.
#' @param mean A vector or matrix from `mixture_mean()`.
#' @noRd
component_means <- function(object, rows) {
  family <- family_of(object)
  means <- unlist(lapply(class_parts(object, rows), family_mean, family = family))
  names <- c(
    list(NULL),
    if (!is.null(family$columns)) list(family$columns),
    list(class_names(object))
  )
  array(means, c(NROW(rows$x), lengths(names)[-1]), names)
}

mixture_mean <- function(object, rows, shares) {
  means <- component_means(object, rows)
  if (is.matrix(means)) {
    return(rowSums(means * shares))
  }
  rowSums(means * c(shares[, rep(seq_len(object$k), each = ncol(means))]), dims = 2)
}

mixture_labels <- function(object, mean) {
  likeliest <- family_of(object)$likeliest
  if (is.null(likeliest)) {
    abort(
      "`type = \"class\"` gives labels, and the ",
      object$family,
      " family has none. For the latent class, use \"cluster\"."
    )
  }
  likeliest(mean)
}
