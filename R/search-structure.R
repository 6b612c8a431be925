# What the user left open of the structure is chosen from the best run.
#
# Networks are held still, so a candidate costs no training unless it transforms the response. Its
# variances are fitted to the experts' out-of-fold residuals in four fifths of the groups, and
# scored on the rest in turn.

#' @param candidates A function of a plan and the present structure, which gives a list of them.
#' @param trains A flag: whether the networks go on training under every candidate.
#' @noRd
structure_stage <- function(candidates, trains = FALSE) {
  new_stage(
    label = "Choosing how groups vary",
    jobs = function(plan, progress) {
      best <- progress$runs[[1]]
      first <- list(if (trains) best$structure else plan$structure, best$structure)
      structures <- unique(lapply(c(first, candidates(plan, best$structure)), tidy_structure, plan))
      if (length(structures) > 1) lapply(structures, structure_job, plan, best, trains)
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
  curves <- spread_curves(within$dispersion)
  counts <- c(0:curves, curves + cumsum(tabulate(as.integer(within$dispersion$predictors$power))))
  spreads <- lapply(unique(counts), function(count) {
    lapply(unique(c(0L, count)), function(own) list(spread_effects = count, serial_effects = own))
  })
  common <- list(character(), c("random", "serial"))
  if (!plan$in_sample) {
    common <- c(common, list(c("random", "serial", "dispersion")))
  }
  terms <- if (!plan$costly) {
    unique(pmin(search_policy$structure$terms, NCOL(within$transform$basis)))
  }
  options <- list(
    random = lapply(c(0L, seq_along(within$random$names)), function(count) list(random = count)),
    serial = list(list(serial = FALSE), list(serial = TRUE)),
    volatility = list(list(volatility = NULL), list(volatility = TRUE)),
    dispersion = do.call(c, spreads),
    transform = lapply(c(list(NULL), terms), function(count) list(transform = count)),
    family = list(list(family = NULL), list(family = freer_family(), transform = NULL)),
    common = lapply(common, function(parts) {
      list(common = replace(plain_structure()$common, parts, TRUE))
    })
  )
  # A model whose family was chosen is no longer Gaussian.
  settled <- if (!is_gaussian(family_of(plan$model))) c("transform", "family")
  options[setdiff(intersect(within$open, names(options)), settled)]
}

#' Every combination of some parts' options
#' @param options A list from `structure_options()`.
#' @param structure A list: the present structure.
#' @noRd
combined_structures <- function(options, structure) {
  structures <- list(structure)
  for (part in options) {
    structures <- do.call(
      c,
      lapply(structures, function(one) lapply(part, utils::modifyList, x = one))
    )
  }
  structures
}

# The parts that give heavy tails or skew.
shaping_parts <- c("volatility", "transform", "family")

#' The Gaussian structures. A spread is quadratic in time, or else has the predictors.
#' @inheritParams structure_options
#' @inheritParams combined_structures
#' @noRd
all_structures <- function(plan, structure) {
  options <- structure_options(plan)
  options[shaping_parts] <- NULL
  curves <- spread_curves(plan$model$within$dispersion)
  if (curves > 0) {
    wanted <- function(option) option$spread_effects %in% c(0, min(2, curves))
    options$dispersion <- Filter(wanted, options$dispersion)
  }
  combined_structures(options, structure)
}

# The present one with any of those parts.
freer_structures <- function(plan, structure) {
  options <- structure_options(plan)
  options$transform <- utils::head(options$transform, 2)
  combined_structures(options[names(options) %in% shaping_parts], structure)
}

# The structures that differ from the present one in one part.
neighbouring_structures <- function(plan, structure) {
  options <- structure_options(plan)
  # A transformation gains terms only once it has some.
  if (!is_transformed(structure)) {
    options$transform <- utils::head(options$transform, 2)
  }
  lapply(do.call(c, unname(options)), utils::modifyList, x = structure)
}

#' One spelling for structures that are the same model
#' @inheritParams all_structures
#' @noRd
tidy_structure <- function(structure, plan) {
  if (!structure$serial) {
    structure$serial_effects <- 0L
  }
  if (is_transformed(structure)) {
    structure$family <- NULL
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
  optional <- setdiff(names(structure), names(plain_structure()))
  structure[c(names(plain_structure()), sort(optional, method = "radix"))]
}

#' A run to go on with under another structure
#' @param run A run.
#' @inheritParams all_structures
#' @noRd
with_structure <- function(run, structure, plan) {
  if (!identical(structure, run$structure)) {
    run$state$classes <- lapply(run$state$classes, function(class) {
      revised(class, variance = starting_variance(structure, family_of(plan$model), class$variance))
    })
  }
  revised(run, structure = structure, trace = NULL)
}

#' @inheritParams all_structures
#' @inheritParams structure_stage
#' @param best A run.
#' @noRd
structure_job <- function(structure, plan, best, trains = FALSE) {
  policy <- search_policy$structure
  job <- em_job(
    plan,
    with_structure(best, structure, plan),
    if (plan$k == 1) 1 else policy$iterations,
    start = best$posterior,
    keep_means = TRUE,
    validate = TRUE,
    patience = 0,
    effort = policy$effort,
    first_effort = policy$first_effort
  )
  if (!trains && identical(structure$transform, best$structure$transform)) {
    return(job)
  }
  do.call(with_keys, c(list(job, keep_means = FALSE), policy$training))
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
      structure <- run$structure
      # Without a spread there are only the effects' few variances. Akaike's criterion then
      # estimates what holding out does, and one odd group sways it less.
      if (!has_spread(family_of(plan$model))) {
        return(run$score - count_variances(structure, plan$model))
      }
      freedoms <- sum(shaping_parts %in% names(structure)) +
        (structure$spread_effects > spread_curves(plan$model$within$dispersion))
      sum(run$unit_scores) -
        policy$parameter_cost * count_variances(structure, plan$model) -
        policy$freedom_cost * freedoms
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
  clear <- sum(gains) > min(chance_gain(gains), policy$sure_gain, na.rm = TRUE)
  if (clear) winner else runs[[1]]
}

#' The most that chance would give as the total of some gains
#' @param gains A numeric vector, one a unit.
#' @noRd
chance_gain <- function(gains) {
  search_policy$structure$errors * sqrt(length(gains) * stats::var(gains))
}

#' The structure that a mixture's starts begin with
#'
#' It is one class's where groups have levels of their own, which would otherwise become classes.
#' Without those, skew and volatility are most often the trace of the classes themselves. So is a
#' spread that follows the predictors, in any case.
#' @inheritParams structure_options
#' @param single A run with one class, or `NULL`.
#' @noRd
starting_structure <- function(plan, single) {
  if (!plan$chooses || is.null(single) || !structure_policy(single$structure)$own_levels) {
    return(plan$structure)
  }
  counts <- c("spread_effects", "serial_effects")
  curves <- spread_curves(plan$model$within$dispersion)
  replace(single$structure, counts, lapply(single$structure[counts], min, curves))
}
