# Equal rows, whether they are repeated or have a weight, can mean two things. A resample makes
# `copies`: a network that has seen one has seen them all, so they must be held out together. A
# discrete design has `ties` by nature: each is an observation of its own, and holding them out
# together would hide a whole cell of the design. Whole groups can be equal in the same two ways.

#' A mixture's data in the form that folds are dealt from
#'
#' Copies become one row or group with their total weight. Tied ones that came as a weight are
#' spelt out. So a weight and repeated rows give the same search.
#' @param model A list from `specify_mixture()`.
#' @param rows A list of rows.
#' @return A list: the new `rows`, the `source` of each of their groups among the old groups, and
#'   the `reading`: `"copies"`, `"ties"`, or `NULL` if nothing is repeated.
#' @noRd
foldable_rows <- function(model, rows) {
  keys <- row_keys(rows)
  index <- group_index(rows)
  weights <- frequencies(rows)
  used <- weights$groups > 0
  by_group <- function(key) sum_by_group(key %% 2^36 * weights$rows, index)
  group_keys <- if (is.null(rows$group)) keys else lapply(keys, by_group)
  # Two groups of measurements do not agree in every row by chance.
  measured <- !family_of(model)$discrete && length(index) > length(used)
  copies <- measured || predictors_identify(lapply(group_keys, `[`, used))
  repeated <- anyDuplicated(group_keys$whole[used]) > 0 || any(weights$groups >= 2)
  foldable <- list(rows = rows, source = seq_along(used), reading = NULL)
  if (repeated) {
    foldable <- if (copies) merge_groups(rows, group_keys$whole) else split_groups(rows)
    foldable$reading <- if (copies) "copies" else "ties"
  }
  if (!is.null(rows$group) && predictors_identify(keys)) {
    merged <- merge_rows_in_groups(foldable$rows)
    if (NROW(merged$x) < NROW(foldable$rows$x)) {
      foldable[c("rows", "reading")] <- list(merged, foldable$reading %||% "copies")
    }
  }
  foldable
}

#' Numbers that are equal where rows are: in their `predictors`, and in the `whole` row
#' @inheritParams foldable_rows
#' @noRd
row_keys <- function(rows) {
  key <- function(x) native(cpp_row_keys(if (is.null(dim(x))) matrix(as.double(x)) else x))
  parts <- rows[setdiff(names(rows), c("y", "group", "weights", "copies"))]
  predictors <- key(do.call(cbind, lapply(parts, key)))
  list(predictors = predictors, whole = key(cbind(predictors, key(rows$y))))
}

#' Whether predictors tell their rows apart, so that a network could learn each one's response
#' @param keys A list from `row_keys()`.
#' @noRd
predictors_identify <- function(keys) {
  # Fewer distinct values than this are a small design, even if each has one response.
  fewest_distinct <- 20
  nearly_all <- 0.9
  distinct <- length(unique(keys$predictors))
  distinct >= fewest_distinct && distinct >= nearly_all * length(unique(keys$whole))
}

#' @inheritParams foldable_rows
#' @param keys A numeric vector, one a group, that is equal for those to merge.
#' @noRd
merge_groups <- function(rows, keys) {
  first <- match(keys, keys)
  source <- unique(first)
  if (length(source) == length(first)) {
    return(list(rows = rows, source = source))
  }
  weights <- frequencies(rows)$groups
  reweighted_groups(rows, source, as.vector(rowsum(weights, first)))
}

# Each group becomes as many as its weight says or, if that would be too many, fewer heavier ones.
split_groups <- function(rows) {
  most_rows <- 4000
  weights <- frequencies(rows)$groups
  total <- sum(weights * tabulate(group_index(rows)))
  pieces <- pmax(pmin(floor(weights), ceiling(weights * most_rows / total)), 1)
  source <- rep(seq_along(weights), pieces)
  if (length(source) == length(weights)) {
    return(list(rows = rows, source = source))
  }
  reweighted_groups(rows, source, (weights / pieces)[source])
}

#' @inheritParams foldable_rows
#' @param source An integer vector: the groups to take, each perhaps several times.
#' @param weights A numeric vector: their new weights.
#' @noRd
reweighted_groups <- function(rows, source, weights) {
  if (is.null(rows$group)) {
    taken <- take_mixture_rows(rows[names(rows) != "copies"], source)
    return(list(rows = replace(taken, "weights", list(weights)), source = source))
  }
  members <- split(seq_along(rows$group), group_index(rows))[source]
  taken <- take_mixture_rows(rows, unlist(members, use.names = FALSE))
  taken$group <- rep(seq_along(source), lengths(members))
  taken$copies <- weights[taken$group]
  list(rows = taken, source = source)
}

merge_rows_in_groups <- function(rows) {
  keys <- native(cpp_row_keys(cbind(row_keys(rows)$whole, group_index(rows))))
  if (!anyDuplicated(keys)) {
    return(rows)
  }
  first <- match(keys, keys)
  weights <- as.vector(rowsum(row_weights(rows), first))
  replace(take_mixture_rows(rows, unique(first)), "weights", list(weights))
}

#' A model and its rows, with those that its search runs on
#' @param setup A list with a `model` and its `rows`.
#' @param validated A flag: whether the search holds rows out.
#' @return `setup` with `searched`: a list like that from `foldable_rows()`.
#' @noRd
with_searched_rows <- function(setup, validated = holds_out(setup$model)) {
  setup$searched <- if (validated) {
    foldable_rows(setup$model, setup$rows)
  } else {
    list(rows = setup$rows, source = NULL, reading = NULL)
  }
  setup
}

#' @inheritParams with_searched_rows
#' @param values A matrix with a row for each of the user's groups, or `NULL`.
#' @noRd
for_searched_groups <- function(values, setup) {
  source <- setup$searched$source
  if (is.null(values) || is.null(source)) values else values[source, , drop = FALSE]
}

#' Whether a model's search is scored on held-out rows unasked
#' @inheritParams foldable_rows
#' @noRd
holds_out <- function(model) !is_exact(model) && model$control$folds > 1
