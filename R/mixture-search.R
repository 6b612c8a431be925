#' Find the mixture of each problem
#'
#' The problems go through the stages together, so that one call of the runner holds the jobs of
#' all. What happens next depends only on results, never on timing.
#' @param problems A list from `new_problem()`.
#' @param run A function from `with_runner()`.
#' @return The problems. Each has its answer as `runs[[1]]`, perhaps with fewer classes than asked
#'   for, or else an `error`.
#' @noRd
search_mixtures <- function(problems, run) {
  compared <- which(vapply(problems, function(problem) problem$audited && problem$k > 1, NA))
  searched <- run_stages(
    c(problems, lapply(problems[compared], one_class_problem)),
    search_stages(),
    run
  )
  singles <- searched[-seq_along(problems)]
  problems <- searched[seq_along(problems)]
  for (i in seq_along(compared)) {
    problems[[compared[i]]]$single <- singles[[i]]$runs[1][[1]]
  }
  problems <- run_stages(problems, list(audit_stage(), finish_stage()), run)
  repeat {
    revived <- vapply(problems, function(problem) isTRUE(problem$revived), NA)
    if (!any(revived)) {
      break
    }
    problems[revived] <- run_stages(problems[revived], list(finish_stage()), run)
  }
  problems <- run_stages(problems, list(refit_stage()), run)
  stuck <- vapply(
    problems,
    function(problem) {
      problem$shrinks && !is.null(problem$dead_end) && is.null(problem$error)
    },
    NA
  )
  if (any(stuck)) {
    problems[stuck] <- search_mixtures(lapply(problems[stuck], with_one_class_fewer), run)
  }
  problems
}

#' @inheritParams search_mixtures
#' @param stages A list. Each stage has a `label`; `jobs(problem)`, which gives `NULL` to pass the
#'   problem by; and `absorb(problem, runs)`.
#' @noRd
run_stages <- function(problems, stages, run) {
  for (stage in stages) {
    jobs <- lapply(unname(problems), function(problem) {
      if (is.null(problem$dead_end)) stage$jobs(problem)
    })
    involved <- which(!vapply(jobs, is.null, NA))
    owner <- factor(rep(seq_along(problems), lengths(jobs)), seq_along(problems))
    jobs <- as.list(do.call(c, jobs))
    results <- run(jobs, stage$label)
    # A job lost with its worker says nothing about the mixture, and leaving it out would change it.
    fatal <- c("nnmix_worker_lost", "nnmix_memory", "nnmix_engine", "nnmix_shared_data")
    lost <- Find(function(result) inherits(result, fatal), results)
    if (!is.null(lost)) {
      stop(lost)
    }
    runs <- split(Map(as_run, jobs, results), owner)
    problems[involved] <- Map(stage$absorb, problems[involved], runs[involved])
  }
  problems
}

search_stages <- function() {
  c(
    list(pilot_stage(), start_stage(), race_stage()),
    lapply(1:2, crossing_stage),
    lapply(tuning_rounds[1:2], tuning_stage),
    list(settle_stage()),
    lapply(tuning_rounds[-(1:2)], tuning_stage)
  )
}

# One class gives the starts their residuals, and linear mixtures give networks some of theirs.
pilot_stage <- function() {
  list(
    label = "Preparing the starts",
    jobs = function(problem) {
      kinds <- start_kinds(problem)
      if (problem$k == 1 || all(kinds == "given") && !problem$audited) {
        return(NULL)
      }
      pilot <- em_job(
        one_class_problem(problem),
        list(start = 1L, choices = problem$choices[1]),
        if (problem$heavy) 2 else 10,
        start = rep(1L, length(problem$sample)),
        with_outputs = TRUE
      )
      if (
        is_exact(problem$model) ||
          !"linear" %in% kinds && !problem$audited ||
          !affords_linear(problem$model)
      ) {
        return(list(pilot))
      }
      twin <- linear_problem(problem)
      twin[c("exact", "restarts")] <- list(TRUE, 10L)
      twin[c("members", "group_folds", "row_folds")] <- NULL
      c(list(pilot), start_jobs(twin, 40))
    },
    absorb = function(problem, runs) {
      problem$pilot <- runs[[1]]
      linear <- Filter(function(run) is.null(run$error) && run$lost == 0, ranked(runs[-1]))
      scores <- vapply(linear, `[[`, 0, "score")
      problem$linear <- utils::head(linear[c(TRUE, diff(scores) < -1)[seq_along(linear)]], 2)
      problem
    }
  )
}

