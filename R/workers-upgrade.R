# The one upgrade step for checkpoint folders of formats 1 and 2. Nothing else knows those formats.
#
# They knew a call and its jobs by *records*, which hold listed keys in a fixed order. This file
# makes those records from today's jobs, to find the old files, and gives what the files hold in
# today's layout. It writes nothing. The lists describe what was released, so they never grow: a key
# or a value that they lack puts the mark `.newer` in a record, which then finds no file.

#' What a folder of an earlier format has for a call
#' @param backend An environment from `new_backend()`.
#' @param describe A function of the folder's format and `...`: `old_many()` or one of its kin. It
#'   gives the records of the call's `data` and `settings`, and the functions `name(job)` and
#'   `upgrade(work)`. In format 1 it may give `jobs` and their `twins`: see `format_1_job()`.
#' @param ... Passed to `describe`, and evaluated only for such a folder.
#' @return `NULL` for any other folder. Otherwise a list: the call's `fingerprints` as that format
#'   took them; `file(job)`, for `read_earlier()`; and perhaps `jobs`, in place of the call's own.
#' @noRd
upgrade_checkpoint <- function(backend, describe, ...) {
  manifest <- read_manifest(backend$folder)
  format <- manifest$format_version %||% checkpoint_format
  if (format == checkpoint_format) {
    return(NULL)
  }
  old <- describe(format, ...)
  data <- without_paths(old$data)
  # Format 1 knew code by its type alone.
  fingerprint <- if (format == 1) cpp_fingerprint else record_fingerprint
  settings <- if (!is.null(old$settings)) {
    fingerprint(without_marks(old$settings))
  } else if (identical(manifest$seed, backend$seed)) {
    manifest$settings
  }
  same_data <- is_unmarked(data)
  file <- function(job) {
    name <- if (same_data) old$name(job)
    if (!is.null(name)) {
      list(
        path = file.path(normalizePath(backend$folder), name),
        owner = paste(manifest$data, manifest$settings, name),
        unsealed = format == 1,
        upgrade = old$upgrade %||% identity
      )
    }
  }
  if_finished <- function(twin, job) {
    if (inherits(twin, "error") || is.null(read_earlier(file(twin)))) job else twin
  }
  list(
    fingerprints = list(data = fingerprint(without_marks(data)), settings = settings),
    file = file,
    jobs = if (!is.null(old$twins)) Map(if_finished, old$twins, old$jobs)
  )
}

#' The work in an old file, in today's layout. `NULL` if the file is missing or damaged.
#' @param file A list from the `file()` of `upgrade_checkpoint()`, or `NULL`.
#' @noRd
read_earlier <- function(file) {
  work <- if (!is.null(file)) read_sealed(file$path, file$owner, file$unsealed)
  if (!is.null(work)) file$upgrade(work)
}

#' A manifest that has no seal, unless its format must have one. Format 1 had none.
#' @param path A string.
#' @noRd
unsealed_manifest <- function(path) {
  manifest <- read_sealed(path, "", or_unsealed = TRUE)
  if (!isTRUE(manifest[["format_version"]] %in% 2:checkpoint_format)) manifest
}

#' A record: some keys of a list in their order, with a mark if it has others
#' @param value A named list.
#' @param keys,optional Character vectors. The second are left out where `NULL` or `FALSE`.
#' @noRd
old_fields <- function(value, keys, optional = NULL) {
  absent <- vapply(value, is.null, NA)
  idle <- names(value) %in% optional & (absent | vapply(value, isFALSE, NA))
  known <- c(keys, optional)
  used <- names(value)[!absent]
  newer <- !all(used %in% known) || anyDuplicated(used) > 0
  marked(value[intersect(known, names(value)[!idle])], newer)
}

#' @param record A list.
#' @param newer A flag: whether it stands for something that the old formats could not describe.
#' @noRd
marked <- function(record, newer) if (newer) c(record, .newer = TRUE) else record

#' @param record Any value.
#' @noRd
without_marks <- function(record) {
  if (is.list(record) && !is.object(record)) {
    record[names(record) %in% ".newer"] <- NULL
    record[] <- lapply(record, without_marks)
  }
  record
}

#' @inheritParams without_marks
#' @noRd
is_unmarked <- function(record) identical(without_marks(record), record)

#' @param record Any value: a job's.
#' @noRd
old_job_name <- function(record) paste0("job-", record_fingerprint(record), ".rds")

# Networks -----------------------------------------------------------------------------------------

old_network_keys <- list(
  data = c("x", "y", "weights", "validation"),
  specification = c(
    c("layers", "input_shape", "precision", "scaling", "engine", "device", "shrinkage"),
    c("response_scaling", "optimizer", "loss", "metrics", "relative_weights")
  ),
  state = c("optimizer", "progress", "random", "seed", "weights"),
  plan = c(
    c("rows", "validation_rows", "epochs", "steps", "batch_size", "shuffle", "class_weights"),
    c("callbacks", "log_learning_rate", "weight_unit", "weigh_validation")
  )
)

