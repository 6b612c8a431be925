# A `search` is one mixture to be found: a fixed `plan` (see `new_plan()`) and its `progress`.

#' The stages of a search, in order
#'
#' A stage has a `label`; `jobs(plan, progress)`, which gives `NULL` to pass a search by; and
#' `absorb(plan, progress, runs)`, which gives the new progress. It is repeated while any
#' `again(progress)` holds. A stage that needs a search of its own has `search(plan, progress)`
#' instead. That one goes through the stages which any `takes(names)` picks, and then
#' `absorb(search, found)` gives the new search. One that needs no work has only `revise(search)`.
#' One with `foresee(plan, progress)` makes a lone search's jobs for the stage named `later`, which
#' can find them under that name in `progress$foreseen`.
#' @noRd
search_stages <- function() {
  list(
    thin = list(revise = with_thinned_groups),
    foresee_bodies = body_foresight_stage(),
    one_class = one_class_stage(),
    retune_one_class = one_class_retuning_stage(late = FALSE),
    foresee_one_class = one_class_foresight_stage(),
    pilot = pilot_stage(),
    first_starts = first_start_stage(),
    starts = start_stage(),
    race = race_stage(),
    moves = move_stage(),
    structure = structure_stage(all_structures, function(plan) plan$k == 1),
    crossings = crossing_stage(1),
    more_crossings = crossing_stage(2),
    tune_penalty = tuning_stage(tuning_rounds$penalty),
    tune_shape = tuning_stage(tuning_rounds$shape),
    settle = settle_stage(),
    restructure = structure_stage(neighbouring_structures),
    retune_penalty = tuning_stage(tuning_rounds$penalty_again),
    retune_one_class_late = one_class_retuning_stage(late = TRUE),
    sharing = sharing_stage(),
    audit = audit_stage(),
    brief_bodies = body_screening_stage("brief"),
    long_bodies = body_screening_stage("long"),
    body = body_stage(),
    body_yardstick = body_yardstick_stage(),
    body_finish = body_finish_stage(),
    restore = list(revise = with_whole_groups),
    finish = finish_stage(),
    refit = refit_stage(),
    fewer_classes = fewer_classes_stage()
  )
}

#' Find the mixture of each plan
#'
#' The searches go through the stages together, so that one call of the runner holds the jobs of
#' all. What happens next depends only on results, never on timing.
#' @param plans A list from `new_plan()`.
#' @param run A function from `with_runner()`.
#' @param stages A list of stages.
#' @return A list of searches. Each has its answer as `progress$runs[[1]]`, perhaps with fewer
#'   classes than asked for, or else a `dead_end`.
#' @noRd
search_mixtures <- function(plans, run, stages = search_stages()) {
  go_through_stages(lapply(unname(plans), new_search), stages, run)
}

#' @param plan A list from `new_plan()`.
#' @param ... Named values: what it knows already, as in `new_progress()`.
#' @noRd
new_search <- function(plan, ...) list(plan = plan, progress = revised(new_progress(), ...))

#' @inheritParams run_stage
#' @inheritParams search_mixtures
#' @noRd
go_through_stages <- function(searches, stages, run) {
  for (stage in stages) {
    searches <- if (!is.null(stage$revise)) {
      lapply(searches, stage$revise)
    } else if (!is.null(stage$foresee)) {
      foresee_jobs(searches, stage, run)
    } else if (is.null(stage$jobs)) {
      run_searches(searches, stage, run)
    } else {
      run_stage(searches, stage, run)
    }
  }
  searches
}

