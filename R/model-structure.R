# A `structure` says how rows vary about their class's mean. It is the core's Structure:
#   random          how many of the leading columns of the random design have random effects
#   terms           if they come from several independent terms, the number of each one's
#   fixed_effects   whether each group has a free level
#   serial          whether there is a serial process
#   spread_effects  how many of the leading columns of the spread's design act on the noise
#   serial_effects  as many again if the serial process has effects of its own, else 0
#   common          for random, serial and dispersion: whether all classes have the same
# These are there only where they are used:
#   volatility      TRUE: each group has a scale of its own
#   transform       how many terms a transformation of the response has
#   family          during a search, the one that is tried in place of the model's
#
# A model's `within` holds the `structure` that the user set, the parts of it that are `open` to
# choice, and the recipes of the designs: `time`, `random`, `dispersion` and `transform`, each
# perhaps NULL.

#' Independent rows, with one spread in each class
#' @noRd
plain_structure <- function() {
  list(
    random = 0L,
    fixed_effects = FALSE,
    serial = FALSE,
    spread_effects = 0L,
    serial_effects = 0L,
    common = c(random = FALSE, serial = FALSE, dispersion = FALSE)
  )
}

plain_within <- function() {
  list(
    structure = plain_structure(),
    open = character(),
    time = NULL,
    random = NULL,
    dispersion = NULL
  )
}

#' Whether a group's rows depend on each other
#' @param structure A list: see above.
#' @noRd
ties_rows <- function(structure) {
  structure$random > 0 || structure$fixed_effects || structure$serial || is_volatile(structure)
}

is_volatile <- function(structure) !is.null(structure$volatility)

is_transformed <- function(structure) !is.null(structure$transform)

is_plain <- function(structure) {
  !ties_rows(structure) &&
    structure$spread_effects == 0 &&
    !structure$common[["dispersion"]] &&
    is.null(structure$transform %||% structure$family)
}

#' The lengths of the parts of a class's variance, besides its log spread and its shape
#' @inheritParams ties_rows
#' @noRd
variance_lengths <- function(structure) {
  c(
    spread_effects = structure$spread_effects,
    serial = 2 * structure$serial,
    serial_effects = structure$serial_effects,
    random = structure$random * (structure$random + 1) / 2,
    volatility = sum(structure$volatility),
    transform = sum(structure$transform)
  )
}

#' For each of a class's variance parameters, in the core's order, the part that it belongs to
#' @inheritParams ties_rows
#' @param family A list from `new_family()`.
#' @noRd
variance_parts <- function(structure, family) {
  lengths <- c(
    log_spread = 1,
    variance_lengths(structure),
    constants = length(family$common),
    shape = 1
  )
  rep(names(lengths), lengths)
}

#' Whether all classes have the same value of each of those parameters
#' @inheritParams variance_parts
#' @noRd
common_variances <- function(structure, family) {
  parts <- variance_parts(structure, family)
  kinds <- c(serial = "serial", serial_effects = "serial", random = "random")[parts]
  common <- unname(structure$common[replace(kinds, is.na(kinds), "dispersion")])
  common[parts %in% c("volatility", "transform")] <- TRUE
  replace(common, which(parts == "constants")[family$common], TRUE)
}

#' Whether each of those parameters is estimated
#' @inheritParams ties_rows
#' @param model A list from `specify_mixture()`.
#' @noRd
free_variances <- function(structure, model) {
  family <- family_of(model)
  absent <- c(
    if (!has_spread(family) || model$spread_output) "log_spread",
    if (is.null(family$shape)) "shape"
  )
  parts <- variance_parts(structure, family)
  related <- related_effects(structure)
  replace(!parts %in% absent, parts == "random", related[upper.tri(related, diag = TRUE)])
}

#' For every two random effects, whether they belong to one term, and so can be correlated
#' @inheritParams ties_rows
#' @noRd
related_effects <- function(structure) {
  terms <- structure$terms %||% integer(structure$random)
  outer(terms, terms, `==`)
}

