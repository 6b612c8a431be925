# The one way to choose a network from data. A search passes through stages. Each stage asks for
# some members to be trained, as jobs for the runner, and then draws its conclusions. So searches
# run side by side on any backend, and give the same bits on each.

#' Whether `fit()` has anything to choose for a network on a formula
#' @param object A network or a fit.
#' @param options A list from `training_options()`.
#' @noRd
leaves_choice <- function(object, options) {
  template <- object$template
  !is.null(template) &&
    !template$linear &&
    is.null(object$optimizer) &&
    options$open &&
    !options$format_1 &&
    any(vapply(template[c("hidden", "activation", "penalty")], is.null, NA))
}

#' Whether a network's formula may turn factors with very many levels into codes
#' @inheritParams leaves_choice
#' @noRd
takes_indexed_factors <- function(object, options) {
  leaves_choice(object, options) && is.null(object$template$hidden)
}

#' Train some jobs' networks, choosing for each whatever it leaves open
#' @param jobs A list of jobs from `new_fit_job()`.
#' @param data A list from `training_data()`.
#' @param run A function from `with_runner()`.
#' @param check A flag: whether to test the first choice on held-out clusters. One speaks for all.
#' @return A list of fits and error conditions.
#' @noRd
train_networks <- function(jobs, data, run, check = TRUE) {
  fits <- vector("list", length(jobs))
  open <- which(!vapply(jobs, function(job) is.null(job$open), NA))
  # A few at a time, since each search holds all its members until it ends.
  for (group in split(open, (seq_along(open) - 1) %/% 16)) {
    searches <- lapply(jobs[group], new_choice, data)
    fits[group] <- run_choices(searches, data, run, check && group[1] == open[1])
  }
  plain <- vapply(fits, is.null, NA)
  fits[plain] <- Map(
    function(job, result) if (inherits(result, "error")) result else finish_fit(job, result),
    jobs[plain],
    if (any(plain)) run(jobs[plain], "Fitting networks")
  )
  fits
}

#' Begin a search
#' @param job A list from `new_fit_job()`, whose `open` is a network with a template.
#' @inheritParams train_networks
#' @return A list; an error condition; or `NULL`, if there are too few rows to choose on. The list's
#'   `members` has, for each of its `candidates`, a list by fold, and `scores` each one's loss on
#'   the `screening` folds. `linear` is the best linear candidate, and `kept` those still in the
#'   running.
#' @noRd
new_choice <- function(job, data) {
  fit <- job$fit
  rows <- job$core$plan$rows %||% seq_len(nrow(data$x))
  rows <- rows[training_weights(fit, data, rows, job$core$plan$class_weights) > 0]
  fold <- deal_folds(data, rows, choice_policy$folds, fit$seed)
  distinct <- attr(fold, "distinct")
  folds <- min(choice_policy$folds, distinct)
  codes <- length(fit$blueprint$indexed)
  named <- !is.null(data$group)
  if (folds < 2 || (if (named) length(rows) else distinct) < choice_policy$fewest_rows) {
    return(if (codes > 0) new_condition("There are too few rows for factors with so many levels."))
  }
  list(
    job = job,
    template = job$open$template,
    rows = rows,
    fold = as.vector(fold),
    folds = folds,
    group = data$group[rows],
    screening = screening_folds(folds, if (named) distinct else length(rows)),
    seeds = draw_seeds(folds + 1, fit$seed, "starts"),
    columns = if (is.null(job$open$template$hidden)) {
      y <- if (!predicts_labels(fit)) encode_response(fit, data$y, nrow(data$x), data$y_name)
      survey_columns(survey_sample(data$x, y, rows, fit[["scaling"]], codes))
    },
    score = link_scorer(job, data),
    candidates = list(),
    members = list(),
    scores = double(),
    kept = integer()
  )
}

#' The first folds, as many as hold out enough to judge by
#' @param folds An integer: how many there are.
#' @param count An integer: the independent rows or units in all.
#' @param enough A number: how many of them are wanted.
#' @noRd
screening_folds <- function(folds, count, enough = choice_policy$screening_rows) {
  seq_len(min(folds, ceiling(folds * enough / count)))
}

