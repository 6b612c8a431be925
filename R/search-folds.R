#' Who holds out what
#'
#' Each fold has its own network, a `member`, unless the networks are so costly that there is just
#' one, with a tenth of the groups held out. Groups stay whole, unless they are too few for every
#' class to be learnt without some of them; their rows are then dealt out instead.
#' @param plan A list from `new_plan()`.
#' @param order An integer vector: the groups with weight, in random order.
#' @return A list: the number of `members`, and the folds of the `groups` and of the `rows`.
#' @noRd
plan_folds <- function(plan, order) {
  members <- plan$model$control$folds
  members <- if (members == 1) mixture_control()$folds else members
  deal <- function(order, count, folds) {
    replace(integer(count), order, rep_len(folds, length(order)))
  }
  if (!is.null(plan$rows$fold_by)) {
    return(folds_by_value(plan, members))
  }
  if (length(order) > budget(plan, "fewest_groups") * plan$k || is.null(plan$rows$group)) {
    pattern <- if (plan$costly) {
      c(1L, integer(search_policy$costly_hold_out - 1))
    } else {
      seq_len(members)
    }
    folds <- deal(order, length(plan$weights), pattern)
    return(list(members = max(pattern), groups = folds, rows = folds[plan$index]))
  }
  # A group's score sums over its rows, so here every row must be held out by someone.
  rows <- draw_order(length(plan$index), plan$seed, "folds")
  list(
    members = members,
    groups = NULL,
    rows = deal(rows[order(plan$index[rows])], length(rows), seq_len(members))
  )
}

#' Folds that keep together the rows with one value of `fold_by`
#' @inheritParams plan_folds
#' @param members An integer: at most this many.
#' @noRd
folds_by_value <- function(plan, members) {
  value <- plan$rows$fold_by
  used <- sort(unique(value[row_weights(plan$rows) * plan$weights[plan$index] > 0]))
  if (length(used) < 2) {
    abort("`fold_by` must leave at least two values to learn from, so that one can be held out.")
  }
  members <- min(members, length(used))
  dealt <- rep_len(seq_len(members), length(used))[draw_order(length(used), plan$seed, "folds")]
  rows <- dealt[match(value, used, nomatch = 1)]
  groups <- rows[!duplicated(plan$index)]
  list(members = members, groups = if (all(rows == groups[plan$index])) groups, rows = rows)
}

no_folds <- function() list(members = 1L, groups = NULL, rows = NULL)

#' The core's scores, as log-likelihoods a row on the user's scale
#' @param scores A numeric vector.
#' @param plan A list from `new_plan()`.
#' @param weights A numeric vector: the groups' weights in those jobs.
#' @noRd
per_row <- function(scores, plan, weights = plan$weights) {
  grouped <- !is.null(plan$rows$group)
  rows <- if (grouped) row_weights(plan$rows) * weights[plan$index] else weights
  if (!is.null(plan$folds$groups)) {
    rows <- rows[plan$folds$rows > 0]
  }
  # Fixed effects leave each group one contrast fewer than it has rows.
  scored <- if (is.null(plan$folds$groups)) weights else weights[plan$folds$groups > 0]
  scaled <- if (plan$structure$fixed_effects) 1 - sum(scored) / sum(rows) else 1
  scores / sum(rows) - scaled * log(plan$model$link_scaling$scale)
}

#' @param plan A list from `new_plan()`.
#' @param groups An integer vector.
#' @noRd
rows_of_groups <- function(plan, groups) take_mixture_rows(plan$rows, which(plan$index %in% groups))
