# A large data frame is not copied into a matrix. Its predictors go to the core as a list of double
# vectors, of class `nnmix_columns`, in which the user's own columns are shared. R's code may ask
# for its dimensions and names, and reads its cells with `read_rows()`.

#' @param rows,columns Numbers.
#' @noRd
worth_sharing <- function(rows, columns) as.double(rows) * columns > 2^17

#' @param x Any value.
#' @noRd
is_columns <- function(x) inherits(x, "nnmix_columns")

is_plain_double <- function(x) is.double(x) && is.null(attributes(x))

# Columns as a matrix, and anything else as it is.
without_columns <- function(x) {
  if (!is_columns(x)) {
    return(x)
  }
  matrix <- `dimnames<-`(native(cpp_bind_columns(x)), dimnames(x))
  attr(matrix, "contrasts") <- attr(x, "contrasts")
  matrix
}

#' @export
dim.nnmix_columns <- function(x) c(length(x[[1]]), length(x))

#' @export
dimnames.nnmix_columns <- function(x) list(NULL, names(x))

#' `check_array()` for predictors, which may come back as columns
#' @inheritParams check_array
#' @param sparse A flag: whether a sparse matrix may come back as `sparse_rows()`.
#' @noRd
check_predictors <- function(x, name, sparse = FALSE) {
  if (sparse && is_sparse_matrix(x)) {
    return(sparse_rows(x, name))
  }
  if (is.data.frame(x) && worth_sharing(nrow(x), ncol(x))) {
    plain <- vapply(x, is_plain_double, NA)
    if (any(plain) && all(vapply(x, function(column) length(dim(column)) < 2, NA))) {
      columns <- as.list(x)[seq_along(x)]
      if (!all(plain)) {
        others <- check_array(list2DF(columns[!plain]), name)
        columns[!plain] <- lapply(seq_len(ncol(others)), function(j) as.double(others[, j]))
      }
      return(structure(columns, class = "nnmix_columns"))
    }
  }
  if (is_columns(x)) x else check_array(x, name)
}

#' `expand_frame()` for predictors, which come back as columns if they are many and have no gaps
#' @inheritParams expand_frame
#' @noRd
expand_predictors <- function(blueprint, frame) {
  names <- blueprint$names
  count <- nrow(frame)
  if (!worth_sharing(count, length(names)) || anyDuplicated(names)) {
    return(expand_frame(blueprint, frame))
  }
  own <- names %in%
    intersect(labels(blueprint$terms), names(Filter(is_plain_double, as.list(frame)))) &
    blueprint$kinds[names] %in% column_kind(0)
  if (!is.null(blueprint$fills)) {
    own <- own & !names %in% names(Filter(anyNA, as.list(frame)))
  }
  columns <- Map(function(name, own) if (own) frame[[name]] else double(count), names, own)
  # The others are worked out a block of rows at a time. One row serves to check the columns' kinds.
  last <- if (all(own)) 1 else count
  size <- max(1000, 2^20 %/% length(names))
  for (first in seq(1, last, size)) {
    rows <- first:min(first + size - 1, last)
    block <- tryCatch(expand_frame(blueprint, frame[rows, , drop = FALSE]), nnmix_error = identity)
    # A fault is reported for all rows, and columns that are spelt anew go by their position.
    if (!identical(colnames(block), names)) {
      return(expand_frame(blueprint, frame))
    }
    for (j in which(!own)) {
      columns[[j]][rows] <- block[, j]
    }
  }
  gaps <- anyNA(columns, recursive = TRUE)
  columns <- structure(columns, class = "nnmix_columns", contrasts = attr(block, "contrasts"))
  if (gaps) without_columns(columns) else columns
}

#' The scaling of some rows, without a copy of them all if `x` is columns
#' @param x A matrix, or columns.
#' @param rows An integer vector.
#' @param center A flag: whether to centre as well.
#' @noRd
scaling_of_rows <- function(x, rows, center = TRUE) {
  ones <- rep(1, length(rows))
  if (is_all_rows(rows, x)) {
    return(column_scaling(x, ones, center))
  }
  if (!is_columns(x)) {
    return(column_scaling(take_rows(x, rows), ones, center))
  }
  each <- lapply(unname(unclass(x)), function(column) column_scaling(column[rows], ones, center))
  lapply(c(center = "center", scale = "scale"), function(part) vapply(each, `[[`, 0, part))
}

#' @param x A vector, a matrix, columns or a data frame, or `NULL`.
#' @param rows An integer or logical vector.
#' @noRd
take_rows <- function(x, rows) {
  if (is_columns(x)) {
    return(`colnames<-`(read_rows(x, seq_len(nrow(x))[rows]), names(x)))
  }
  if (is.matrix(x)) x[rows, , drop = FALSE] else x[rows]
}

is_all_rows <- function(rows, x) length(rows) == nrow(x) && !is.unsorted(rows, strictly = TRUE)

# For a matrix or data frame. Taking all of its rows would copy it, slowly.
take_table_rows <- function(x, rows) if (is_all_rows(rows, x)) x else x[rows, , drop = FALSE]