#' @param problem A list.
#' @param iterations A number.
#' @noRd
start_jobs <- function(problem, iterations) {
  starts <- make_starts(problem, problem$pilot, problem$linear)
  template <- em_job(problem, list(start = 1L, choices = problem$choices), iterations)
  seeds <- draw_seeds(length(starts), problem$seed, "stages")
  lapply(seq_along(starts), function(i) {
    job <- template
    job$core[c("start", "seed")] <- list(starts[[i]], seeds[i])
    job$run$start <- i
    job
  })
}

start_stage <- function() {
  list(
    label = "Trying starts",
    jobs = function(problem) start_jobs(problem, if (problem$heavy) 6 else 25),
    absorb = function(problem, runs) {
      problem$pilot <- NULL
      problem$starts <- data.frame(
        kind = if (problem$k == 1) rep("one class", length(runs)) else start_kinds(problem),
        status = "alive",
        iterations = 0L,
        score = NA_real_
      )
      problem$classes <- list()
      keep_leaders(problem, runs, max(3, length(runs) / 3))
    }
  )
}

race_stage <- function() {
  list(
    label = "Running the best starts",
    jobs = function(problem) {
      if (length(problem$runs) == 1 && !problem$tuned && !problem$audited) {
        return(NULL)
      }
      iterations <- if (problem$exact) 200 else 40
      lapply(unfinished(problem), em_job, problem = problem, if (problem$heavy) 6 else iterations)
    },
    absorb = function(problem, runs) {
      # Linear runs on a sample have still to be run on all rows, which is what costs.
      linear_finalists <- if (sample_is_whole(problem)) Inf else 2
      keep_leaders(problem, runs, if (problem$exact) linear_finalists else 1)
    }
  )
}

# After new networks are chosen, the classes move to suit them.
settle_stage <- function() {
  list(
    label = "Refining the classes",
    jobs = function(problem) {
      if (problem$tuned && length(unfinished(problem)) > 0) {
        list(em_job(problem, problem$runs[[1]], 30))
      }
    },
    absorb = function(problem, runs) take_if_sound(problem, runs[[1]])
  )
}

finish_stage <- function() {
  list(
    label = "Finishing",
    jobs = function(problem) {
      whole <- sample_is_whole(problem)
      runs <- if (whole) unfinished(problem) else problem$runs
      lapply(runs, function(run) {
        # Scores on the sample cannot be set beside those on all rows.
        if (!whole) {
          run$trace <- NULL
        }
        effort <- if (problem$exact || problem$heavy || problem$large) 1 else 2
        em_job(problem, run, Inf, everyone = TRUE, effort = effort, first_effort = effort)
      })
    },
    absorb = function(problem, runs) {
      if (problem$exact) keep_leaders(problem, runs, Inf) else Reduce(take_if_sound, runs, problem)
    }
  )
}

# Last, the networks learn from the groups that they had held out. The classes and the spreads stay
# as cross-fitting left them, and so does the score.
refit_stage <- function() {
  list(
    label = "Fitting all rows",
    jobs = function(problem) {
      if (problem$exact) {
        return(NULL)
      }
      averaged <- "hidden" %in% unlist(lapply(model_parts(problem$model), `[[`, "open"))
      best <- problem$runs[[1]]
      job <- em_job(
        problem,
        best,
        1,
        everyone = TRUE,
        group_folds = NULL,
        row_folds = NULL,
        keep_spreads = TRUE,
        fixed = 1,
        start = if (nrow(best$posterior) == sum(problem$weights > 0)) best$posterior,
        members = if (averaged) problem$members else 1L
      )
      # With a tuned penalty it is safe to converge. Otherwise stopping early was the safeguard.
      lengthen <- function(part) {
        if (
          problem$tuned && identical(part$optimizer$name, "lbfgs") && !is.null(part$shrinkage$lasso)
        ) {
          part$m_steps <- 200L
        } else if (!is.null(part$m_steps)) {
          part$m_steps <- 2L * part$m_steps
        }
        part
      }
      job$core$experts <- lapply(job$core$experts, lengthen)
      job$core$gate <- lengthen(job$core$gate)
      list(job)
    },
    absorb = function(problem, runs) {
      if (is.null(runs[[1]]$error)) {
        problem$runs[[1]]$state <- runs[[1]]$state
      }
      problem
    }
  )
}