#' What a search has learnt so far
#' @noRd
new_progress <- function() {
  list(
    foreseen = list(), # jobs that were made before their stage, under its name
    single = NULL, # the best run with one class
    pilot = NULL, # a brief run with one class, and its outputs
    linear = NULL, # runs of linear experts, best first
    first_starts = NULL, # the runs of those starts that went before the rest
    starts = NULL, # a data frame with the fate of every start
    classes = list(), # each start's classes, when it was last seen
    runs = NULL, # the starts still alive, best first
    reserve = NULL, # those that were dropped early, in case the leaders fail
    revived = FALSE, # whether that has just happened
    moves = list(failures = 0, left = NULL), # rounds of moves: in a row without a gain, and to come
    crossed = TRUE, # whether the last round of crossings changed anything
    rivals = NULL, # runs whose classes share the one-class network
    held_out = NULL, # the audit's figures
    spread_shift = NULL, # and its correction of the log spreads
    body_scores = NULL, # those of the candidates for a shared body that have been tried
    body = NULL, # the best candidate for a shared body, and its members so far
    dead_end = NULL, # if no start is left, the class that was lost most often
    error = NULL # and if none even ran, why
  )
}

#' A record with some fields changed. Any other name is an error.
#' @param record A named list.
#' @param ... The new values, which may be `NULL`.
#' @noRd
revised <- function(record, ...) {
  changes <- list(...)
  places <- match(names(changes), names(record))
  if (anyNA(places)) {
    abort("The search has no field ", listed(names(changes)[is.na(places)]), ".")
  }
  record[places] <- changes
  record
}

#' @param searches A list of searches.
#' @param stage A list: see `search_stages()`.
#' @inheritParams search_mixtures
#' @noRd
run_stage <- function(searches, stage, run) {
  jobs <- lapply(searches, function(search) {
    if (is.null(search$progress$dead_end)) stage$jobs(search$plan, search$progress)
  })
  involved <- which(!vapply(jobs, is.null, NA))
  if (length(involved) == 0) {
    return(searches)
  }
  counts <- lengths(jobs)
  jobs <- as.list(do.call(c, jobs))
  results <- run(jobs, stage$label)
  # A job lost with its worker says nothing about the mixture, and leaving it out would change it.
  fatal <- c("nnmix_worker_lost", "nnmix_memory", "nnmix_engine", "nnmix_shared_data")
  for (result in results) {
    if (inherits(result, fatal)) stop(result)
  }
  runs <- Map(as_run, jobs, results)
  before <- cumsum(counts) - counts
  for (i in involved) {
    own <- runs[before[i] + seq_len(counts[i])]
    searches[[i]]$progress <- stage$absorb(searches[[i]]$plan, searches[[i]]$progress, own)
  }
  again <- if (!is.null(stage$again)) {
    Filter(function(i) stage$again(searches[[i]]$progress), involved)
  }
  if (length(again) > 0) {
    searches[again] <- run_stage(searches[again], stage, run)
  }
  searches
}

#' A lone search leaves threads idle, which then begin these jobs. Several keep them busy as it is.
#' @inheritParams run_stage
#' @noRd
foresee_jobs <- function(searches, stage, run) {
  jobs <- if (length(searches) == 1) stage$foresee(searches[[1]]$plan, searches[[1]]$progress)
  if (!is.null(jobs)) {
    searches[[1]]$progress$foreseen[[stage$later]] <- jobs
    run(jobs, NULL, ahead = TRUE)
  }
  searches
}

run_searches <- function(searches, stage, run) {
  own <- lapply(searches, function(search) stage$search(search$plan, search$progress))
  involved <- which(!vapply(own, is.null, NA))
  if (length(involved) > 0) {
    stages <- search_stages()
    if (!is.null(stage$takes)) {
      stages <- stages[stage$takes(names(stages))]
    }
    # The candidates of a selection ask for the same search with one class.
    own <- own[involved]
    first <- first_identical(own)
    found <- go_through_stages(own[unique(first)], stages, run)[match(first, unique(first))]
    searches[involved] <- Map(stage$absorb, searches[involved], found)
  }
  searches
}

#' For each of some values, the position of the first that is identical to it
#' @param values A list.
#' @noRd
first_identical <- function(values) {
  vapply(values, function(value) Position(function(other) identical(other, value), values), 0L)
}
