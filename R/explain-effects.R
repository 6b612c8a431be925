#' The average effect of each predictor, in each class
#'
#' For a number, this is the slope of the mean, averaged over the rows. For labels, for 0 and 1, and
#' for a number that the formula makes a factor, it is the average change from the first level to
#' each other. Effects are those of the user's variables: one for `age`, however many columns
#' `poly(age, 2)` has. A number that the formula cuts into steps gets its average change over one
#' standard deviation, divided by that.
#'
#' A class's rows are weighted by their posterior, or by the class shares if `newdata` has no
#' responses. The row whose `class` is `NA` is for the mean of the whole mixture, and so includes
#' what a predictor does through the gate. With one class there is no such row.
#'
#' For survival times the mean can lie far beyond the follow-up. `type = "link"` gives logs of time
#' ratios instead, as in [survival::survreg()].
#'
#' Random effects are integrated out of the mean. Under `fixed_effects` each class is taken at its
#' groups' mean level, and predictors that are constant within groups are left out.
#'
#' @section Uncertainty:
#' Linear experts use the delta method on all the parameters, with the rows and their weights held
#' fixed. Networks need a [bootstrap_mixture()] result, or `times`. The standard error is then the
#' spread of the refits, and the interval is symmetric about the fit's own estimate. It does not
#' allow for the penalty's pull towards zero.
#'
#' @param object A mixture, a fitted network, or a result of [bootstrap_mixture()].
#' @param variables A character vector of predictors, or `NULL` for all.
#' @param newdata A data frame or matrix: the rows to average over. `NULL` means the training rows,
#'   which a plain network does not keep.
#' @param ... For new rows of a mixture: `y`, `group`, `gate`, `offset` and `time`, as in
#'   [predict()][predict.nnmix_mixture].
#' @param contrast A flag: whether to give the differences between each pair of classes.
#' @param part A string: `"expert"` to explain the mean, or `"gate"` the class shares. For the gate,
#'   each group counts once.
#' @param type A string: the scale of a mixture's mean, `"response"` or `"link"`.
#' @param level A number between 0 and 1: the coverage of the intervals.
#' @param robust A flag: whether the delta method clusters by group, as in
#'   [vcov()][coef.nnmix_mixture].
#' @param times A whole number: bootstrap the mixture first, with this many resamples. Or `NULL`.
#' @param seed,workers For that bootstrap, as in [fit_mixture()].
#' @return A data frame that [plots][plot.nnmix_effects]. It has `term`; `contrast`, which is
#'   `"slope"` or names two levels; `outcome`, if the mean has several columns; `class`, and with
#'   `contrast = TRUE` the `reference` class that is taken from it; and `estimate`. Where the
#'   uncertainty is known, `std.error`, `statistic`, `p.value`, `conf.low` and `conf.high` follow.
#' @seealso [partial_dependence()], [permutation_importance()]
#' @examples
#' m <- fit_mixture(weight ~ poly(Time, 2) + Diet | Chick, ChickWeight,
#'   k = 2, expert = net_linear(), random = ~1, restarts = 4, seed = 1, workers = 1
#' )
#' effects <- marginal_effects(m, robust = TRUE)
#' effects
#' plot(effects)
#' marginal_effects(m, "Time", contrast = TRUE)
#'
#' marginal_effects(fit(net_mlp(4), mpg ~ wt + hp, mtcars, seed = 1), newdata = mtcars)
#' @export
marginal_effects <- function(
  object,
  variables = NULL,
  newdata = NULL,
  ...,
  contrast = FALSE,
  part = "expert",
  type = "response",
  level = 0.95,
  robust = FALSE,
  times = NULL,
  seed = NULL,
  workers = NULL
) {
  given <- new_row_values("marginal_effects", ...)
  interval_tails(level)
  if (check_flag(contrast) && (explained_model(object)[["k"]] %||% 1) == 1) {
    abort("`contrast = TRUE` compares classes, so it needs a mixture with at least two.")
  }
  subject <- new_subject(with_refits(object, times, seed, workers), newdata, given, part, type)
  variables <- some_variables(chosen_variables(subject, variables))
  subject <- with_delta_method(subject, robust)
  counts <- if (!is.null(subject$counts)) subject$counts()
  effects <- with_distinct_warnings(lapply(variables, variable_effects, subject, counts))
  effects <- list(
    labels = do.call(rbind, lapply(effects, `[[`, "labels")),
    versions = do.call(rbind, lapply(effects, `[[`, "versions"))
  )
  if (contrast) {
    effects <- class_differences(effects)
  }
  table <- estimate_table(subject, effects$versions, level)
  if (!is.null(table$std.error)) {
    statistic <- ifelse(table$std.error > 0, table$estimate / table$std.error, NA_real_)
    freedom <- if (is.null(subject$refits)) Inf else length(subject$refits) - 1
    table <- cbind(
      table[1:2],
      statistic,
      p.value = 2 * stats::pt(-abs(statistic), freedom),
      table[3:4]
    )
  }
  first <- vapply(variables, function(variable) as.character(variable$levels %||% NA)[1], "")
  as_explanation(cbind(effects$labels, table), subject, "effects", first_levels = first)
}

