# A network reads a sparse matrix without a dense copy. It goes to the core as a list of class
# `nnmix_sparse`: its `dim`, and its `columns` (from 0) and `values` row after row, with the place
# at which each row `starts`. R's code may ask for its dimensions.

#' @param x Any value.
#' @noRd
is_sparse_matrix <- function(x) isS4(x) && inherits(x, "sparseMatrix")

#' @param x Any value.
#' @noRd
is_sparse_rows <- function(x) inherits(x, "nnmix_sparse")

#' @export
dim.nnmix_sparse <- function(x) x[["dim"]]

#' Check a sparse matrix, and list its entries by row
#' @param x A sparse matrix of the Matrix package.
#' @param name A string: the argument's name.
#' @noRd
sparse_rows <- function(x, name) {
  if (ncol(x) == 0) {
    abort("`", name, "` has no columns.")
  }
  by_row <- Matrix::drop0(Matrix::t(x) * 1)
  if (!inherits(by_row, "generalMatrix")) {
    by_row <- methods::as(by_row, "generalMatrix")
  }
  rows <- list(dim = dim(x), starts = by_row@p, columns = by_row@i, values = by_row@x)
  bad <- which(!is.finite(rows$values) | abs(rows$values) > largest_single)[1]
  if (!is.na(bad)) {
    row <- findInterval(bad - 1, rows$starts)
    check_cells(as.matrix(x[row, , drop = FALSE]) * 1, name, row_names = row)
  }
  structure(rows, class = "nnmix_sparse")
}

#' @param x Sparse rows.
#' @param rows An integer vector.
#' @noRd
dense_rows <- function(x, rows) {
  counts <- diff(x$starts)[rows]
  entries <- sequence(counts, x$starts[rows] + 1L)
  dense <- matrix(0, length(rows), ncol(x))
  dense[cbind(rep(seq_along(rows), counts), x$columns[entries] + 1)] <- x$values[entries]
  dense
}

#' A number for each row of some predictors, which is the same for equal rows
#' @param x A checked array, columns, or sparse rows.
#' @noRd
predictor_keys <- function(x) {
  if (!is_sparse_rows(x)) {
    return(native(cpp_row_keys(x)))
  }
  rows <- seq_len(nrow(x))
  entries <- native(cpp_row_keys(cbind(x$columns, x$values)))
  as.vector(rowsum(c(0 * rows, entries), c(rows, rep(rows, diff(x$starts)))))
}
