# The stages that run the starts and keep the leaders.

# One class, tuned as the mixture is, is its yardstick. It also gives the starts their structure.
one_class_stage <- function() {
  list(
    plan = function(plan, progress) {
      wanted <- plan$audited || plan$chooses || is_anchored(plan$choices)
      if (wanted && plan$k > 1) one_class_plan(plan)
    },
    absorb = function(search, found) {
      search$progress <- revised(search$progress, single = found$progress$runs[1][[1]])
      search
    }
  )
}

# One class gives the starts their residuals, and linear mixtures give networks some of theirs.
pilot_stage <- function() {
  twin <- search_policy$twin
  list(
    label = "Preparing the starts",
    jobs = function(plan, progress) {
      kinds <- start_kinds(plan)
      if (plan$k == 1 || all(kinds == "given") && !plan$audited && is_plain(plan$structure)) {
        return(NULL)
      }
      pilot <- em_job(
        one_class_plan(plan),
        new_run(one_class_plan(plan), progress),
        budget(plan, "pilot_iterations"),
        start = rep(1L, length(plan$sample)),
        with_outputs = TRUE
      )
      wanted <- !is_exact(plan$model) && ("linear" %in% kinds || plan$audited)
      if (!wanted || !affords_linear(plan$model)) {
        return(list(pilot))
      }
      linear <- revised(
        linear_plan(plan),
        in_sample = TRUE,
        restarts = twin$restarts,
        folds = no_folds()
      )
      c(list(pilot), start_jobs(linear, progress, iterations_under(twin, pilot$run$structure)))
    },
    absorb = function(plan, progress, runs) {
      linear <- Filter(function(run) is.null(run$error) && run$lost == 0, ranked(runs[-1]))
      differs <- c(TRUE, diff(vapply(linear, `[[`, 0, "score")) < -twin$gap)[seq_along(linear)]
      revised(progress, pilot = runs[[1]], linear = utils::head(linear[differs], twin$kept))
    }
  )
}

#' @param plan,progress Lists: a search's.
#' @param iterations A number.
#' @noRd
start_jobs <- function(plan, progress, iterations) {
  starts <- make_starts(plan, progress$pilot, progress$linear)
  template <- em_job(plan, new_run(plan, progress), iterations)
  seeds <- draw_seeds(length(starts), plan$seed, "stages")
  lapply(seq_along(starts), function(i) {
    job <- template
    job$core <- revised(job$core, start = starts[[i]], seed = seeds[i])
    job$run$start <- i
    job
  })
}

# Where linear experts have many coefficients, a few starts go first. If enough agree, that is all.
first_start_stage <- function() {
  policy <- search_policy$first_starts
  list(
    label = "Trying starts",
    jobs = function(plan, progress) {
      expert <- plan$model$experts[[1]]
      wanted <- is_exact(plan$model) &&
        is.null(plan$arguments$restarts) &&
        plan$restarts > policy$count &&
        prod(expert$shape, expert$outputs) >= policy$coefficients
      if (wanted) {
        start_jobs(plan, progress, budget(plan, "start_iterations"))[seq_len(policy$count)]
      }
    },
    absorb = function(plan, progress, runs) revised(progress, first_starts = runs)
  )
}

#' Whether enough runs have found the classes of the best
#' @param runs A list of runs.
#' @param plan A list from `new_plan()`.
#' @noRd
enough_agree <- function(runs, plan) {
  policy <- search_policy$first_starts
  sound <- ranked(Filter(function(run) run_status(run, plan) == "alive", runs))
  classes <- lapply(sound, function(run) max.col(run$posterior, "first"))
  agreement <- vapply(classes, function(own) adjusted_rand(own, classes[[1]]), 0)
  sum(agreement > policy$rand, na.rm = TRUE) >= policy$agreeing
}

start_stage <- function() {
  list(
    label = "Trying starts",
    jobs = function(plan, progress) {
      if (enough_agree(progress$first_starts, plan)) {
        return(list())
      }
      jobs <- start_jobs(plan, progress, budget(plan, "start_iterations"))
      jobs[seq_along(jobs) > length(progress$first_starts)]
    },
    absorb = function(plan, progress, runs) {
      runs <- c(progress$first_starts, runs)
      starts <- data.frame(
        kind = if (plan$k == 1) "one class" else start_kinds(plan)[seq_along(runs)],
        status = rep("alive", length(runs)),
        iterations = 0L,
        score = NA_real_
      )
      race <- search_policy$race
      unsure <- !plan$in_sample &&
        is.null(plan$rows$group) &&
        !gains_clearly(ranked(runs)[[1]], plan, progress)
      one_in <- if (unsure) race$unsure_one_in else race$one_in
      progress <- revised(progress, starts = starts, first_starts = NULL)
      keep_leaders(plan, progress, runs, max(race$fewest, length(runs) / one_in))
    }
  )
}

