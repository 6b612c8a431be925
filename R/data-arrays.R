largest_single <- 3.4028234e38

#' Take data as a numeric array with one observation a row
#' @param x Any value.
#' @param name A string: the argument's name.
#' @noRd
check_array <- function(x, name) {
  if (is.double(x) && !is.object(x) && length(x) > 0) {
    return(x)
  }
  if (is.data.frame(x)) {
    x <- plain_frame(as.data.frame(x))
    x[] <- Map(plain_column, x, names(x) %||% paste0("x", seq_along(x)))
    plain <- vapply(x, function(column) is.numeric(column) || is.logical(column), NA)
    if (!all(plain)) {
      abort(
        "`",
        name,
        "` has columns that are not numbers: ",
        listed(names(x)[!plain]),
        ". Use a formula, which expands factors."
      )
    }
    x <- if (all(vapply(x, NCOL, 0L) == 1)) data.matrix(x) else as.matrix(x)
  }
  if (isS4(x) && inherits(x, "Matrix")) {
    check_table_size(nrow(x), ncol(x), 1.5, paste0("`", name, "` as a dense matrix"))
    x <- suppressWarnings(as.matrix(x))
  }
  if (!is.numeric(x) && !is.logical(x) && !inherits(x, "nnmix_mapped")) {
    abort(
      "`",
      name,
      "` must be a numeric matrix or array, not ",
      described(x),
      ".",
      if (inherits(x, c("Date", "POSIXt", "difftime"))) " Convert it with `as.numeric()`."
    )
  }
  if (any(row_shape(x) == 0)) {
    abort("`", name, "` has no columns.")
  }
  x
}

#' Check predictors that were given as an array, a data frame of numbers or shared data
#' @param x,y,sample_weight As the user gave them.
#' @param sparse A flag: whether a sparse matrix may stay sparse.
#' @return A list: `x` (checked), `y` (not yet), `weights`, `y_name` and the columns' `names`.
#' @noRd
array_data <- function(x, y, sample_weight, sparse = FALSE) {
  if (is.null(x)) {
    abort("Give `x` and `y`, or `formula` and `data`.")
  }
  if (is_string(x) && grepl("~", x, fixed = TRUE)) {
    abort("The formula must not be in quotes. Use `as.formula()`.")
  }
  if (inherits(x, "nnmix_shared_data")) {
    shared <- open_shared(x, y)
    return(array_data(shared$x, shared$y, sample_weight %||% shared$weights))
  }
  names <- if (is.data.frame(x) || is.matrix(x)) colnames(x)
  x <- check_predictors(x, "x", sparse)
  if (NROW(x) == 0) {
    abort("`x` has no rows.")
  }
  check_cells(x, "x")
  if (is.data.frame(y)) {
    y <- if (ncol(y) == 1) y[[1]] else check_array(y, "y")
  }
  if (is.atomic(y) && is.object(y)) {
    y <- plain_column(y, "y")
  }
  list(
    x = x,
    y = y,
    weights = check_weights(sample_weight, NROW(x), "sample_weight"),
    y_name = "y",
    names = names
  )
}

#' Put named columns in the order that they had in training
#' @param x Any value.
#' @param names A character vector, or `NULL`.
#' @noRd
match_columns <- function(x, names) {
  given <- if (!is.null(names) && (is.matrix(x) || is.data.frame(x))) colnames(x)
  if (is.null(given) || identical(given, names) || anyDuplicated(names) || !all(nzchar(names))) {
    return(x)
  }
  absent <- setdiff(names, given)
  if (length(absent) > 0) {
    # A matrix's names are often an accident of cbind().
    if (ncol(x) == length(names) && (is.data.frame(x) || length(absent) < length(names))) {
      warn(
        "The data lack the column ",
        listed(absent),
        ", so columns are taken by position.",
        kind = "column"
      )
    }
    return(x)
  }
  if (is.matrix(x)) x[, names, drop = FALSE] else as.data.frame(x)[names]
}

#' @param x An array or vector.
#' @noRd
row_shape <- function(x) {
  shape <- dim(x)
  if (length(shape) < 2) 1L else as.integer(shape[-1])
}

#' Rows of any array, as a matrix with its columns in row-major order
#' @param x A numeric array, perhaps a mapped one. Or sparse rows.
#' @param rows An integer vector.
#' @noRd
read_rows <- function(x, rows = seq_len(NROW(x))) {
  if (is_sparse_rows(x)) dense_rows(x, rows) else native(cpp_read_rows(x, rows))
}

