# A panel of fifty groups cannot teach each class a network of its own. So where a group's rows are
# tied, the best start has rivals whose classes share the one-class network: each begins as that
# network, and in place of the usual penalty is drawn back to it. The audit decides between them.

sharing_stage <- function() {
  policy <- search_policy$sharing
  list(
    label = "Trying classes that share a network",
    jobs = function(plan, progress) {
      if (!can_share(plan, progress)) {
        return(NULL)
      }
      best <- progress$runs[[1]]
      features <- start_features(plan, progress$pilot)
      seed <- draw_seeds(1, plan$seed, "starts")
      starts <- c(
        list(best$posterior),
        lapply(policy$starts, start_classes, 1, features, plan, seed)
      )
      grid <- expand.grid(start = seq_along(starts), pull = seq_along(policy$pulls))
      Map(
        function(start, pull) {
          choice <- c(progress$single$choices[[1]], anchor = policy$pulls[pull])
          choices <- replace(best$choices, seq_len(plan$k), list(choice))
          run <- new_run(plan, progress, choices, progress$single$structure)
          run$start <- nrow(progress$starts) + pull
          em_job(plan, run, policy$iterations, start = starts[[start]])
        },
        grid$start,
        grid$pull
      )
    },
    absorb = function(plan, progress, runs) {
      sound <- ranked(Filter(function(run) run_status(run, plan) == "alive", runs))
      sound <- sound[!duplicated(vapply(sound, `[[`, 0L, "start"))]
      numbered <- Map(revised, sound, start = nrow(progress$starts) + seq_along(sound))
      revised(progress, rivals = numbered)
    }
  )
}

#' @param plan,progress Lists: a search's.
#' @noRd
can_share <- function(plan, progress) {
  plan$tuned &&
    classes_can_be_alike(plan, progress) &&
    "penalty" %in% plan$model$experts[[1]]$open &&
    ties_rows(progress$single$structure) &&
    sample_is_whole(plan) &&
    length(audit_folds(plan)) > 0
}

#' Whether the user has left it possible for every class to begin as the one-class network
#' @inheritParams can_share
#' @noRd
classes_can_be_alike <- function(plan, progress) {
  model <- plan$model
  !is.null(progress$single) &&
    !model$spread_output &&
    !model$named &&
    !plan$costly &&
    !is.null(model$experts[[1]]$network$template) &&
    !is_exact(model) &&
    is.null(plan$start)
}

#' @param choices A list with a choice for each part.
#' @noRd
is_anchored <- function(choices) !is.null(choices[[1]]$anchor)
