# What the user left open of the structure is chosen with the experts held still, so a candidate
# costs no training. Its variances are fitted to the experts' out-of-fold residuals in four fifths
# of the groups, and scored on the rest in turn.

#' @param candidates A function of a plan and the present structure, which gives a list of them.
#' @noRd
structure_stage <- function(candidates) {
  new_stage(
    label = "Choosing how groups vary",
    jobs = function(plan, progress) {
      best <- progress$runs[[1]]
      structures <- c(list(plan$structure, best$structure), candidates(plan, best$structure))
      structures <- unique(lapply(structures, tidy_structure, plan))
      if (length(structures) > 1) lapply(structures, structure_job, plan, best)
    },
    absorb = function(plan, progress, runs) {
      winner <- choose_structure(plan, runs)
      best <- progress$runs[[1]]
      if (is.null(winner) || identical(winner$structure, best$structure)) {
        return(progress)
      }
      revised(
        progress,
        runs = list(revised(winner, trace = best$trace, converged = FALSE, unit_scores = NULL))
      )
    }
  )
}

#' The values that each open part of a structure can take
#' @param plan A list from `new_plan()`.
#' @noRd
structure_options <- function(plan) {
  within <- plan$model$within
  spreads <- lapply(c(0L, seq_along(within$dispersion$names)), function(count) {
    lapply(unique(c(0L, count)), function(own) list(spread_effects = count, serial_effects = own))
  })
  common <- list(character(), c("random", "serial"), c("random", "serial", "dispersion"))
  options <- list(
    random = lapply(c(0L, seq_along(within$random$names)), function(count) list(random = count)),
    serial = list(list(serial = FALSE), list(serial = TRUE)),
    dispersion = do.call(c, spreads),
    common = lapply(common, function(parts) {
      list(common = replace(plain_structure()$common, parts, TRUE))
    })
  )
  options[within$open]
}

#' Every combination of the options, but for spreads of odd degree
#' @inheritParams structure_options
#' @param structure A list: the present structure.
#' @noRd
all_structures <- function(plan, structure) {
  highest <- min(2, length(plan$model$within$dispersion$names))
  structures <- list(structure)
  for (options in structure_options(plan)) {
    options <- Filter(function(option) all(option$spread_effects %in% c(0, highest)), options)
    structures <- do.call(
      c,
      lapply(structures, function(one) lapply(options, utils::modifyList, x = one))
    )
  }
  structures
}

# The structures that differ from the present one in one part.
neighbouring_structures <- function(plan, structure) {
  lapply(do.call(c, unname(structure_options(plan))), utils::modifyList, x = structure)
}

#' One spelling for structures that are the same model
#' @inheritParams all_structures
#' @noRd
tidy_structure <- function(structure, plan) {
  if (!structure$serial) {
    structure$serial_effects <- 0L
  }
  if ("common" %in% plan$model$within$open) {
    dependent <- !is_plain(replace(structure, "common", plain_structure()["common"]))
    present <- c(
      structure$random > 0,
      structure$serial,
      dependent && has_spread(family_of(plan$model))
    )
    structure$common <- structure$common & present & plan$k > 1
  }
  structure
}

#' @inheritParams all_structures
#' @param best A run.
#' @noRd
structure_job <- function(structure, plan, best) {
  policy <- search_policy$structure
  if (!identical(structure, best$structure)) {
    best$state$classes <- lapply(best$state$classes, function(class) {
      revised(class, variance = starting_variance(structure, family_of(plan$model), class$variance))
    })
  }
  em_job(
    plan,
    revised(best, structure = structure, trace = NULL),
    if (plan$k == 1) 1 else policy$iterations,
    start = best$posterior,
    keep_means = TRUE,
    validate = TRUE,
    patience = 0,
    effort = policy$effort,
    first_effort = policy$first_effort
  )
}

#' The candidate that predicts best. The first is the simplest, and stays unless it clearly loses.
#' @inheritParams structure_options
#' @param runs A list of runs with `unit_scores`.
#' @return A run, or `NULL` if none is sound.
#' @noRd
choose_structure <- function(plan, runs) {
  policy <- search_policy$structure
  scores <- vapply(
    runs,
    function(run) {
      if (!run_status(run, plan) %in% c("alive", "no spread")) {
        return(NA_real_)
      }
      sum(run$unit_scores) - policy$parameter_cost * count_variances(run$structure, plan$model)
    },
    0
  )
  if (!any(is.finite(scores))) {
    return(NULL)
  }
  winner <- runs[[which.max(scores)]]
  if (!is.finite(scores[1])) {
    return(winner)
  }
  gains <- winner$unit_scores - runs[[1]]$unit_scores
  error <- sqrt(length(gains) * stats::var(gains))
  clear <- sum(gains) > min(policy$errors * error, policy$sure_gain, na.rm = TRUE)
  if (clear) winner else runs[[1]]
}
