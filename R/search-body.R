# The last rival of the mixture that EM found: classes that share a deep body, trained on the
# mixture's likelihood itself. Like the audit, it is scored on folds that took no part in its fit.
# A class's density is the average of its members' densities, and the gate averages their logits.

#' The brief candidates need nothing that the search finds
#' @noRd
body_foresight_stage <- function() {
  policy <- search_policy$body
  list(later = "brief_bodies", foresee = function(plan, progress) {
    cells <- as.double(length(plan$index)) * length(plan$model$inputs$x$scaling$scale)
    if (cells <= policy$foreseen_cells) screening_jobs(plan, policy$rounds$brief)
  })
}

#' A few members try each of some candidates. The best goes on if more of them could make it win.
#'
#' Long training is tried only where the data have rewarded a little more of it.
#' @param round A string: one of the policy's `rounds`.
#' @noRd
body_screening_stage <- function(round) {
  policy <- search_policy$body
  numbers <- policy$rounds[[round]]
  list(
    label = "Trying a shared body",
    jobs = function(plan, progress) {
      scores <- progress$body_scores
      wanted <- isTRUE(is.finite(progress$held_out["mixture"])) &&
        (is.null(scores) || scores[length(scores)] > max(scores) - policy$longer_margin)
      if (wanted) progress$foreseen[[paste0(round, "_bodies")]] %||% screening_jobs(plan, numbers)
    },
    absorb = function(plan, progress, runs) {
      runs <- split(runs, vapply(runs, function(run) run$candidate$number, 0))
      found <- vapply(runs, function(own) score_body(plan, own)$score %||% -Inf, 0)
      scores <- unname(c(progress$body_scores, found))
      best <- which.max(
        scores - policy$trendless_cost * !policy$candidates$trend[seq_along(scores)]
      )
      progress <- revised(progress, body_scores = scores)
      if (!best %in% numbers || scores[best] + policy$most_gain < progress$held_out[["mixture"]]) {
        return(progress)
      }
      revised(progress, body = list(number = best, runs = runs[[match(best, numbers)]]))
    }
  )
}

#' @inheritParams tries_body
#' @param numbers An integer vector: rows of the policy's `candidates`.
#' @return A list of jobs, or `NULL` if the plan has no body to choose.
#' @noRd
screening_jobs <- function(plan, numbers) {
  policy <- search_policy$body
  rows <- length(plan$sample)
  if (tries_body(plan) && plan$tuned && plan$audited && rows >= policy$fewest_rows) {
    members <- plan$folds$members
    folds <- seq_len(min(members, ceiling(members * (policy$screening_rows / rows))))
    fold_members(body_candidates(rows)[numbers], plan, folds, policy$screening_members)
  }
}

#' Several members for every fold. A refit of a mixture that shares a body has no choice to make.
#' @noRd
body_stage <- function() {
  list(
    label = "Training a shared body",
    jobs = function(plan, progress) {
      number <- progress$body$number %||% if (tries_body(plan)) plan$choices[[1]]$body$number
      if (is.null(number)) {
        return(NULL)
      }
      rows <- length(plan$sample)
      jobs <- fold_members(body_candidates(rows)[number], plan)
      seeds <- function(runs) vapply(runs, `[[`, 0, "seed")
      jobs[!seeds(lapply(jobs, `[[`, "run")) %in% seeds(progress$body$runs)]
    },
    absorb = function(plan, progress, runs) {
      body <- score_body(plan, c(progress$body$runs, runs))
      if (is.null(body)) {
        return(progress)
      }
      run <- body_run(plan, progress$runs[[1]], body)
      run$start <- nrow(progress$starts) + 1L
      progress$starts[run$start, ] <- list("shared body", "alive", length(run$trace), run$score)
      needed <- sum(progress$held_out["mixture"], search_policy$body$margin)
      sound <- all(run$sizes >= class_floor(plan, FALSE))
      if (!is.null(progress$body) && !(sound && body$score > needed)) {
        progress$starts$status[run$start] <- "dropped early"
        return(progress)
      }
      if (plan$audited) {
        progress$held_out["mixture"] <- body$score
      }
      promote_rival(progress, run)
    }
  )
}

#' The yardstick gets the same freedom, or the body's gain would be put down to the classes
#' @noRd
body_yardstick_stage <- function() {
  list(
    label = "Checking one class",
    jobs = function(plan, progress) {
      if (has_body(progress) && !is.null(progress$body)) {
        winner <- body_candidates(length(plan$sample))[progress$body$number]
        fold_members(winner, one_class_plan(plan))
      }
    },
    absorb = function(plan, progress, runs) {
      scores <- c(progress$held_out["one_class"], score_body(one_class_plan(plan), runs)$score)
      progress$held_out["one_class"] <- sort(scores, decreasing = TRUE)[1]
      progress
    }
  )
}

#' Where the search had only a sample, a body that has won is trained again, larger, on all rows
#' @noRd
body_finish_stage <- function() {
  list(
    label = "Fitting all rows",
    jobs = function(plan, progress) {
      if (!has_body(progress) || sample_is_whole(plan)) {
        return(NULL)
      }
      policy <- search_policy$body
      rows <- draw_order(length(plan$weights), plan$seed, "validation")
      rows <- rows[plan$weights[rows] > 0]
      held <- seq_len(min(policy$calibration_rows, length(rows) %/% 10))
      winner <- body_candidates(length(rows))[progress$runs[[1]]$choices[[1]]$body$number]
      seeds <- draw_seeds(policy$final_members, plan$seed, "starts")
      body_jobs(plan, winner, sort(rows[-held]), sort(rows[held]), seeds)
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

#' Members are trained on repeated rows in place of weights, so those must be small whole numbers
#' @param plan A list from `new_plan()`.
#' @noRd
tries_body <- function(plan) {
  isTRUE(plan$model$may_share_body) &&
    plan$k > 1 &&
    plan$folds$members > 2 &&
    is.null(plan[["y"]]) &&
    is_whole(plan$weights) &&
    mean(plan$weights) <= 3
}

#' Whether the search's answer is a shared body, which EM then leaves alone
#' @param progress A list: a search's.
#' @noRd
has_body <- function(progress) !is.null(progress$runs[[1]][["body"]])

#' The run of a shared body
#' @inheritParams tries_body
#' @param run A run: the best that there was.
#' @param body A list from `score_body()`.
#' @noRd
body_run <- function(plan, run, body) {
  terms <- body_terms(plan, body$members, plan$sample)
  weights <- plan$weights[plan$sample]
  run$posterior <- exp(log_softmax(terms$joint(body$shift)))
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
  run
}
