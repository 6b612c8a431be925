# The effect of a `change` that the user describes, which may move several predictors at once.

#' The argument `change` as a named list of functions
#' @param change Any value.
#' @param variables Any value: the argument of that name.
#' @noRd
check_scenarios <- function(change, variables) {
  if (!is.null(variables)) {
    abort("Give `variables` or `change`, not both.")
  }
  scenarios <- if (is.function(change)) list(change = change) else change
  named <- length(unique(setdiff(names(scenarios), c("", NA)))) == length(scenarios)
  functions <- is.list(scenarios) && all(vapply(scenarios, is.function, NA))
  if (!functions || !named || length(scenarios) == 0) {
    abort(
      "`change` must be a function from a data frame to a changed one, such as ",
      "`\\(d) transform(d, x = x + 2)`, or a named list of such functions."
    )
  }
  scenarios
}

#' One scenario's effects
#' @param change A function of a data frame.
#' @param name A string: what to call it.
#' @inheritParams tally_means
#' @return A list like that of `variable_effects()`.
#' @noRd
scenario_effects <- function(change, name, subject, counts) {
  after <- changed_values(subject, change)
  variables <- chosen_variables(subject, intersect(names(after), names(subject$variables)), TRUE)
  rows <- seq_len(nrow(subject$frame))
  sums <- function(values) tally_means(subject, rows, values, 0 * rows + 1, counts = counts)
  tally <- cell_contrasts(list(sums(as.list(subject$frame[names(after)])), sums(after)))
  cells <- data.frame(term = name, contrast = paste(names(after), collapse = ", "))
  shown_effects(subject, tally, cells, variables, subject$weights, counts)
}

#' The columns that a scenario changes, as a named list
#' @inheritParams scenario_effects
#' @noRd
changed_values <- function(subject, change) {
  before <- subject$frame
  after <- with_context(change(before), "`change` failed on the model's variables")
  whole <- NROW(after) == nrow(before) && all(names(before) %in% names(after))
  if (!is.data.frame(after) || !whole) {
    abort("`change` must return a data frame with the rows and the columns that it was given.")
  }
  differs <- function(name) !identical(after[[name]], before[[name]])
  values <- as.list(after)[Filter(differs, names(before))]
  if (!any(names(values) %in% names(subject$variables))) {
    abort("`change` changed none of the predictors: ", listed(names(subject$variables)), ".")
  }
  for (name in names(values)) {
    if (NCOL(values[[name]]) > 1) {
      abort("`change` cannot change `", name, "`, which is a matrix. Give its columns one by one.")
    }
    if (any(is.na(values[[name]]) & !is.na(before[[name]]))) {
      abort("`change` made missing values in `", name, "`.")
    }
  }
  values
}
