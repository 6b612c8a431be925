# Cross-fitting flatters a mixture. A row helps to set its neighbours' responsibilities, and they
# train the network that predicts it, so classes can hold rows together that merely agree by chance.
# The audit removes that echo. For each fold it fits the mixture afresh, by cross-fitting within the
# other folds, and scores the fold that took no part. That figure is the one that is reported.
#
# It also decides between the best start and its plainest rival: one common curve, whose classes
# differ at first only in spread. That rival has little echo, so its own score is fair.

#' The problem with one class that goes with a problem
#' @param problem A list.
#' @noRd
one_class_problem <- function(problem) {
  problem[c("model", "k", "restarts")] <- list(with_classes(problem$model, 1), 1L, 1L)
  problem$choices <- problem$choices[1]
  problem$start <- NULL
  problem
}

#' The problem with linear experts that goes with a problem
#' @param problem A list.
#' @noRd
linear_problem <- function(problem) {
  problem$model <- linear_twin(problem$model)
  problem[c("start", "pilot", "linear")] <- NULL
  problem
}

audit_stage <- function() {
  list(
    label = "Checking on held-out groups",
    jobs = function(problem) {
      if (!problem$audited || problem$k == 1) {
        return(NULL)
      }
      best <- problem$runs[[1]]
      # With a single hold-out, or folds that split groups, there is nothing to nest.
      folds <- if (problem$members > 2 && !is.null(problem$group_folds)) seq_len(problem$members)
      jobs <- stats::setNames(lapply(folds, audit_job, problem, best), rep("fold", length(folds)))
      jobs$common <- common_curve_job(problem)
      if (length(problem$linear) > 0) {
        run <- list(start = 1L, choices = best$choices)
        jobs$linear <- em_job(
          linear_problem(problem),
          run,
          10,
          start = problem$linear[[1]]$posterior
        )
      }
      jobs
    },
    absorb = absorb_audit
  )
}

#' @param fold An integer.
#' @param problem A list.
#' @param best A run.
#' @noRd
audit_job <- function(fold, problem, best) {
  inner <- function(folds) if (!is_exact(problem$model)) (folds - (folds > fold)) * (folds != fold)
  out <- problem$group_folds == fold
  em_job(
    problem,
    afresh(best),
    40,
    start = best$posterior[!out[problem$sample], , drop = FALSE],
    fixed = 1,
    patience = 0,
    effort = 2,
    first_effort = 10,
    smallest_class = 0,
    group_weights = replace(problem$sample_weights, out, 0),
    members = if (is_exact(problem$model)) 1L else problem$members - 1L,
    group_folds = inner(problem$group_folds),
    row_folds = inner(problem$row_folds)
  )
}

#' @param problem A list.
#' @noRd
common_curve_job <- function(problem) {
  model <- problem$model
  single <- problem$single
  possible <- has_spread(model$family) &&
    !model$spread_output &&
    !model$named &&
    !problem$heavy &&
    !is.null(model$experts[[1]]$network$template) &&
    !is_exact(model) &&
    is.null(problem$start)
  if (!possible || is.null(single)) {
    return(NULL)
  }
  k <- problem$k
  state <- list(
    experts = rep(single$state$experts, k),
    shape = rep(single$state$shape, k),
    log_spread = single$state$log_spread + seq(-0.4, 0.4, length.out = k),
    shares = k:1 / sum(k:1),
    shared = single$state$shared
  )
  choices <- replace(problem$runs[[1]]$choices, seq_len(k), single$choices)
  em_job(problem, list(start = nrow(problem$starts) + 1L, choices = choices, state = state), 5)
}

#' @param problem A list.
#' @param runs A list of runs, named as `audit_stage()` named their jobs.
#' @noRd
absorb_audit <- function(problem, runs) {
  on_sample <- function(run) {
    if (is.finite(run$score %||% NA)) per_row(run$score, problem, problem$sample_weights) else NA
  }
  folds <- runs[names(runs) == "fold"]
  audit <- if (length(folds) > 0) audit_score(problem, folds)
  score <- audit$score %||% on_sample(problem$runs[[1]])
  # The audit starts from classes that the echo made. Without groups, where the echo is strong,
  # about half as much is left in it as it removes.
  removed <- min(max(on_sample(problem$runs[[1]]) - score, 0, na.rm = TRUE), 0.15)
  echo_left <- if (is.null(problem$rows$group) && !is_exact(problem$model)) {
    round(removed / 2, 3)
  } else {
    0
  }
  # With more rows than the sample had, the echo is smaller too.
  if (sample_is_whole(problem) && !is.null(audit$shift)) {
    problem$spread_shift <- audit$shift + echo_left
  }
  common <- runs$common
  if (!is.null(common)) {
    status <- run_status(common, problem)
    # With groups the audit errs low, since its networks had fewer rows to learn from.
    margin <- 2 / length(problem$sample) + if (is.null(problem$rows$group)) -echo_left else 0.02
    wins <- status == "alive" && isTRUE(on_sample(common) > score + margin)
    problem$starts[common$start, ] <- list(
      "common curve",
      sub("alive", "dropped early", status),
      length(common$trace),
      common$score
    )
    if (wins) {
      problem$starts$status[problem$runs[[1]]$start] <- "dropped early"
      problem$runs <- list(common)
      problem$classes[[common$start]] <- max.col(common$posterior, "first")
      score <- on_sample(common)
      problem$spread_shift <- NULL
    }
  }
  problem$held_out <- c(
    mixture = score,
    one_class = on_sample(problem$single),
    linear = if (is_exact(problem$model)) score else on_sample(runs$linear)
  )
  problem
}

#' Score each fold under the mixture that was fitted without it
#' @inheritParams absorb_audit
#' @return A list: the log-likelihood a row, `score`, and the `shift` of all log spreads that would
#'   have raised it most. The echo makes spreads too small, and this puts them right.
#' @noRd
audit_score <- function(problem, runs) {
  if (!all(vapply(runs, function(run) is.null(run$error), NA))) {
    return(list(score = NA_real_))
  }
  shifts <- if (has_spread(problem$model$family) && !is_exact(problem$model)) (-5:15) / 50 else 0
  scores <- Reduce(
    `+`,
    lapply(seq_along(runs), function(fold) {
      mixture <- new_mixture(problem$model, runs[[fold]], problem$seed, averaged = TRUE)
      rows <- rows_of_groups(problem, problem$sample[problem$group_folds[problem$sample] == fold])
      prior <- log_shares(mixture, rows)
      parts <- class_parts(mixture, rows)
      vapply(
        shifts,
        function(shift) {
          widen <- function(part) replace(part, "log_spread", list(part$log_spread + shift))
          classify_groups(mixture, rows, prior, lapply(parts, widen))$total
        },
        0
      )
    })
  )
  rows <- sum(frequencies(problem$rows)$rows * problem$sample_weights[problem$index])
  list(score = scores[shifts == 0] / rows, shift = shifts[which.max(scores)])
}

#' @param problem A list.
#' @param groups An integer vector.
#' @noRd
rows_of_groups <- function(problem, groups) {
  wanted <- which(problem$index %in% groups)
  rows <- lapply(problem$rows[names(problem$rows) != "x"], take_rows, wanted)
  c(rows, list(x = read_rows(problem$rows$x, wanted)))
}