#' One variable's effects
#' @param variable A list from `describe_variable()`.
#' @inheritParams tally_means
#' @return A list: a data frame of `labels`, and a matrix of `versions` with a row for each.
#' @noRd
variable_effects <- function(variable, subject, counts) {
  rows <- seq_len(nrow(subject$frame))
  levels <- variable$levels
  weights <- subject$weights
  sums <- function(values, cell, factor = 1) {
    values <- stats::setNames(list(values), variable$name)
    tally_means(subject, rep_len(rows, length(cell)), values, cell, factor, weights, counts)
  }
  if (is.null(levels)) {
    ends <- difference_ends(subject, variable)
    width <- as.double(ends$high) - as.double(ends$low)
    # A row that lacks the number has no slope in it.
    weights[is.na(width), ] <- 0
    width[is.na(width)] <- 1
    both <- like_column(c(as.double(ends$high), as.double(ends$low)), ends$low)
    # Summed apart, the two ends cancel exactly where the variable moves nothing.
    tally <- combine_cells(sums(both, rep(1:2, each = length(rows)), 1 / width), cbind(1, -1))
    contrast <- "slope"
  } else if (length(levels) > 1) {
    cell <- rep(seq_along(levels), each = length(rows))
    tally <- combine_cells(sums(levels[cell], cell), cbind(-1, diag(length(levels) - 1)))
    contrast <- paste(levels[-1], "-", levels[1])
  } else {
    return(NULL)
  }
  tally <- tally / rep(c(target_totals(subject, weights, counts)), each = nrow(tally))
  labels <- tally_labels(subject, data.frame(term = variable$name, contrast = contrast))
  versions <- flat_tally(tally)
  # No parameter moves the effect of an aliased column.
  if (!is.null(subject$covariance)) {
    versions[rowSums(abs(versions)) < 1e-300, ] <- NA
  }
  shown <- which(can_move(subject, list(variable), labels$class))
  shown <- shown[order(match(labels$contrast, contrast)[shown])]
  list(labels = labels[shown, ], versions = versions[shown, , drop = FALSE])
}

#' The values either side of each row's, between which a slope is taken
#'
#' They stay within the data's range, beyond which a log or a spline may have no value. The step
#' suits the precision of the model's arithmetic.
#' @inheritParams variable_effects
#' @return A list of two vectors, `low` and `high`.
#' @noRd
difference_ends <- function(subject, variable) {
  column <- variable_values(subject, variable)
  x <- as.double(column)
  seen <- c(x, as.double(variable$column))
  limits <- range(seen, na.rm = TRUE)
  scale <- stats::sd(as.double(variable$column), na.rm = TRUE)
  if (!isTRUE(scale > 0)) {
    scale <- max(abs(limits), 1) / 10
    limits <- c(-Inf, Inf)
  }
  m <- subject$model
  exact <- if (inherits(m, "nnmix_mixture")) is_exact(m$model) else identical(m$precision, "double")
  step <- scale *
    (if (variable$steps) {
      0.5
    } else if (exact) {
      1e-5
    } else {
      1e-2
    })
  # Near zero, a log changes much faster than the variable's spread suggests.
  if (!is.null(variable$transform) && !variable$steps && min(seen, na.rm = TRUE) > 0) {
    step <- step * pmin(x / scale, 1)
  }
  list(
    low = like_column(pmax(x - step, limits[1]), column),
    high = like_column(pmin(x + step, limits[2]), column)
  )
}

#' Each class's effects less those of each earlier class
#' @param effects A list like that of `variable_effects()`.
#' @noRd
class_differences <- function(effects) {
  labels <- effects$labels
  same <- do.call(paste, c(labels[names(labels) != "class"], sep = "\r"))
  own <- which(!is.na(labels$class))
  if (length(own) == 0) {
    abort("These predictors are only the gate's. Compare their effects with `part = \"gate\"`.")
  }
  pairs <- lapply(split(own, factor(same[own], unique(same[own]))), utils::combn, 2)
  pairs <- do.call(cbind, pairs)
  list(
    labels = cbind(labels[pairs[2, ], ], reference = labels$class[pairs[1, ]]),
    versions = effects$versions[pairs[2, ], , drop = FALSE] -
      effects$versions[pairs[1, ], , drop = FALSE]
  )
}
