# One class, tuned as the mixture is, is its yardstick. It also gives the starts their structure.
# Its last round of tuning is a stage apart: where the starts can do without it, it waits until the
# audit needs it, and meanwhile gives idle threads some work. That changes no result.

one_class_stage <- function() {
  list(
    search = function(plan, progress) {
      wanted <- plan$audited || plan$chooses || is_anchored(plan$choices)
      if (wanted && plan$k > 1) new_search(one_class_plan(plan))
    },
    takes = function(names) names != "retune_penalty",
    absorb = absorb_one_class
  )
}

#' @param late A flag: whether this stage is the one for rounds that wait.
#' @return A stage: see `search_stages()`.
#' @noRd
one_class_retuning_stage <- function(late) {
  list(
    search = function(plan, progress) one_class_to_retune(plan, progress, late),
    takes = function(names) names == "retune_penalty",
    absorb = absorb_one_class
  )
}

one_class_foresight_stage <- function() {
  list(later = "retune_one_class_late", foresee = function(plan, progress) {
    search <- one_class_to_retune(plan, progress, late = TRUE)
    if (!is.null(search)) search_stages()$retune_penalty$jobs(search$plan, search$progress)
  })
}

#' The search with one class, if its last round is due
#'
#' Starts need that round if they begin from the one class's state, or if there are no groups, since
#' they are then held against its score.
#' @param plan,progress Lists: a search's.
#' @inheritParams one_class_retuning_stage
#' @noRd
one_class_to_retune <- function(plan, progress, late) {
  if (!plan$tuned || is.null(progress$single)) {
    return(NULL)
  }
  waits <- !is.null(plan$rows$group) && is.null(new_run(plan, progress)$state)
  if (waits == late) new_search(one_class_plan(plan), runs = list(progress$single))
}

#' @param search,found Lists: a search, and its search with one class.
#' @noRd
absorb_one_class <- function(search, found) {
  search$progress <- revised(search$progress, single = found$progress$runs[1][[1]])
  search
}