#' @param job A list: a job that trains one network.
#' @noRd
old_training_record <- function(job) {
  parts <- c("specification", "state", "plan")
  record <- old_fields(job$core, parts)
  replace(record, parts, Map(old_fields, record[parts], old_network_keys[parts]))
}

#' The description of a call that trains networks
#' @param format An integer.
#' @param checked A list from `fit_job_data()`.
#' @param options A list from `training_options()`.
#' @param ... Further settings.
#' @noRd
old_networks <- function(format, checked, options, ...) {
  jobs <- Filter(function(job) !inherits(job, "error"), checked$jobs)
  list(
    data = old_fields(checked$data, old_network_keys$data),
    settings = list(
      lapply(jobs, function(job) c(old_training_record(job), job$open$template)),
      lapply(options$callbacks, function(part) deparse(part$action, control = NULL)),
      ...
    ),
    name = function(job) old_job_name(list(old_training_record(job), job$number))
  )
}

#' The description of `fit_many()`
#' @inheritParams old_networks
#' @param options A list from `options_by_job()`.
#' @param rows A list of integer vectors: one for each job, one for all, or none.
#' @param set_up A function of such options, which gives such a list as `checked`.
#' @noRd
old_many <- function(format, checked, options, rows, set_up) {
  if (format > 1) {
    return(old_networks(format, checked, options[[1]]))
  }
  # Format 1 chose nothing, and so gave each level of a factor a column.
  old <- suppressWarnings(set_up(lapply(options, replace, "open", FALSE)))
  old$jobs <- Map(
    format_1_job,
    old$jobs,
    if (length(rows) > 0) rows else list(NULL),
    MoreArgs = list(data = old$data, split = options[[1]]$validation_split)
  )
  c(old_networks(format, old, options[[1]]), list(jobs = checked$jobs, twins = old$jobs))
}

#' The description of `fit_distributed()`
#' @inheritParams old_networks
#' @inheritParams lead_training
#' @noRd
old_rounds <- function(format, layout, options) {
  job <- layout$job
  key <- layout$key
  if (format == 1) {
    job <- format_1_job(job, NULL, layout$data, options$validation_split)
    if (!is.null(layout[["deal"]])) key <- cpp_fingerprint(layout[["deal"]](job))
  }
  record <- old_training_record(job)
  list(
    data = list(old_fields(layout$data, old_network_keys$data), key),
    settings = list(record, options$sync_every),
    name = function(job) if (is_unmarked(record)) "last-round.rds",
    upgrade = function(work) replace(work, "fit", list(check_network(work$fit)))
  )
}

#' A job's twin: the job that format 1 made from the same arguments. It is never run.
#'
#' A file holds only weights, which mean nothing without the layers and scales that they were
#' trained with. Then copies of a row could be parted by the split, sample weights were never
#' relative, and `- 1` left the intercept. There were no units, so a job that has them has no twin.
#' @param job A list from `new_fit_job()`, or the error that took its place.
#' @param rows An integer vector: the job's rows, validation included; `NULL` for all.
#' @param data A list: the `data` of `fit_job_data()`.
#' @param split A number: the share held out.
#' @noRd
format_1_job <- function(job, rows, data, split) {
  fit <- job$fit
  if (is.null(fit) || !is.null(fit$blueprint$group)) {
    return(job)
  }
  rows <- rows %||% seq_len(NROW(data$x))
  if (split > 0) {
    kept <- seq_len(floor(length(rows) * (1 - split)))
    if (!is.null(fit$split_seed)) {
      kept <- sort(draw_order(length(rows), fit$split_seed, "validation")[kept])
    }
    job$core$plan[c("rows", "validation_rows")] <- list(rows[kept], rows[-kept])
    rows <- rows[kept]
  }
  if (!is.null(fit$blueprint) && NROW(fit$history) == 0) {
    fit$scaling <- scaling_of_rows(data$x, rows)
    if (!is.null(fit$response_scaling)) {
      fit$response_scaling <- response_scaling(fit, take_rows(data$y, rows), rep(1, length(rows)))
    }
    # Only a template has a `shrinkage`. A user's own layers kept what they were given.
    if (!is.null(fit$shrinkage) && fit$layers[[1]]$type == "dense") {
      fit$layers[[1]]$use_bias <- TRUE
    }
  }
  fit$relative_weights <- fit$level_shares <- job$core$plan$weight_unit <- NULL
  job$core$specification <- network_specification(fit, options = job$core$specification)
  job$shapes <- weight_shapes(trace_shapes(fit$layers, fit$input_shape))
  replace(job, "fit", list(fit))
}

# Mixtures -----------------------------------------------------------------------------------------

