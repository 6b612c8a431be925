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
  scores / sum(rows) - log(plan$model$link_scaling$scale)
}

#' @param plan A list from `new_plan()`.
#' @param groups An integer vector.
#' @noRd
rows_of_groups <- function(plan, groups) {
  wanted <- which(plan$index %in% groups)
  rows <- lapply(plan$rows[names(plan$rows) != "x"], take_rows, wanted)
  c(rows, list(x = read_rows(plan$rows$x, wanted)))
}
