# The start of a search whose classes and penalties are known.
#
# A class's penalty was chosen for networks that already had its curve and its spread. New ones
# start flat and with a wide spread, beside which that penalty is so heavy that they may stay flat.
# So they first learn the given classes under the light penalty of a search's starts.

warm_up_stage <- function() {
  new_stage(
    label = "Preparing the refits",
    jobs = function(plan, progress) {
      light <- Map(lightened_choice, plan$choices, model_parts(plan$model), plan$costly)
      if (!identical(light, plan$choices)) {
        plan$choices <- light
        iterations <- search_policy$warm_up_iterations
        job <- start_jobs(plan, progress, iterations)[[1]]
        list(with_keys(job, iterations = iterations, fixed = iterations, smallest_class = 0))
      }
    },
    absorb = function(plan, progress, runs) {
      revised(progress, runs = Filter(function(run) is.null(run$error), runs))
    }
  )
}

warm_start_stage <- function() {
  new_stage(
    label = "Refitting",
    jobs = function(plan, progress) {
      jobs <- start_jobs(plan, progress, budget(plan, "start_iterations"))
      warm <- progress$runs[1][[1]]
      if (is.null(warm)) jobs else lapply(jobs, with_state, warm$state)
    },
    absorb = absorb_starts
  )
}

#' @param choice A named list: what was chosen for a part.
#' @param part A list from `new_part()`.
#' @param costly A flag: see `new_plan()`.
#' @noRd
lightened_choice <- function(choice, part, costly) {
  if (!is.null(choice$penalty) && is.null(choice$anchor)) {
    choice$penalty <- min(choice$penalty, first_choice(part, costly)$penalty)
  }
  choice
}
