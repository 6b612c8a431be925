# What a checkpoint knows a call by. Each record names its fields, so a job can gain an internal
# field without changing a stored fingerprint. A new field that changes a result is listed here, and
# is left out of the jobs that do not use it. docs/formats.md has the layout.

fit_record_fields <- list(
  data = c("x", "y", "weights", "validation"),
  specification = c(
    "layers",
    "input_shape",
    "precision",
    "scaling",
    "engine",
    "device",
    "shrinkage",
    "response_scaling",
    "optimizer",
    "loss",
    "metrics",
    "relative_weights"
  ),
  state = c("optimizer", "progress", "random", "seed", "weights"),
  plan = c(
    "rows",
    "validation_rows",
    "epochs",
    "steps",
    "batch_size",
    "shuffle",
    "class_weights",
    "callbacks",
    "log_learning_rate",
    "weight_unit",
    "weigh_validation"
  )
)

#' The recorded fields of one part of a fit's job, in the record's order
#' @param value A named list.
#' @param part A string: a name in `fit_record_fields`.
#' @noRd
recorded_fields <- function(value, part) value[intersect(fit_record_fields[[part]], names(value))]

#' What decides the result of training one network, given the data
#' @param job A list from `new_fit_job()`.
#' @noRd
training_record <- function(job) {
  parts <- stats::setNames(nm = c("specification", "state", "plan"))
  lapply(parts, function(part) recorded_fields(job$core[[part]], part))
}

#' The `records` of `with_runner()` for networks
#' @param data A list: what all the jobs read.
#' @noRd
fit_records <- function(data) {
  list(
    data = recorded_fields(data, "data"),
    job = function(job) list(training_record(job), job$number),
    upgrade = function(result, job) result
  )
}

#' A record's fingerprint
#' @param record Any value.
#' @param format An integer: the checkpoint's format. Format 1 knew code by its type alone.
#' @noRd
record_fingerprint <- function(record, format) {
  cpp_fingerprint(if (format == 1) record else with_code_as_text(record))
}

#' Spell out the calls and functions in a value
#'
#' A function is known by its code and by the local values that it names. Global ones do not count.
#' @param value Any value.
#' @param within A list of the functions on the way here, which ends recursion.
#' @noRd
with_code_as_text <- function(value, within = list()) {
  if (is.function(value)) {
    if (length(within) == 0) {
      value <- unhitched(value)
    }
    home <- environment(value) %||% baseenv()
    local <- !identical(home, topenv(home)) && !any(vapply(within, identical, NA, value))
    captured <- if (local) mget(sort(names(home), method = "radix"), home)
    return(list(code_text(value), with_code_as_text(captured, c(within, value))))
  }
  if (is.language(value)) {
    return(code_text(value))
  }
  if (is.list(value) && !is_columns(value)) {
    value <- unclass(value)
    value[] <- lapply(value, with_code_as_text, within)
  }
  value
}

#' @param code A function, a call or a name.
#' @noRd
code_text <- function(code) deparse(code, control = "digits17")

#' Shared data are known by their content, whatever their file's place and version
#' @param data Any value.
#' @noRd
without_paths <- function(data) {
  if (inherits(data, "nnmix_mapped")) {
    data$path <- NULL
    data$record <- record_sizes(attr(data, "handle"))$values
  }
  if (is.list(data) && !is_columns(data)) lapply(unclass(data), without_paths) else data
}
