# The one engine of stages, for mixtures and for plain networks.
#
# A `search` is a list whose `stages` are those still to come. A stage is a list of
#   label                          what a progress bar calls it
#   jobs(search)                   a list of jobs, which may be empty; or NULL to pass the search by
#   absorb(search, jobs, results)  the search with those results taken in
# The stage has left the list by then, so `absorb` can add stages or drop them. It may also give an
# object, such as a fit or an error, in the search's place, which ends it.

#' Take some searches through their stages, side by side
#'
#' One round of the runner holds the next jobs of them all. What a search does next depends only on
#' its own results, never on timing or on the others.
#' @param searches A list of searches, in which `NULL` and objects count as ended.
#' @param run A function from `with_runner()`.
#' @return That list. Each search has the names of the stages that had jobs for it, as `ran`.
#' @noRd
run_stages <- function(searches, run) {
  repeat {
    searches <- lapply(searches, with_waiting_jobs)
    waiting <- which(vapply(searches, has_stages, NA))
    if (length(waiting) == 0) {
      return(searches)
    }
    # A round has one kind of job.
    kinds <- vapply(searches[waiting], function(search) trains_network(search$waiting[[1]]), NA)
    waiting <- waiting[kinds == kinds[1]]
    jobs <- lapply(searches[waiting], `[[`, "waiting")
    # The candidates of a selection ask for the same jobs with one class, which are run once.
    first <- first_identical(jobs)
    own <- unique(first)
    results <- run(do.call(c, unname(jobs[own])), searches[[waiting[1]]]$stages[[1]]$label)
    results <- split(results, rep(own, lengths(jobs[own])))[match(first, own)]
    searches[waiting] <- Map(after_stage, searches[waiting], results)
  }
}

#' @param search A search, or what has taken its place.
#' @noRd
has_stages <- function(search) !is.object(search) && length(search$stages) > 0

#' A search at its next stage that has jobs to run, with those as `waiting`
#' @inheritParams has_stages
#' @noRd
with_waiting_jobs <- function(search) {
  while (has_stages(search) && length(search$waiting) == 0) {
    search$waiting <- search$stages[[1]]$jobs(search)
    if (is.null(search$waiting)) {
      search$stages[[1]] <- NULL
    } else if (length(search$waiting) == 0) {
      search <- after_stage(search, list())
    }
  }
  search
}

#' @inheritParams has_stages
#' @param results A list: those of its waiting jobs.
#' @noRd
after_stage <- function(search, results) {
  stage <- search$stages[1]
  jobs <- search$waiting
  search$stages[[1]] <- search$waiting <- NULL
  search$ran <- setdiff(c(search$ran, if (length(jobs) > 0) names(stage)), "")
  stage[[1]]$absorb(search, jobs, results)
}

#' For each of some values, the position of the first that is identical to it
#' @param values A list.
#' @noRd
first_identical <- function(values) {
  vapply(values, function(value) Position(function(other) identical(other, value), values), 0L)
}
