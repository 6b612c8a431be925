#' Cross-validate mixtures with several numbers of classes
#'
#' What is held out is a `unit`: a whole group or, with `fold_by`, all rows with one value of it.
#' @param setup A list from `mixture_setup()`.
#' @param k An integer vector.
#' @param folds,seed Integers.
#' @param run A function from `with_runner()`.
#' @return The table of `select_mixture()`.
#' @noRd
cross_validate <- function(setup, k, folds, seed, run) {
  rows <- setup$searched$rows
  units <- if (is.null(rows$fold_by)) group_units(setup, max(k), folds) else value_units(rows)
  folds <- min(folds, length(units$size))
  fold <- rep_len(seq_len(folds), length(units$size))[draw_order(
    length(units$size),
    seed,
    "selection"
  )]
  seeds <- draw_seeds(folds, seed, "selection")
  grid <- expand.grid(fold = seq_len(folds), k = k)
  plans <- Map(
    function(held, k) {
      model <- with_classes(setup$model, k)
      settings <- list(model, seed = seeds[held], restarts = setup$restarts, audited = FALSE)
      do.call(new_plan, c(settings, units$training(fold == held)))
    },
    grid$fold,
    grid$k
  )
  searches <- search_mixtures(plans, run)

  scores <- matrix(0, length(fold), length(k))
  for (i in seq_along(searches)) {
    held <- fold == grid$fold[i]
    scores[held, match(grid$k[i], k)] <- units$score(found_mixture(searches[[i]]), held)
  }
  size <- units$size
  count <- sum(units$frequency)
  # The standard error of a ratio of sums over units, each counted as often as it occurs.
  error <- function(scores) {
    gaps <- scores - size * sum(scores) / sum(size)
    sqrt(sum(gaps^2 / units$frequency) * count / (count - 1)) / sum(size)
  }
  differences <- scores - scores[, which.max(colSums(scores))]
  data.frame(
    k = k,
    held_out = colSums(scores) / sum(size),
    se = apply(scores, 2, error),
    difference = colSums(differences) / sum(size),
    difference_se = apply(differences, 2, error),
    classes = colMeans(matrix(vapply(searches, function(search) search$plan$k, 0L), folds))
  )
}

#' Whole groups as the units of a cross-validation
#' @inheritParams cross_validate
#' @param most An integer: the largest number of classes.
#' @return A list: each unit's `size` in rows and its `frequency`; `training(held)`, the arguments
#'   of `new_plan()` that leave some units out; and `score(mixture, held)`, their log-likelihoods.
#' @noRd
group_units <- function(setup, most, folds) {
  rows <- setup$searched$rows
  weights <- frequencies(rows)
  index <- unit_index(rows)
  groups <- which(weights$groups > 0)
  if (length(groups) < folds || length(groups) - ceiling(length(groups) / folds) < most) {
    abort(
      "The data have too few groups (",
      length(groups),
      ") for ",
      folds,
      " `folds` and ",
      most,
      " classes."
    )
  }
  list(
    size = sum_by_group(weights$rows, index)[groups] * weights$groups[groups],
    # Copies say no more about new data than one of them does.
    frequency = pmin(
      weights$groups[groups],
      if (identical(setup$searched$reading, "copies")) 1 else Inf
    ),
    training = function(held) list(rows = rows, weights = replace(weights$groups, groups[held], 0)),
    score = function(mixture, held) {
      classified <- classify_groups(
        mixture,
        take_mixture_rows(rows, which(index %in% groups[held]))
      )
      classified$log_lik * classified$weights
    }
  )
}

#' The values of `fold_by` as units. A value's rows are scored given their groups' training rows.
#' @param rows A list of rows.
#' @noRd
value_units <- function(rows) {
  weights <- total_weights(rows)
  values <- sort(unique(rows$fold_by[weights > 0]))
  if (length(values) < 3) {
    abort("`fold_by` has ", counted(length(values), "value"), ", and choosing `k` needs three.")
  }
  index <- unit_index(rows)
  total <- function(mixture, wanted) {
    if (any(wanted)) classify_groups(mixture, take_mixture_rows(rows, which(wanted)))$total else 0
  }
  list(
    size = as.vector(tapply(weights, factor(rows$fold_by, values), sum)),
    frequency = rep(1, length(values)),
    training = function(held) {
      rows$weights <- row_weights(rows) * !rows$fold_by %in% values[held]
      list(rows = rows, reweighted = !is.null(rows$group))
    },
    score = function(mixture, held) {
      score_value <- function(value) {
        own <- rows$fold_by == value
        past <- index %in% index[own] & !rows$fold_by %in% values[held]
        total(mixture, own | past) - total(mixture, past)
      }
      vapply(values[held], score_value, 0)
    }
  )
}
