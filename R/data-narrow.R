#' A blueprint for just those terms and offsets that read some columns of the data
#'
#' Its matrix has the whole blueprint's names and values. Where names would not tell the columns
#' apart, the blueprint stays whole.
#' @param blueprint A list from `new_blueprint()`.
#' @param names A character vector: the columns.
#' @noRd
narrow_blueprint <- function(blueprint, names) {
  terms <- blueprint$terms
  uses <- attr(terms, "factors")
  special <- length(blueprint$indexed) > 0 || !is.null(attr(terms, "pieces"))
  if (length(uses) == 0 || special || anyDuplicated(blueprint$names)) {
    return(blueprint)
  }
  calls <- as.list(attr(terms, "predvars") %||% attr(terms, "variables"))[-1]
  reads <- lapply(calls, all.vars)
  kept <- seq_along(reads) %in% rep(seq_along(reads), lengths(reads))[unlist(reads) %in% names]
  wanted <- colSums(uses[kept, , drop = FALSE]) > 0
  if (attr(terms, "intercept") == 0) {
    # Without an intercept the first factor has a column for every level, so it must stay the first.
    levels <- lapply(names(blueprint$kinds), variable_levels, blueprint = blueprint)
    first <- match(TRUE, colSums(uses[lengths(levels) > 1, , drop = FALSE] == 1) > 0, 0)
    wanted[first] <- TRUE
  }
  wanted[1] <- wanted[1] || !any(wanted)
  kept <- kept | rowSums(uses[, wanted, drop = FALSE]) > 0
  variables <- names(blueprint$kinds)[kept]
  own <- function(values) values[names(values) %in% variables]
  # R's own subsetting of terms would code the factors anew.
  attr(terms, "factors") <- uses[kept, wanted, drop = FALSE]
  for (name in c("term.labels", "order")) {
    attr(terms, name) <- attr(terms, name)[wanted]
  }
  for (name in c("variables", "predvars")) {
    attr(terms, name) <- attr(terms, name)[c(TRUE, kept)]
  }
  offsets <- which(which(kept) %in% attr(terms, "offset"))
  attr(terms, "offset") <- if (length(offsets) > 0) offsets
  attr(terms, "row_dependent") <- own(attr(terms, "row_dependent"))
  blueprint$terms <- terms
  blueprint$kinds <- blueprint$kinds[kept]
  blueprint$contrasts <- own(blueprint$contrasts)
  blueprint$marked <- intersect(blueprint$marked, variables)
  blueprint$columns <- intersect(blueprint$columns, unlist(reads[kept]))
  blueprint
}
