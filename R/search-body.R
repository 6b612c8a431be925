# The last rival of the mixture that EM found: classes that share a deep body, trained on the
# mixture's likelihood itself. Like the audit, it is scored on folds that took no part in its fit.
# A class's density is the average of its members' densities, and the gate averages their logits.

#' A few members try each of some candidates
#'
#' Long training is tried only where the data have rewarded a little more of it.
#' @param round A string: one of the policy's `rounds`.
#' @noRd
body_screening_stage <- function(round) {
  policy <- search_policy$body
  numbers <- policy$rounds[[round]]
  new_stage(
    label = "Trying a shared body",
    jobs = function(plan, progress) {
      scores <- progress$body$scores
      if (is.null(scores) || scores[length(scores)] > max(scores) - policy$longer_margin) {
        rows <- length(plan$sample)
        members <- plan$folds$members
        folds <- seq_len(min(members, ceiling(members * (policy$screening_rows / rows))))
        fold_members(body_candidates(rows)[numbers], plan, folds, policy$screening_members)
      }
    },
    absorb = function(plan, progress, runs) {
      runs <- split(runs, vapply(runs, function(run) run$candidate$number, 0))
      found <- vapply(runs, function(own) score_body(plan, own)$score %||% -Inf, 0)
      scores <- unname(c(progress$body$scores, found))
      best <- which.max(
        scores - policy$trendless_cost * !policy$candidates$trend[seq_along(scores)]
      )
      runs <- if (best %in% numbers) runs[[match(best, numbers)]] else progress$body$runs
      revised(progress, body = list(scores = scores, number = best, runs = runs))
    }
  )
}

#' Several members of the best candidate for every fold, if more of them could make it win
#' @noRd
body_member_stage <- function() {
  new_stage(
    label = "Training a shared body",
    jobs = function(plan, progress) {
      body <- progress$body
      if (beats_em(plan, progress, body$scores[body$number] + search_policy$body$most_gain)) {
        number <- body$number %||% plan$choices[[1]]$body$number
        jobs <- fold_members(body_candidates(length(plan$sample))[number], plan)
        seeds <- function(runs) vapply(runs, `[[`, 0, "seed")
        jobs[!seeds(lapply(jobs, `[[`, "run")) %in% seeds(body$runs)]
      }
    },
    absorb = function(plan, progress, runs) {
      progress$body$found <- score_body(plan, c(progress$body$runs, runs))
      progress
    }
  )
}

#' The one comparison of a body with what EM found. A refit of a body has no choice to make.
#' @param plan,progress Lists: a search's.
#' @param score A number: the body's log-likelihood a held-out row.
#' @noRd
beats_em <- function(plan, progress, score) {
  !plan$tuned || isTRUE(score > progress$held_out[["mixture"]])
}

#' A search that goes on with its body, if that has won, and otherwise with EM
#' @param search A search.
#' @noRd
with_better_of_body <- function(search) {
  plan <- search$plan
  progress <- search$progress
  body <- progress$body$found
  if (is.null(body)) {
    return(search)
  }
  run <- body_run(plan, progress$runs[[1]], body)
  run$start <- nrow(progress$starts) + 1L
  sound <- all(run$sizes >= class_floor(plan, FALSE))
  won <- beats_em(plan, progress, if (sound) body$score - search_policy$body$margin)
  status <- if (won) "alive" else "dropped early"
  progress$starts[run$start, ] <- list("shared body", status, length(run$trace), run$score)
  if (!won) {
    stages <- c(stages_for(plan, "body_yardstick"), search$stages)
    return(revised(search, progress = progress, stages = stages))
  }
  if (plan$audited) {
    progress <- with_held_out(plan, progress, "mixture", body)
  }
  stages <- stages_for(plan, body_stages$finish)
  revised(search, progress = promote_rival(progress, run), stages = stages)
}

#' The yardstick gets a body too, or what a varying spread gains would be put down to the classes
#' @noRd
body_yardstick_stage <- function() {
  new_stage(
    label = "Checking one class",
    jobs = function(plan, progress) {
      winner <- body_candidates(length(plan$sample))[progress$body$number]
      fold_members(winner, one_class_plan(plan))
    },
    absorb = function(plan, progress, runs) {
      body <- score_body(one_class_plan(plan), runs)
      better <- isTRUE(body$score > max(progress$held_out["one_class"], -Inf, na.rm = TRUE))
      if (better) with_held_out(plan, progress, "one_class", body) else progress
    }
  )
}

#' Where the search had only a sample, a body that has won is trained again, larger, on all rows
#' @noRd
body_all_rows_stage <- function() {
  new_stage(
    label = "Fitting all rows",
    jobs = function(plan, progress) {
      policy <- search_policy$body
      turns <- draw_uniform(length(plan$weights), plan$seed, "validation")
      fold <- deal_folds(turns, length(turns), used = plan$weights > 0)
      held <- min(policy$calibration_rows, max(fold) %/% 10)
      winner <- body_candidates(max(fold))[progress$body$found$candidate$number]
      seeds <- draw_seeds(policy$final_members, plan$seed, "starts")
      body_jobs(plan, winner, which(fold > held), which(fold > 0 & fold <= held), seeds)
    },
    absorb = function(plan, progress, runs) {
      body <- score_body(plan, runs)
      if (!is.null(body)) {
        progress$runs[[1]] <- body_run(plan, progress$runs[[1]], body)
      }
      progress
    }
  )
}

#' Whether a plan is to choose a body, or to refit one
#'
#' Members are trained on repeated rows in place of weights, so those must be small whole numbers
#' @param plan A list from `new_plan()`.
#' @noRd
tries_body <- function(plan) {
  chooses <- plan$tuned && plan$audited && length(plan$sample) >= search_policy$body$fewest_rows
  (chooses || !is.null(plan$choices[[1]]$body)) &&
    isTRUE(plan$model$may_share_body) &&
    plan$k > 1 &&
    plan$folds$members > 2 &&
    is.null(plan[["y"]]) &&
    is_whole(plan$weights) &&
    mean(plan$weights) <= 3
}

#' The run of a shared body
#' @inheritParams tries_body
#' @param run A run: the best that there was.
#' @param body A list from `score_body()`.
#' @noRd
body_run <- function(plan, run, body) {
  terms <- body_terms(plan, body$members, plan$sample)
  weights <- plan$weights[plan$sample]
  run$posterior <- terms$classify(body$shift)$posterior
  run$sizes <- colSums(run$posterior * weights)
  variances <- colSums(run$posterior * weights * terms$variance(body$shift)) / run$sizes
  run$body <- c(
    body[c("members", "shift")],
    list(shares = run$sizes / sum(run$sizes), log_spread = round(log(variances) / 2, 6))
  )
  chosen <- list(
    number = body$candidate$number,
    text = candidate_text(body$candidate),
    members = length(body$members)
  )
  run$choices <- lapply(run$choices, replace, "body", list(chosen))
  run$score <- (body$score + log(plan$model$link_scaling$scale)) * sum(weights)
  run$trace <- -body$loss * sum(weights)
  run$converged <- TRUE
  replace(with_structure(run, plan$structure, plan), "trace", list(run$trace))
}
