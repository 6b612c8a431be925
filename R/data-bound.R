# `cbind()` turns a factor into its codes, and everything into text if one column is text. In a
# response it gives `labelled columns` instead: a numeric matrix that has codes where a column holds
# labels, and whose attribute `labels` has each column's, or `NULL` for numbers.

#' @param y A response.
#' @noRd
has_labelled_columns <- function(y) inherits(y, "nnmix_labelled_columns")

#' The functions that a response's expression finds before any others
#' @noRd
response_functions <- function() {
  list(
    cbind = bind_responses,
    `::` = function(package, name) {
      value <- getExportedValue(as.character(substitute(package)), as.character(substitute(name)))
      if (identical(value, base::cbind)) bind_responses else value
    }
  )
}

#' What takes the place of `cbind()` in a response
#' @param ... Vectors, factors and matrices.
#' @param deparse.level A number, as in `cbind()`.
#' @noRd
bind_responses <- function(..., deparse.level = 1) {
  columns <- list(...)
  code <- as.list(substitute(list(...)))[-1]
  for (j in which(vapply(columns, inherits, NA, "Surv"))) {
    abort(
      "`cbind()` cannot hold the censored times `",
      deparse1(code[[j]]),
      "`: it would take them for exact ones. Make `Surv()` the whole response of a model."
    )
  }
  columns <- unname(Map(plain_column, columns, vapply(code, deparse1, "", nlines = 1)))
  names <- names(code) %||% character(length(code))
  bare <- !nzchar(names) & (deparse.level > 1 | deparse.level > 0 & vapply(code, is.name, NA))
  names(columns) <- replace(names, bare, vapply(code[bare], deparse1, ""))
  labelled_columns(columns)
}

#' Columns side by side, which keep any labels
#' @param columns A list of vectors, factors and matrices.
#' @noRd
labelled_columns <- function(columns) {
  if (!any(vapply(columns, function(one) is_text(one) || has_labelled_columns(one), NA))) {
    return(do.call(cbind, columns))
  }
  columns <- do.call(
    c,
    lapply(seq_along(columns), function(j) {
      if (is.matrix(columns[[j]])) response_columns(columns[[j]]) else columns[j]
    })
  )
  labels <- lapply(columns, labels_of)
  codes <- Map(function(one, own) if (is.null(own)) one else match(one, own), columns, labels)
  structure(do.call(cbind, codes), labels = unname(labels), class = "nnmix_labelled_columns")
}

#' A response's columns as a list, each of its own type
#' @param y A matrix, which may have labelled columns, or a vector.
#' @noRd
response_columns <- function(y) {
  if (!is.matrix(y)) {
    return(list(y))
  }
  labels <- if (has_labelled_columns(y)) attr(y, "labels")
  columns <- lapply(seq_len(ncol(y)), function(j) {
    if (is.null(labels[[j]])) unclass(y)[, j] else labels[[j]][unclass(y)[, j]]
  })
  stats::setNames(columns, colnames(y))
}

#' @export
`[.nnmix_labelled_columns` <- function(x, i, j, drop = TRUE) {
  values <- NextMethod()
  if (!is.matrix(values) || !missing(j)) {
    return(unclass(values))
  }
  structure(values, labels = attr(x, "labels"), class = class(x))
}

#' Refuse labels among a response's columns, where their codes would be taken for numbers
#' @inheritParams has_labelled_columns
#' @param name A string: what to call it.
#' @noRd
refuse_labelled_columns <- function(y, name) {
  if (has_labelled_columns(y)) {
    j <- which(vapply(response_columns(y), is_text, NA))[1]
    abort(
      "Column ",
      if (isTRUE(nzchar(colnames(y)[j]))) listed(colnames(y)[j]) else j,
      " of `",
      name,
      "` holds labels, not numbers. Convert it, as with `as.numeric(as.character())`, or give ",
      "each column its own family with `family_joint()`."
    )
  }
}