#' Refuse a missing, infinite or out-of-range value, and say where it is
#' @param x A numeric array.
#' @param name A string: the argument's name.
#' @param wanted A string: what the values should be.
#' @param lowest,highest Numbers.
#' @param whole A flag.
#' @param row_names A vector: what to call each row, or `NULL`.
#' @noRd
check_cells <- function(
  x,
  name,
  wanted = "values within single precision's range",
  lowest = -highest,
  highest = largest_single,
  whole = FALSE,
  row_names = NULL
) {
  # Sparse rows are checked as they are made.
  cell <- if (!is_sparse_rows(x)) native(cpp_first_bad_cell(x, lowest, highest, whole))
  if (is.null(cell)) {
    return(invisible())
  }
  place <- paste("row", row_names[cell$row] %||% format(cell$row, scientific = FALSE))
  column <- if (length(dim(x)) == 2) colnames(x)[cell$column]
  if (is_string(column)) {
    place <- paste0(place, ", column `", column, "`")
  } else if (prod(row_shape(x)) > 1) {
    place <- paste0(place, ", column ", cell$column)
  }
  if (is.finite(cell$value)) {
    abort("`", name, "` must hold ", wanted, ", but has ", cell$value, " in ", place, ".")
  }
  abort(
    "`",
    name,
    "` has ",
    if (is.na(cell$value)) "a missing value" else "an infinite value",
    " (",
    cell$value,
    ") in ",
    place,
    ". Remove that row or replace the value."
  )
}

#' @param weights A numeric vector, or `NULL`.
#' @param rows A number.
#' @param name A string: the argument's name.
#' @noRd
check_weights <- function(weights, rows, name) {
  if (is.null(weights)) {
    return(NULL)
  }
  weights <- check_array(weights, name)
  if (NROW(weights) != rows || prod(row_shape(weights)) != 1) {
    abort("`", name, "` must have one number for each of the ", counted(rows, "row"), ".")
  }
  check_cells(weights, name, "weights that are not negative", lowest = 0)
  weights
}

#' Means and standard deviations by column, or for images by channel
#' @param x A numeric array.
#' @param weights A numeric vector, one a row.
#' @param center A flag: whether to centre as well.
#' @noRd
column_scaling <- function(x, weights = rep(1, NROW(x)), center = TRUE) {
  shape <- row_shape(x)
  scaling <- native(cpp_moments(x, weights, shape[length(shape)]))
  if (!center) {
    scaling$scale <- sqrt(scaling$scale^2 + scaling$center^2)
    scaling$center[] <- 0
  }
  # A column that varies only by rounding counts as constant.
  constant <- scaling$scale <= 1e-14 * abs(scaling$center)
  scaling$scale[constant] <- pmax(abs(scaling$center[constant]), 1)
  lapply(scaling, rep_len, prod(shape))
}

#' Keras's helpers for labels and shapes
#'
#' `to_categorical()` turns labels into a matrix of zeros and ones. `array_reshape()` fills the new
#' array in row-major order, as NumPy does and `dim<-` does not.
#'
#' @param x For `to_categorical()`, a factor or a vector of whole numbers from 0. For
#'   `array_reshape()`, a vector or array.
#' @param num_classes A whole number: the columns of the result. `NULL` means as many as are needed.
#' @param dim An integer vector: the new dimensions. One may be `-1`, for whatever is left.
#' @param order A string: `"C"` for row-major order, `"F"` for R's own.
#' @return A matrix with a row for each label, or an array.
#' @examples
#' to_categorical(c(0, 2, 1))
#' array_reshape(1:6, c(2, 3))
#' @export
to_categorical <- function(x, num_classes = NULL) {
  num_classes <- check_count(num_classes, optional = TRUE) %||% if (is.factor(x)) nlevels(x)
  if (is.factor(x)) {
    x <- as.integer(x) - 1L
  }
  x <- check_array(x, "x")
  if (prod(row_shape(x)) > 1) {
    abort("`x` must be a vector of labels, not a matrix.")
  }
  highest <- (num_classes %||% 2^24) - 1
  wanted <- paste0("whole labels from 0", if (!is.null(num_classes)) paste(" to", highest))
  check_cells(x, "x", wanted, 0, highest, whole = TRUE)
  num_classes <- num_classes %||% (max(x, 0) + 1)
  check_table_size(length(x), num_classes, 1, "The result")
  result <- matrix(0, length(x), num_classes)
  result[cbind(seq_along(x), as.vector(x) + 1)] <- 1
  result
}

#' @rdname to_categorical
#' @export
array_reshape <- function(x, dim, order = "C") {
  if (!is.atomic(x)) {
    abort("`x` must be a vector or array, not ", described(x), ".")
  }
  dim <- close_shape(check_open_shape(dim, "dim"), length(x), "`array_reshape()`")
  if (check_choice(order, c("C", "F")) == "F") {
    return(array(x, dim))
  }
  aperm(array(if (is.array(x)) aperm(x) else x, rev(dim)))
}
