# What a formula makes of the user's variables can leave them without a slope. `weekdays(date)`,
# `I(k == 6)` and `floor(age / 10)` move in steps, so each is a `derived` predictor with effects of
# its own. It is named as in the model frame, and is set there, whatever its sources hold.

#' A subject whose variables are those that have effects
#'
#' A derived predictor takes the place of a source that nothing else reads. Otherwise the source
#' keeps its slope, at which the derived predictors are `held`.
#' @param subject A list from `new_subject()`.
#' @noRd
with_derived_variables <- function(subject) {
  variables <- subject$variables
  uses <- do.call(c, unname(lapply(variables, `[[`, "uses")))
  uses <- uses[!duplicated(use_names(uses))]
  derived <- Filter(function(use) is_derived(use, variables), uses)
  derived <- stats::setNames(lapply(derived, derived_variable, variables), use_names(derived))
  for (variable in derived) {
    subject$frame[[variable$name]] <- use_values(variable$use, subject$frame)
  }
  entries <- lapply(unname(variables), function(variable) {
    own <- intersect(use_names(variable$uses), names(derived))
    if (length(own) > 0 && all(use_names(variable$uses) %in% own)) {
      return(derived[own])
    }
    variable$held <- own
    c(stats::setNames(list(variable), variable$name), derived[own])
  })
  entries <- do.call(c, entries)
  subject$variables <- entries[!duplicated(names(entries))]
  subject
}

#' @param uses A list from `variable_uses()`.
#' @noRd
use_names <- function(uses) vapply(uses, `[[`, "", "name")

#' One of a model frame's variables at some rows
#' @param use A list: one of `variable_uses()`.
#' @param columns A data frame or named list of the user's variables.
#' @noRd
use_values <- function(use, columns) {
  values <- eval(use$learnt, columns, formula_environment(use$constants))
  plain_column(`oldClass<-`(values, setdiff(oldClass(values), "AsIs")), use$name)
}

#' The same as numbers, once a source has moved. Values that cannot be had are `NaN`.
#' @inheritParams use_values
#' @param name A string: the source.
#' @param by A numeric vector, recycled along the rows.
#' @noRd
moved_values <- function(use, columns, name, by) {
  columns[[name]] <- like_column(as.double(columns[[name]]) + by, columns[[name]])
  tryCatch(suppressWarnings(as.double(use_values(use, columns))), error = function(error) NaN)
}

#' @inheritParams use_values
#' @param variables A list from `describe_variables()`.
#' @noRd
is_derived <- function(use, variables) {
  if (called_name(use$call) == "offset" || is_conversion(use$call)) {
    return(FALSE)
  }
  sources <- variables[intersect(all.vars(use$call), names(variables))]
  numbers <- Filter(function(source) is.null(source$levels), sources)
  if (length(numbers) == 0) {
    # Labels have contrasts of their own, unless the formula reads them only to merge them.
    readings <- do.call(c, unname(lapply(sources, `[[`, "uses")))
    return(all(vapply(readings, merges_values, NA, variables)))
  }
  use$labelled ||
    merges_values(use, variables) ||
    moves_in_steps(use, lapply(sources, `[[`, "column"), names(numbers))
}

#' Whether a formula makes labels, or 0 and 1, that are fewer than its sources' values
#' @inheritParams is_derived
#' @noRd
merges_values <- function(use, variables) {
  columns <- lapply(variables[intersect(all.vars(use$call), names(variables))], `[[`, "column")
  if (called_name(use$call) == "offset" || is_conversion(use$call)) {
    return(FALSE)
  }
  values <- use_values(use, columns)
  (use$labelled || is.null(dim(values)) && is_indicator(values)) &&
    max(value_ids(values)) < max(joint_ids(lapply(columns, value_ids)))
}

is_indicator <- function(values) setequal(values[!is.na(values)], 0:1)

#' Whether a number that a formula makes varies, and yet is flat just beyond every row
#' @inheritParams use_values
#' @param names A character vector: the sources that are numbers.
#' @noRd
moves_in_steps <- function(use, columns, names) {
  is_flat <- function(name) {
    step <- 1e-7 * variable_scale(columns[[name]])
    near <- moved_values(use, columns, name, step)
    length(near) == NROW(columns[[name]]) &&
      identical(near, moved_values(use, columns, name, 2 * step))
  }
  all(vapply(names, is_flat, NA)) && length(unique(use_values(use, columns))) > 1
}