race_stage <- function() {
  # A run that has all but stopped can be ranked already. The winner converges later.
  rough <- function(plan) !plan$in_sample && is.null(plan$model$control$tolerance)
  list(
    label = "Running the best starts",
    jobs = function(plan, progress) {
      if (length(progress$runs) > 1 || is_selective(plan) || plan$audited) {
        lapply(unfinished(plan, progress), function(run) {
          job <- em_job(plan, run, budget(plan, "race_iterations"))
          if (rough(plan)) {
            job$core <- revised(job$core, tolerance = search_policy$race$tolerance)
          }
          job
        })
      }
    },
    absorb = function(plan, progress, runs) {
      if (rough(plan)) {
        runs <- lapply(runs, replace, "converged", FALSE)
      }
      finalists <- if (sample_is_whole(plan)) {
        budget(plan, "finalists")
      } else {
        search_policy$sampled_finalists
      }
      keep_leaders(plan, progress, runs, if (plan$in_sample) finalists else 1)
    }
  )
}

# After new networks are chosen, the classes move to suit them.
settle_stage <- function() {
  list(
    label = "Refining the classes",
    jobs = function(plan, progress) {
      if (is_selective(plan) && length(unfinished(plan, progress)) > 0) {
        list(em_job(plan, progress$runs[[1]], search_policy$settle_iterations))
      }
    },
    absorb = function(plan, progress, runs) take_if_sound(plan, progress, runs[[1]])
  )
}

finish_stage <- function() {
  list(
    label = "Finishing",
    jobs = function(plan, progress) {
      if (!plan$final || has_body(progress)) {
        return(NULL)
      }
      whole <- sample_is_whole(plan)
      effort <- if (plan$large) 1 else budget(plan, "finish_effort")
      lapply(if (whole) unfinished(plan, progress) else progress$runs, function(run) {
        # Scores on the sample cannot be set beside those on all rows.
        if (!whole) {
          run$trace <- NULL
        }
        em_job(plan, run, Inf, everyone = TRUE, effort = effort, first_effort = effort)
      })
    },
    absorb = function(plan, progress, runs) {
      if (plan$in_sample) {
        return(keep_leaders(plan, progress, runs, Inf))
      }
      Reduce(function(progress, run) take_if_sound(plan, progress, run), runs, progress)
    },
    again = function(progress) progress$revived
  )
}

# Last, the networks learn from the groups that they had held out. The classes and the spreads stay
# as cross-fitting left them, and so does the score.
refit_stage <- function() {
  list(
    label = "Fitting all rows",
    jobs = function(plan, progress) {
      wanted <- plan$final && !plan$in_sample && !has_body(progress)
      if (wanted) list(refit_job(plan, progress$runs[[1]]))
    },
    absorb = function(plan, progress, runs) {
      if (is.null(runs[[1]]$error)) {
        progress$runs[[1]]$state <- runs[[1]]$state
      }
      progress
    }
  )
}

#' @param plan A list from `new_plan()`.
#' @param best A run.
#' @noRd
refit_job <- function(plan, best) {
  averaged <- "hidden" %in% unlist(lapply(model_parts(plan$model), `[[`, "open"))
  job <- em_job(
    plan,
    best,
    1,
    everyone = TRUE,
    group_folds = NULL,
    row_folds = NULL,
    keep_spreads = TRUE,
    fixed = 1,
    start = if (nrow(best$posterior) == sum(plan$weights > 0)) best$posterior,
    members = if (averaged) plan$folds$members else 1L
  )
  lengthen <- function(part) {
    penalised <- !is.null(part$shrinkage$lasso %||% part$shrinkage$anchor)
    if (plan$tuned && identical(part$optimizer$name, "lbfgs") && penalised) {
      part$m_steps <- search_policy$refit$tuned_steps
    } else if (!is.null(part$m_steps)) {
      part$m_steps <- search_policy$refit$factor * part$m_steps
    }
    part
  }
  job$core <- revised(
    job$core,
    experts = lapply(job$core$experts, lengthen),
    gate = lengthen(job$core$gate)
  )
  job
}

# If no start kept all its classes, the search begins again with one fewer.
fewer_classes_stage <- function() {
  list(
    plan = function(plan, progress) {
      if (plan$shrinks && !is.null(progress$dead_end) && is.null(progress$error)) {
        smaller_plan(plan, progress)
      }
    },
    absorb = function(search, found) found
  )
}