#' @param runs A list of runs.
#' @param problem A list.
#' @noRd
ranked <- function(runs) runs[order(-signif(vapply(runs, `[[`, 0, "score"), 11))]

unfinished <- function(problem) {
  most <- problem$model$control$max_iterations %||% Inf
  Filter(function(run) !run$converged && length(run$trace) < most, problem$runs)
}

# A late run that loses a class hands back its best iteration from before the loss.
take_if_sound <- function(problem, run) {
  if (
    is.null(run$error) &&
      (problem$k == 1 ||
        min(run$sizes) >= class_floor(problem, nrow(run$posterior) > length(problem$sample)))
  ) {
    run$converged <- run$converged || run$lost > 0
    run$lost <- 0
    if (run_status(run, problem) %in% c("alive", "no spread")) problem$runs <- list(run)
  }
  problem
}

#' Note how some runs fared, and keep the best that are sound
#' @inheritParams ranked
#' @param count A number: how many to keep.
#' @noRd
keep_leaders <- function(problem, runs, count) {
  numbers <- function(runs) vapply(runs, `[[`, 0L, "start")
  runs <- ranked(c(runs, problem$runs[!numbers(problem$runs) %in% numbers(runs)]))
  status <- vapply(runs, run_status, "", problem)
  # A class without spread is believed only when nothing else is left.
  sound <- which(status == if ("alive" %in% status) "alive" else "no spread")
  kept <- utils::head(sound, min(ceiling(count), length(sound)))
  status[sound] <- "dropped early"
  status[kept] <- "alive"
  problem$starts[numbers(runs), c("status", "iterations", "score")] <- list(
    status,
    vapply(runs, function(run) length(run$trace), 0L),
    vapply(runs, `[[`, 0, "score")
  )
  for (run in runs[sound]) {
    if (nrow(run$posterior) == length(problem$sample) && problem$restarts > 1) {
      problem$classes[[run$start]] <- max.col(run$posterior, "first")
    }
  }
  problem$runs <- runs[kept]
  problem$reserve <- c(if (problem$exact) runs[setdiff(sound, kept)], problem$reserve)
  # If all the leaders have come to grief, the starts that were dropped early get their turn.
  problem$revived <- length(kept) == 0 && length(problem$reserve) > 0
  if (problem$revived) {
    problem$runs <- problem$reserve
    problem$reserve <- NULL
    problem$starts$status[numbers(problem$runs)] <- "alive"
  }
  if (length(problem$runs) > 0) {
    return(problem)
  }
  lost <- unlist(lapply(runs, function(run) if (is.null(run$error)) which.min(run$sizes)))
  problem$dead_end <- which.max(tabulate(c(lost, integer()), problem$k))
  if (is.null(lost) || problem$k == 1) {
    problem$error <- runs[[1]]$error
  }
  problem
}

#' @param problem A list whose search met a dead end.
#' @noRd
with_one_class_fewer <- function(problem) {
  model <- problem$model
  smaller <- new_problem(
    with_classes(model, problem$k - 1L, if (model$named) problem$dead_end),
    problem$rows,
    problem$seed,
    problem$weights,
    problem$arguments$restarts,
    validated = problem$arguments$validated,
    audited = problem$arguments$audited
  )
  smaller$y <- problem$y
  smaller$survivors <- if (model$named) {
    (problem$survivors %||% seq_len(problem$k))[-problem$dead_end]
  }
  smaller$first_attempt <- problem$first_attempt %||% problem$starts
  smaller
}
