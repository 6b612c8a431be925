#' Choices among alternatives, by the conditional logit
#'
#' Each row is an alternative, and the response says whether it was the one chosen from its set. The
#' expert gives each alternative's utility, and the chances within a set are their softmax. With
#' `chosen ~ price + brand | person`, all of a person's choices come from one class: a latent-class
#' choice model. Without groups, each set is one.
#'
#' What is the same for all of a set's alternatives cancels, so a linear expert has no intercept and
#' such columns are aliased. Put a person's own traits in the `gate`. Predictions are the chances
#' within the sets of `newdata`, and a set's rows must have one weight.
#'
#' @param set A one-sided formula that names the occasion, such as `~ trip`. With groups, occasions
#'   may be numbered within each group, and `newdata` must then have the group's column too.
#' @inheritParams net_sequential
#' @inherit family_zero_inflated return
#' @examples
#' fit_mixture(case ~ spontaneous + induced, infert,
#'   k = 1, family = family_choice(~stratum), expert = net_linear(), seed = 1, workers = 1
#' )
#' @export
family_choice <- function(set, ...) {
  refuse_dots("family_choice", ...)
  # A bare column name cannot be evaluated.
  set <- tryCatch(set, error = function(condition) NULL)
  if (!inherits(set, "formula") || length(set) != 2 || length(all.vars(set)) == 0) {
    abort("`set` must be a one-sided formula that names the occasion, such as `~ trip`.")
  }
  if (is.call(set[[2]]) && deparse1(set[[2]][[1]]) %in% c("+", "*", ":", "/", "|")) {
    abort("`set` must name one variable. Join several with `interaction()`.")
  }
  family_value("choice", set = set[[2]])
}

#' @param labels A vector: what users call an alternative that is passed over, and one that is
#'   chosen. `NULL` for numbers.
#' @param set An expression: the occasion.
#' @noRd
choice_family <- function(labels, set) {
  binary <- binomial_family(labels)
  encode <- function(y, name, row_names = NULL) {
    if (is.numeric(y)) {
      y <- response_matrix(y, name, "choice", 1)
      check_response(y, name, "choice", row_names, "0 or 1", 0, 1, TRUE)
    }
    binary$encode(y, name, row_names)
  }
  label_family(
    "choice",
    link = "log",
    loss = "mse",
    width = 2,
    set = set,
    takes_random = FALSE,
    takes_zeros = FALSE,
    find_labels = binary$find_labels,
    prepare = function(rows, name) check_choice_sets(rows, encode(rows$y, name)[, 1], name),
    encode = encode,
    decode = binary$decode,
    start = function(y, weights, offset) 0,
    within_sets = log_chances_in_sets,
    observed = binary$observed,
    cdf = binary$cdf,
    quantile = binary$quantile,
    # The largest of the log chances plus Gumbel noise is a draw from them.
    draw = function(p, seed) {
      noisy <- p$eta[, 1] - log(-log(draw_uniform(nrow(p$eta), seed, "responses")))
      best <- order(-noisy)
      chosen <- replace(numeric(length(best)), best[!duplicated(p$part$set[best])], 1)
      cbind(chosen, 1 - chosen, deparse.level = 0)
    }
  )
}

#' @param eta A matrix with one column: the utilities.
#' @param set An integer vector, or `NULL` to set each row against an average one.
#' @noRd
log_chances_in_sets <- function(eta, set) {
  if (is.null(set)) {
    return(stats::plogis(eta - mean(eta), log.p = TRUE))
  }
  set <- match(set, unique(set))
  best <- order(set, -eta)
  eta <- eta - eta[best[!duplicated(set[best])]][set]
  eta - log(rowsum(exp(eta), set))[set]
}

#' Refuse sets that are not one choice each, and otherwise return the rows
#' @param rows A list of rows.
#' @param chosen A numeric vector of zeros and ones.
#' @param name A string: what to call the response.
#' @noRd
check_choice_sets <- function(rows, chosen, name) {
  set <- rows[["set"]] %||%
    abort(
      "`family_choice()` reads its sets from a data frame, so use a formula and `fit_mixture()`."
    )
  picked <- which(chosen == 1 & !is.na(set))
  if (anyDuplicated(set[picked])) {
    abort(
      "`",
      name,
      "` marks a second choice from one set, in row ",
      picked[anyDuplicated(set[picked])],
      ". Check that `set` names the occasion."
    )
  }
  for (part in c("weights", "fold_by")) {
    differs <- which(rows[[part]] != rows[[part]][match(set, set)] & !is.na(set))
    if (length(differs) > 0) {
      abort(
        "`",
        part,
        "` must be the same for all of a set's rows, but is not in row ",
        differs[1],
        "."
      )
    }
  }
  rows
}
