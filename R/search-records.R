# What a checkpoint knows of a mixture's search. These records name their fields, so that the lists
# behind them are free to change. A field that format 1 lacked appears only where it is in use, so
# that a job which that format could describe keeps its file.

#' Run jobs on a mixture's data
#' @inheritParams with_runner
#' @param setup A list from `with_searched_rows()`.
#' @noRd
with_mixture_runner <- function(backend, setup, settings, use) {
  data <- mixture_job_data(setup$model, setup$searched$rows %||% setup$rows)
  # The call is known by the user's rows, whatever form the search gives them.
  records <- function() {
    record <- mixture_data_record(mixture_job_data(setup$model, setup$rows))
    list(data = record, job = em_job_record, upgrade = upgrade_result)
  }
  with_runner(backend, "mixtures", data, list(settings, model_record(setup$model)), use, records())
}

#' @param data A list from `mixture_job_data()`.
#' @noRd
mixture_data_record <- function(data) {
  whole <- data
  data <- c(whole$outcomes[[1]], whole["gate"])
  data$settings[c("group", "groups", "gate")] <- c(data$settings["slot"], whole$settings)
  settings <- data$settings[c(
    "family",
    "labels",
    "spread_output",
    "y",
    "group",
    "groups",
    "row_weights",
    "offset",
    "experts",
    "gate",
    "shared"
  )]
  # A lone intercept is no datum.
  panel <- data$settings[c(
    "time",
    if (NCOL(data$settings$random) > 1) "random",
    "dispersion",
    "set"
  )]
  c(list(settings = c(settings, Filter(in_use, panel))), data[c("x", "gate", "shared")])
}

#' @param value Any value.
#' @noRd
in_use <- function(value) !is.null(value) && !isFALSE(value)

#' @param model A list from `specify_mixture()`.
#' @noRd
model_record <- function(model) {
  fields_of <- function(value, names) if (!is.null(value)) value[intersect(names, names(value))]
  part_record <- function(part) {
    if (!is.null(part)) part$network$format_version <- 1L
    fields_of(part, c("network", "linear", "outputs", "shape", "bias", "open"))
  }
  control <- c(
    "max_iterations",
    "tolerance",
    "start",
    "assignment",
    "folds",
    "tune",
    "min_class_size",
    "search_rows",
    "batch_size",
    "m_steps",
    "standardize",
    "keep_data",
    "engine",
    "device"
  )
  record <- list(
    experts = lapply(model$experts, part_record),
    gate = part_record(model[["gate"]]),
    control = fields_of(model$control, control)
  )
  structure <- model$within$structure
  c(record, if (!is_plain(structure)) list(structure = structure))
}

#' @param job A list from `em_job()`.
#' @noRd
em_job_record <- function(job) {
  if (trains_network(job)) {
    return(training_record(job))
  }
  own <- job$core$outcomes[[1]]
  core <- c(own, job$core, list(group_weights = job$core$unit_weights))
  core["group_folds"] <- job$core["unit_folds"]
  core["state"] <- list(state_record(c(own$state, job$core$state)))
  if (!is.null(core$trial)) {
    names(core$trial) <- sub("unit_", "group_", names(core$trial))
  }
  always <- c(
    "experts",
    "gate",
    "shared",
    "y",
    "group_weights",
    "members",
    "group_folds",
    "row_folds",
    "seed",
    "state",
    "iterations",
    "fixed",
    "effort",
    "first_effort",
    "assignment",
    "tolerance",
    "patience",
    "smallest_class"
  )
  sometimes <- c(
    "keep_spreads",
    "start",
    "with_outputs",
    "structure",
    "row_weights",
    "keep_means",
    "accelerate",
    "validate",
    "trial"
  )
  list(c(core[always], Filter(in_use, core[sometimes])), NULL)
}

#' A state by field, with a value for each class
#' @param state A list: the core's state, or `NULL`.
#' @noRd
state_record <- function(state) {
  if (is.null(state)) {
    return(NULL)
  }
  experts <- lapply(state$classes, `[[`, "expert")
  variances <- lapply(state$classes, `[[`, "variance")
  record <- list(
    experts = if (any(lengths(experts) > 0)) experts,
    shares = state$shares,
    log_spread = unlist(lapply(variances, `[[`, "log_spread")),
    shape = unlist(lapply(variances, `[[`, "shape")),
    others = unlist(lapply(
      variances,
      `[`,
      c(names(variance_lengths(plain_structure())), "constants")
    )),
    gate = state$gate,
    shared = state$shared
  )
  Filter(Negate(is.null), record)
}

#' A stored result in today's layout. Format 1 held its state by field, not by class.
#' @param result A list: the core's result.
#' @param job A list from `em_job()`.
#' @noRd
upgrade_result <- function(result, job) {
  state <- result$state
  if (!is.null(state$outcomes) || trains_network(job)) {
    return(result)
  }
  classes <- state$classes %||%
    lapply(seq_along(state$shares), function(j) {
      variance <- list(log_spread = state$log_spread[j])
      variance$shape <- state$shape[j]
      list(expert = state$experts[[j]], share = state$shares[j], variance = variance)
    })
  outcome <- list(classes = lapply(classes, `[`, c("expert", "variance")))
  outcome$shared <- state$shared
  result$state <- list(shares = vapply(classes, `[[`, 0, "share"), outcomes = list(outcome))
  result$state$gate <- state$gate
  names(result) <- sub("group_scores", "unit_scores", names(result))
  result
}
