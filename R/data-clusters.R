# Rows of one unit share the predictors that belong to it, and a flexible model can tell the unit by
# them. These functions look for such clusters. Whether they matter is for held-out rows to say.

cluster_policy <- list(
  # Fewer are a small design, and say nothing when they are held out.
  fewest = 10,
  # As many folds are scored as hold out this many clusters.
  held_out = 100,
  # The variables to start from, and the rows to look at, which bound the cost.
  starts = 4,
  rows = 10000,
  # Standard deviations by which rows of a cluster must agree on a variable more than others do.
  evidence = 3,
  # The agreement, as Cohen's kappa, at which a variable counts as the cluster's own.
  owned = 0.9
)

#' The clusters of rows that the predictors identify
#' @param frame A model frame.
#' @param rows An integer vector: the rows in question, without copies.
#' @return An integer vector with a cluster for each row of `frame`. `NULL` if there are none, or if
#'   they are a factor's levels, since a fit never claims to predict for a new level.
#' @noRd
predictor_clusters <- function(frame, rows) {
  ids <- lapply(frame, value_ids)
  own <- lapply(ids, function(id) value_ids(id[rows]))
  counts <- vapply(own, max, 0)
  plausible <- function(count) count >= cluster_policy$fewest && count <= length(rows) / 2
  repeated <- which(counts > 1 & counts <= length(rows) / 2)
  used <- if (all(counts <= length(rows) / 2) && plausible(max(joint_ids(own)))) repeated
  for (start in utils::head(repeated[order(-counts[repeated])], cluster_policy$starts)) {
    if (!is.null(used)) {
      break
    }
    found <- repeated[variables_in_step(own[repeated], match(start, repeated))]
    joint <- joint_ids(own[found])
    # Any rounded number has ties. Alone, it must also be laid out as units are.
    laid_out <- mean(diff(joint) == 0) > 0.4 || length(unique(tabulate(joint))) == 1
    if (plausible(max(joint)) && (length(found) > 1 || laid_out)) used <- found
  }
  labelled <- !vapply(frame, is.numeric, NA)
  if (!is.null(used) && !any(counts[used][labelled[used]] > max(joint_ids(own[used])) / 2)) {
    joint_ids(ids[used])
  }
}

#' The variables that repeat together with one of them
#' @param ids A list of integer vectors from `value_ids()`.
#' @param start An integer: that one.
#' @return An integer vector, which begins with `start`.
#' @noRd
variables_in_step <- function(ids, start) {
  ids <- lapply(ids, `[`, utils::head(order(ids[[start]]), cluster_policy$rows))
  pairs <- function(id) sum(choose(tabulate(id), 2))
  chance <- vapply(ids, pairs, 0) / choose(length(ids[[start]]), 2)
  found <- start
  joint <- ids[[start]]
  while (length(others <- setdiff(which(chance < 1), found)) > 0 && pairs(joint) > 0) {
    finer <- lapply(ids[others], function(id) joint_ids(list(joint, id)))
    excess <- vapply(finer, pairs, 0) / pairs(joint) - chance[others]
    kappa <- excess / (1 - chance[others])
    evidence <- excess * sqrt(pairs(joint) / (chance[others] * (1 - chance[others])))
    clear <- which(evidence > cluster_policy$evidence & vapply(finer, max, 0) <= length(joint) / 2)
    if (length(clear) == 0) {
      break
    }
    best <- clear[which.max(kappa[clear])]
    found <- c(found, others[best])
    joint <- finer[[best]]
    if (kappa[best] > cluster_policy$owned && max(joint) >= cluster_policy$fewest) break
  }
  found
}

#' Number a variable's distinct values in the order of their first rows
#' @param column A vector, a factor or a matrix.
#' @noRd
value_ids <- function(column) {
  if (is.matrix(column)) {
    # A basis such as `poly()`'s can round equal values differently.
    column <- native(cpp_row_keys(signif(unclass(column) + 0, 7)))
  }
  match(unclass(column), unique(unclass(column)))
}

#' @param ids A list of integer vectors from `value_ids()`.
#' @return The same for their combinations.
#' @noRd
joint_ids <- function(ids) Reduce(function(a, b) value_ids(a + max(a) * (b - 1)), ids)