#' A search's stages
#'
#' Each is a list of two functions of a search that return it. `plan` sets its `trials`: a data
#' frame of the `candidate` and `fold` of each member to train. `absorb` runs once they are in.
#' @param search A list from `new_choice()`.
#' @noRd
choice_stages <- function(search) {
  screen <- function(candidates, absorb) {
    list(plan = function(search) add_candidates(search, candidates(search)), absorb = absorb)
  }
  complete <- list(plan = plan_other_folds, absorb = identity)
  template <- search$template
  fit <- search$job$fit
  rows <- length(search$rows)
  if (is.null(template$hidden)) {
    return(list(
      screen(function(search) linear_candidates(template), keep_best_linear),
      complete,
      screen(
        function(search) deep_candidates(template, fit, rows, search$columns$percentiles),
        drop_losers
      ),
      complete
    ))
  }
  list(
    screen(function(search) shaped_candidates(template, fit, rows), keep_best),
    screen(
      function(search) shaped_candidates(template, fit, rows, search$candidates[[search$kept]]),
      keep_best
    ),
    list(plan = function(search) plan_trials(search, search$kept, 0L), absorb = identity)
  )
}

#' Take some searches through their stages, side by side
#' @param searches A list of what `new_choice()` returns.
#' @inheritParams train_networks
#' @return A list with a fit in the place of each search, or the error that ended it.
#' @noRd
run_choices <- function(searches, data, run, check) {
  going <- function() which(vapply(searches, function(one) is.list(one) && !is.object(one), NA))
  attempt <- function(code) tryCatch(code, nnmix_error = identity)
  finish <- function(search, check) {
    fit <- finish_choice(search)
    if (check) {
      check_choice_on_clusters(search, fit, data, run)
    }
    fit
  }
  stage <- 0
  while (length(live <- going()) > 0) {
    stage <- stage + 1
    stages <- lapply(searches[live], choice_stages)
    searches[live] <- Map(function(search, own) own[[stage]]$plan(search), searches[live], stages)
    jobs <- lapply(searches[live], function(search) {
      candidates <- search$candidates[search$trials$candidate]
      Map(member_job, list(search)[length(candidates) > 0], candidates, search$trials$fold)
    })
    results <- if (any(lengths(jobs) > 0)) run(do.call(c, jobs), "Choosing networks")
    results <- split(as.list(results), factor(rep(live, lengths(jobs)), live))
    searches[live] <- Map(
      function(search, own, jobs, results, check) {
        attempt({
          search <- own[[stage]]$absorb(add_members(search, jobs, results, data$x))
          if (stage == length(own)) finish(search, check) else search
        })
      },
      searches[live],
      stages,
      jobs,
      results,
      check & live == 1
    )
  }
  searches
}

#' Plan a member for each of some candidates and folds
#' @inheritParams choice_stages
#' @param candidates,folds Integer vectors.
#' @noRd
plan_trials <- function(search, candidates, folds) {
  search$trials <- list2DF(list(
    candidate = rep(candidates, each = length(folds)),
    fold = rep(folds, length(candidates))
  ))
  search
}

#' Plan to screen those of some candidates that are new
#' @inheritParams choice_stages
#' @param candidates A list of candidates.
#' @noRd
add_candidates <- function(search, candidates) {
  settings <- function(candidate) candidate[names(candidate) != "last_epoch"]
  known <- lapply(search$candidates, settings)
  candidates <- Filter(function(new) !any(vapply(known, identical, NA, settings(new))), candidates)
  added <- length(known) + seq_along(candidates)
  search$candidates[added] <- candidates
  search$members[added] <- list(vector("list", search$folds))
  search$kept <- c(search$kept, added)
  plan_trials(search, added, search$screening)
}

#' Plan the members that the kept candidates still lack
#' @inheritParams choice_stages
#' @noRd
plan_other_folds <- function(search) {
  search <- plan_trials(search, search$kept, seq_len(search$folds))
  lacking <- vapply(unlist(search$members[search$kept], FALSE), is.null, NA)
  search$trials <- search$trials[lacking, ]
  search
}

