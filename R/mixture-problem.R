# A `problem` is one mixture to be found: a model, a seed, and a weight for each group, which is how
# folds and resamples share one copy of the data. It holds the search's progress:
#   exact   whether its scores are the likelihood of all its rows, with none held out
#   runs    the starts still alive, best first: the core's results, with their `start` and `choices`
#   starts  a data frame with the fate of every start

#' @param model A list from `specify_mixture()`.
#' @param rows A list of rows.
#' @param seed An integer.
#' @param weights A numeric vector, one a group.
#' @param restarts An integer, or `NULL`.
#' @param start A matrix of responsibilities, groups by classes, or `NULL`.
#' @param choices A list with a choice for each part, which turns tuning off. Or `NULL`.
#' @param validated A flag: whether groups are held out. By default, only for networks.
#' @param audited A flag: whether to work out honest held-out figures. By default, if there is a
#'   search among networks.
#' @param shrinks A flag: whether to try fewer classes if no start keeps them all.
#' @noRd
new_problem <- function(
  model,
  rows,
  seed,
  weights = frequencies(rows)$groups,
  restarts = NULL,
  start = NULL,
  choices = NULL,
  validated = NULL,
  audited = NULL,
  shrinks = TRUE
) {
  arguments <- list(restarts = restarts, validated = validated, audited = audited)
  validated <- validated %||% (!is_exact(model) && model$control$folds > 1)
  control <- model$control
  index <- group_index(rows)
  sizes <- tabulate(index)
  problem <- list(
    model = model,
    rows = rows,
    index = index,
    seed = seed,
    weights = weights,
    exact = !validated,
    k = length(model$experts),
    start = start,
    shrinks = shrinks,
    arguments = arguments
  )
  # One start of an exact model takes all rows, in no order.
  whole <- !validated &&
    (restarts %||% if (is.null(start)) 0 else 1) == 1 &&
    is_exact(model) &&
    !isTRUE(audited)
  order <- if (whole) seq_along(weights) else draw_order(length(weights), seed, "subsample")
  if (min(weights) == 0) {
    order <- order[weights[order] > 0]
  }
  reached <- cumsum(sizes[order])
  taken <- max(sum(reached <= control$search_rows), min(length(order), 20 * problem$k))
  problem$heavy <- sum(reached[taken]) * row_work(model) > 1e7
  problem$restarts <- restarts %||%
    if (!is.null(start) || problem$k == 1) {
      1L
    } else if (is_exact(model)) {
      30L * problem$k
    } else if (problem$heavy) {
      4L
    } else {
      12L
    }
  if (problem$k == 1 && is_exact(model)) {
    problem$restarts <- 1L
  }
  problem$choices <- choices %||% lapply(model_parts(model), first_choice, problem$heavy)
  problem$tuned <- is.null(choices) &&
    control$tune &&
    validated &&
    length(unlist(lapply(model_parts(model), `[[`, "open"))) > 0
  problem$audited <- audited %||% (validated && (problem$restarts > 1 || problem$tuned))
  if (problem$restarts == 1 && !problem$tuned && !problem$audited) {
    taken <- length(order)
  }
  everyone <- taken == length(order)
  problem$sample <- sort(if (everyone) order else order[seq_len(taken)])
  problem$sample_weights <- if (everyone) {
    as.double(weights)
  } else {
    replace(weights, -problem$sample, 0)
  }
  problem$large <- sum(reached[length(order)]) > 10 * control$search_rows
  c(problem, if (validated) plan_folds(problem, order))
}

#' @param problem A list.
#' @noRd
sample_is_whole <- function(problem) length(problem$sample) == sum(problem$weights > 0)

#' The multiplications that the costliest network spends on a row
#' @param model A list.
#' @noRd
row_work <- function(model) {
  layers_work <- function(layers, shape) {
    work <- 0
    for (traced in trace_shapes(layers, shape)) {
      places <- prod(traced$shape[-length(traced$shape)])
      work <- work + places * sum(vapply(traced$weights, prod, 0))
    }
    work
  }
  max(vapply(
    model_parts(model),
    function(part) {
      if (part$linear) {
        0
      } else {
        layers_work(part_network(part, first_choice(part, FALSE))$layers, part$shape)
      }
    },
    0
  ))
}