#' @inheritParams is_derived
#' @return A list like that of `describe_variable()`, with its `sources`, and the `term` under which
#'   its effects are listed.
#' @noRd
derived_variable <- function(use, variables) {
  sources <- variables[intersect(all.vars(use$call), names(variables))]
  column <- use_values(use, lapply(sources, `[[`, "column"))
  levels <- if (is.logical(column)) {
    c(FALSE, TRUE)
  } else {
    use$levels %||% if (is_indicator(column)) c(0, 1)
  }
  readings <- do.call(c, unname(lapply(sources, `[[`, "uses")))
  alone <- length(sources) == 1 && all(use_names(readings) == use$name)
  own <- readings[use_names(readings) == use$name]
  list(
    name = use$name,
    term = if (alone && !is.null(levels)) names(sources) else use$name,
    column = column,
    levels = levels,
    use = use,
    sources = names(sources),
    parts = if (!is.null(sources[[1]]$parts)) {
      intersect(unlist(lapply(own, `[[`, "part")), unlist(lapply(sources, `[[`, "parts")))
    }
  )
}

#' The predictors that some of the user's variables stand for
#' @inheritParams with_derived_variables
#' @param variables Any value: the argument.
#' @noRd
with_derived_names <- function(subject, variables) {
  if (!is.character(variables)) {
    return(variables)
  }
  as.character(unlist(lapply(variables, function(name) {
    reading <- Filter(function(one) name %in% c(one$name, one$sources), subject$variables)
    if (length(reading) > 0) names(reading) else name
  })))
}

#' A blueprint that reads some derived predictors from columns of their own names
#' @param blueprint A list from `new_blueprint()`, or `NULL`.
#' @param names A character vector. Those that name no derived predictor of it are passed over.
#' @noRd
reading_derived <- function(blueprint, names) {
  for (name in setdiff(intersect(names, names(blueprint$kinds)), blueprint$columns)) {
    calls <- attr(blueprint$terms, "predvars") %||% attr(blueprint$terms, "variables")
    calls[[match(name, names(blueprint$kinds)) + 1]] <- as.name(name)
    attr(blueprint$terms, "predvars") <- calls
    dependent <- attr(blueprint$terms, "row_dependent")
    attr(blueprint$terms, "row_dependent") <- dependent[names(dependent) != name]
    blueprint$columns <- c(blueprint$columns, name)
  }
  blueprint
}

#' The values that a variable or a derived predictor has at some rows
#' @param name A string.
#' @param frame A data frame of the user's variables.
#' @param blueprints A list of the blueprints that read them.
#' @noRd
own_values <- function(name, frame, blueprints) {
  frame[[name]] %||%
    blueprint_frame(Find(function(one) name %in% names(one$kinds), blueprints), frame)[[name]]
}

#' Whether a formula is too steep at some row for a number's slope to be worth averaging
#'
#' A root has no slope at zero, and that of `log(n + 0.01)` there says nothing of one more. Nor has
#' `n %% 7` a slope where it jumps.
#' @inheritParams with_derived_variables
#' @param variable A list from `describe_variable()`.
#' @param whole A flag: whether it takes only whole numbers.
#' @noRd
is_too_steep <- function(subject, variable, whole) {
  most_ratio <- 3
  scale <- variable_scale(variable$column)
  steps <- c(1e-8 * scale, if (whole) 1 else 1e-6 * scale)
  is_steep <- function(use) {
    at <- function(by) moved_values(use, subject$frame, variable$name, by)
    here <- at(0)
    steepest <- function(step) {
      changes <- abs(at(step) - here)
      changes <- ifelse(is.finite(changes), changes, abs(at(-step) - here))
      max(changes, 0, na.rm = TRUE) / abs(step)
    }
    isTRUE(max(steepest(steps[1]), steepest(-steps[1])) > most_ratio * steepest(steps[2]))
  }
  curves <- Filter(function(use) is.call(use$call) && !use$name %in% variable$held, variable$uses)
  any(vapply(curves, is_steep, NA))
}