#' How many variance parameters all classes have together
#' @inheritParams free_variances
#' @noRd
count_variances <- function(structure, model) {
  model <- with_chosen_family(model, structure)
  counts <- ifelse(common_variances(structure, family_of(model)), 1, length(model$experts))
  sum(counts[free_variances(structure, model)])
}

#' The core's account of a mixture's rows within their groups
#' @inheritParams free_variances
#' @param rows A list of rows. A design whose source they lack is left out.
#' @noRd
panel_design <- function(model, rows) {
  within <- model$within
  scaled <- function(x, scaling) core_numbers(x, scaling, model)
  design <- function(recipe, columns) if (!is.null(columns)) scaled(columns, recipe$scaling)
  slopes <- design(within$random, random_columns(within$random, rows))
  panel <- list(
    group = term_index(rows),
    set = set_index(rows[["set"]], rows$group),
    time = if (!is.null(within$time) && !is.null(rows$time)) scaled(rows$time, within$time),
    random = cbind(if (isTRUE(within$random$intercept)) rep(1, length(rows$group)), slopes),
    dispersion = design(within$dispersion, dispersion_columns(within$dispersion, rows))
  )
  panel$knots <- core_knots(model, function(y) standard_outcome(model, y))
  panel
}

#' The unscaled columns of a design
#' @param recipe A list from a model's `within`, or `NULL`.
#' @inheritParams panel_design
#' @noRd
random_columns <- function(recipe, rows) {
  if (!isTRUE(recipe$from_time)) {
    return(rows$random)
  }
  if (!is.null(rows$time)) {
    curves <- time_curves(rows$time, recipe$range, length(recipe$names) - 1)
    cbind(rows$time, curves[, -1, drop = FALSE])
  }
}

dispersion_columns <- function(recipe, rows) {
  if (is.null(recipe) || !is.null(rows$dispersion) || recipe$from_time && is.null(rows$time)) {
    return(rows$dispersion)
  }
  cbind(
    if (recipe$from_time) time_curves(rows$time, recipe$range, spread_curves(recipe)),
    predictor_powers(recipe$predictors, rows$x)
  )
}

#' How many of the columns of a spread's design are curves in time. They come first.
#' @inheritParams random_columns
#' @noRd
spread_curves <- function(recipe) length(recipe$names) - length(recipe$predictors$column)

#' Powers of some predictors, which run from -1 to 1 over their range and are flat beyond it
#' @param predictors A list with each one's `column`, `power`, `low` and `high`. Or `NULL`.
#' @param x A matrix, or columns.
#' @noRd
predictor_powers <- function(predictors, x) {
  if (is.null(predictors)) {
    return(NULL)
  }
  x <- read_rows(x)
  one <- function(column, power, low, high) time_curves(x[, column], c(low, high), power)[, power]
  matrix(as.double(unlist(do.call(Map, c(one, predictors)))), nrow(x), length(predictors$column))
}

#' Legendre's polynomials, but for their constants, which centring takes away
#'
#' They are flat outside the training times, where a cubic would run away.
#' @param time,range Numeric vectors: some times, and the first and last in training.
#' @param degree A number from 1 to 3.
#' @noRd
time_curves <- function(time, range, degree) {
  u <- pmin(pmax(2 * (time - range[1]) / diff(range) - 1, -1), 1)
  unname(cbind(u, u * u, u * (u * u - 0.6))[, seq_len(degree), drop = FALSE])
}

#' Which of a mixture's rows' parts its structure reads
#' @inheritParams free_variances
#' @noRd
structure_needs <- function(structure, model) {
  within <- model$within
  source <- function(name) if (within[[name]]$from_time) "time" else name
  unique(c(
    if (structure$serial) "time",
    if (structure$random > isTRUE(within$random$intercept)) source("random"),
    if (structure$spread_effects > 0) source("dispersion")
  ))
}