#' Who holds out what
#'
#' Each fold has its own network, unless the networks are so heavy that there is just one, with a
#' tenth of the groups held out. Groups stay whole, unless they are too few for every class to be
#' learnt without some of them; their rows are then dealt out instead.
#' @param problem A list.
#' @param order An integer vector: the groups with weight, in random order.
#' @noRd
plan_folds <- function(problem, order) {
  members <- problem$model$control$folds
  members <- if (members == 1) mixture_control()$folds else members
  deal <- function(order, count, folds) {
    replace(integer(count), order, rep_len(folds, length(order)))
  }
  if (length(order) > (if (problem$heavy) 20 else 4) * problem$k || is.null(problem$rows$group)) {
    pattern <- if (problem$heavy) c(1L, integer(9)) else seq_len(members)
    folds <- deal(order, length(problem$weights), pattern)
    return(list(members = max(pattern), group_folds = folds, row_folds = folds[problem$index]))
  }
  # A group's score sums over its rows, so here every row must be held out by someone.
  rows <- draw_order(length(problem$index), problem$seed, "folds")
  list(
    members = members,
    row_folds = deal(rows[order(problem$index[rows])], length(rows), seq_len(members))
  )
}

#' A job for the runner: a stretch of EM
#' @param problem A list.
#' @param run A list: the run to go on with, or for a new start its `start` number and `choices`.
#' @param iterations A number: at most this many more.
#' @param ... Named values for the core, in place of the usual ones: see `run_em()` in the core.
#' @param everyone A flag: whether to use all groups, not just the search's sample.
#' @noRd
em_job <- function(problem, run, iterations, ..., everyone = FALSE) {
  model <- problem$model
  control <- model$control
  mini_batch <- problem$heavy ||
    !is.null(control$batch_size) ||
    problem$large && (everyone || sample_is_whole(problem))
  parts <- Map(part_specification, model_parts(model), run$choices, mini_batch, list(control))
  solved <- problem$exact && is_exact(model)
  monotone <- solved && control$assignment != "stochastic"
  most <- control$max_iterations %||% if (monotone) 5000 else 300
  core <- list(
    experts = parts[seq_len(problem$k)],
    gate = if (length(parts) > problem$k) parts[[length(parts)]],
    shared = !is.null(model$inputs$shared),
    y = problem$y,
    group_weights = if (everyone) problem$weights else problem$sample_weights,
    members = problem$members %||% 1L,
    group_folds = problem$group_folds,
    row_folds = problem$row_folds,
    seed = draw_seeds(run$start, problem$seed, "stages")[run$start] + length(run$trace),
    state = run$state,
    iterations = max(1, min(iterations, most - length(run$trace))),
    fixed = 0,
    effort = 1,
    first_effort = if (is.null(run$state) && !problem$heavy) 4 else 1,
    assignment = control$assignment,
    tolerance = control$tolerance %||% if (monotone) 1e-10 else 1e-4,
    patience = if (monotone) {
      0
    } else if (solved) {
      100
    } else if (mini_batch) {
      4
    } else {
      15
    },
    smallest_class = class_floor(problem, everyone)
  )
  given <- list(...)
  core[names(given)] <- given
  list(core = core, run = run[c("start", "choices", "trace")])
}

#' A run to go on with, but with new networks
#'
#' They start with a somewhat wider spread. A much wider one would let the penalty flatten them.
#' @param run A list from `as_run()`.
#' @param choices A list with a choice for each part.
#' @noRd
afresh <- function(run, choices = run$choices) {
  state <- list(shared = run$state$shared, log_spread = run$state$log_spread + 0.3)
  list(start = run$start, choices = choices, state = state)
}

#' The run that a job's result makes
#' @param job A list from `em_job()`.
#' @param result A list from the core, or an error.
#' @return The result with the job's `start` and `choices`, and the whole `trace`.
#' @noRd
as_run <- function(job, result) {
  if (inherits(result, "error")) {
    return(list(start = job$run$start, error = result, score = -Inf))
  }
  k <- length(result$sizes)
  result$posterior <- structure(result$posterior, dim = c(length(result$posterior) / k, k))
  result$trace <- c(job$run$trace, result$trace)
  c(result, job$run[c("start", "choices")])
}