#' Take in a stage's results, and score the candidates that are new. One that diverges is dropped.
#' @inheritParams choice_stages
#' @param jobs,results Lists, with an entry for each of the search's `trials`.
#' @param x A matrix, or columns: the predictors of all rows.
#' @noRd
add_members <- function(search, jobs, results, x) {
  for (i in seq_along(jobs)) {
    candidate <- search$trials$candidate[i]
    fold <- search$trials$fold[i]
    if (inherits(results[[i]], "error")) {
      search$kept <- setdiff(search$kept, candidate)
      needed <- length(search$kept) == 0 || identical(candidate, search$linear)
      if (needed || !inherits(results[[i]], "nnmix_diverged")) stop(results[[i]])
    } else if (fold == 0) {
      search$refit <- list(job = jobs[[i]], result = results[[i]])
    } else {
      search$members[[candidate]][[fold]] <- finish_member(jobs[[i]], results[[i]], x)
    }
  }
  for (candidate in search$kept[is.na(search$scores[search$kept])]) {
    search <- score_candidate(search, candidate)
  }
  search
}

#' Score a candidate on the screening folds, and plan to stop it early if it overfits
#'
#' It is then trained again up to the epoch that suits all folds, since each fold's own best would
#' flatter it. Where members are averaged, much of their overfitting cancels, so the fully trained
#' ones stay in the running too.
#' @inheritParams choice_stages
#' @param number An integer: the candidate.
#' @noRd
score_candidate <- function(search, number) {
  candidate <- search$candidates[[number]]
  members <- search$members[[number]][search$screening]
  link <- held_out_link(members)
  rows <- held_out_rows(search, search$screening)
  averaged <- !is.null(candidate$steps)
  score <- search$score(link, rows)
  search$scores[number] <- if (averaged) {
    search$score(link * calibration(search, link, rows), rows)
  } else {
    score
  }
  curve <- mean_history(members)$val_loss
  best <- which.min(curve)
  given_up <- length(curve) < candidate$epochs
  overfits <- best < choice_policy$early_share * candidate$epochs
  # Dropout of our own choosing is there to let training run its course.
  wanted <- given_up || overfits && candidate$dropout == search$template$dropout
  if (candidate$optimizer$name == "lbfgs" || !wanted) {
    return(search)
  }
  if (averaged && !given_up) {
    number <- length(search$candidates) + 1L
    search$kept <- c(search$kept, number)
  }
  search$candidates[[number]] <- replace(candidate, "last_epoch", best)
  search$members[[number]] <- vector("list", search$folds)
  search$scores[number] <- score - (curve[length(curve)] - curve[best])
  search
}

#' The factor on the logits that gives held-out labels their best probabilities. For numbers, 1.
#' @inheritParams choice_stages
#' @param link A matrix of predictions.
#' @param rows An integer vector: their rows.
#' @noRd
calibration <- function(search, link, rows) {
  if (!predicts_labels(search$job$fit)) {
    return(1)
  }
  factors <- choice_policy$logit_factors
  factors[which.min(vapply(factors, function(factor) search$score(link * factor, rows), 0))]
}

#' @param fit A network with a loss.
#' @noRd
predicts_labels <- function(fit) loss_activation(fit$loss) %in% c("sigmoid", "softmax")

#' The rows that some folds hold out, fold after fold
#' @inheritParams choice_stages
#' @param folds An integer vector.
#' @noRd
held_out_rows <- function(search, folds) {
  unlist(lapply(folds, function(fold) search$rows[search$fold == fold]))
}

#' How many units the screening folds hold out, or `NULL` if the formula names none
#' @inheritParams choice_stages
#' @noRd
held_out_units <- function(search) {
  if (!is.null(search$group)) length(unique(search$group[search$fold %in% search$screening]))
}

#' @inheritParams choice_stages
#' @noRd
keep_best <- function(search) {
  search$kept <- search$kept[which.min(search$scores[search$kept])]
  search
}

#' @inheritParams choice_stages
#' @noRd
keep_best_linear <- function(search) {
  search <- keep_best(search)
  search$linear <- if (length(search$kept) > 0) search$kept
  search
}

#' Drop the deep candidates that still lack members, and trail by more than chance would explain
#' @inheritParams choice_stages
#' @noRd
drop_losers <- function(search) {
  scores <- search$scores[search$kept]
  held <- held_out_units(search) %||% sum(search$fold %in% search$screening)
  margin <- 2 * abs(min(scores)) / sqrt(held)
  complete <- vapply(search$members[search$kept], function(own) all(lengths(own) > 0), NA)
  search$kept <- search$kept[complete | scores <= min(scores) + margin]
  search
}