#' The description of any call that fits mixtures
#'
#' It has no `settings`, since a job's record holds all that decides its result. So a folder is
#' still of use when the defaults have changed.
#' @inheritParams old_networks
#' @param data A list from `mixture_job_data()`, of the user's own rows.
#' @noRd
old_mixtures <- function(format, data) {
  list(
    data = old_mixture_data(data),
    name = function(job) {
      old_job_name(if (trains_network(job)) old_training_record(job) else old_em_record(job$core))
    },
    upgrade = upgrade_em_result
  )
}

#' Those formats had one outcome, whose keys lay beside the membership's
#' @param whole A list with `outcomes`.
#' @param joined A string: the key that both have, and that the caller joins.
#' @noRd
flat_outcome <- function(whole, joined) {
  keys <- c(whole$outcomes[[1]], whole[!names(whole) %in% c("outcomes", joined)])
  marked(keys, length(whole$outcomes) > 1)
}

#' @inheritParams old_mixtures
#' @noRd
old_mixture_data <- function(data) {
  settings <- c(data$outcomes[[1]]$settings, data$settings)
  # One `group` was the unit, the slot and the random term. A lone random column was an intercept.
  alike <- all(settings[["group"]] == settings$slot) && settings$units == max(settings$slot)
  lone <- NCOL(settings[["random"]]) == 1
  newer <- !alike || lone && any(settings[["random"]] != 1)
  settings[c("group", "groups")] <- settings[c("slot", "units")]
  settings[c("slot", "units", if (lone) "random")] <- NULL
  always <- c("family", "labels", "spread_output", "y", "group", "groups", "row_weights", "offset")
  always <- c(always, "experts", "gate", "shared")
  record <- old_fields(flat_outcome(data, "settings"), c("settings", "x", "gate", "shared"))
  record$settings <- old_fields(settings, always, c("time", "random", "dispersion", "set"))
  marked(record, newer)
}

#' @param core A list: the `core` of a job from `em_job()`.
#' @noRd
old_em_record <- function(core) {
  state <- old_em_state(c(core$outcomes[[1]]$state, core$state))
  core <- replace(flat_outcome(core, "state"), "state", list(state))
  names(core) <- sub("^unit_", "group_", names(core))
  if (!is.null(core$trial)) {
    names(core$trial) <- sub("^unit_", "group_", names(core$trial))
  }
  always <- c(
    c("experts", "gate", "shared", "y", "group_weights", "members", "group_folds", "row_folds"),
    c("seed", "state", "iterations", "fixed", "effort", "first_effort", "assignment", "tolerance"),
    c("patience", "smallest_class")
  )
  optional <- c(
    c("keep_spreads", "start", "with_outputs", "structure", "row_weights", "keep_means"),
    c("accelerate", "validate", "trial")
  )
  list(old_fields(core, always, optional), NULL)
}

#' A state by field, with a value for each class
#' @param state A list: the outcome's state and the membership's. Or `NULL`.
#' @noRd
old_em_state <- function(state) {
  if (is.null(state)) {
    return(NULL)
  }
  experts <- lapply(state$classes, `[[`, "expert")
  variances <- lapply(state$classes, `[[`, "variance")
  others <- c("spread_effects", "serial", "serial_effects", "random", "constants")
  record <- list(
    experts = if (any(lengths(experts) > 0)) experts,
    shares = state$shares,
    log_spread = unlist(lapply(variances, `[[`, "log_spread")),
    shape = unlist(lapply(variances, `[[`, "shape")),
    others = unlist(lapply(variances, `[`, others)),
    gate = state$gate,
    shared = state[["shared"]]
  )
  parts <- c(
    list(old_fields(state, c("classes", "shares", "gate", "shared"))),
    lapply(state$classes, old_fields, c("expert", "variance")),
    lapply(variances, old_fields, c("log_spread", "shape", others))
  )
  marked(Filter(Negate(is.null), record), !is_unmarked(parts))
}

#' A mixture job's result in today's layout. Format 1 held its state by field, and 2 by class.
#' @param result A list: the core's result.
#' @noRd
upgrade_em_result <- function(result) {
  state <- result$state
  # A member of a shared body is a network's result.
  if (!is.null(state[["weights"]])) {
    return(result)
  }
  classes <- state$classes %||%
    lapply(seq_along(state$shares), function(j) {
      variance <- list(log_spread = state$log_spread[j])
      variance$shape <- state$shape[j]
      list(expert = state$experts[[j]], share = state$shares[j], variance = variance)
    })
  outcome <- list(classes = lapply(classes, `[`, c("expert", "variance")))
  outcome$shared <- state[["shared"]]
  result$state <- list(shares = vapply(classes, `[[`, 0, "share"), outcomes = list(outcome))
  result$state$gate <- state$gate
  names(result) <- sub("group_scores", "unit_scores", names(result))
  result
}
