#' The `encode` of a family whose response is one number in a range
#' @param family A string: the family's name.
#' @param wanted A string: what to call the numbers that it takes.
#' @param lowest,highest Numbers: the ends of the range, which belong to it.
#' @param whole A flag: whether the numbers must be whole.
#' @noRd
number_encoder <- function(family, wanted, lowest, highest = .Machine$double.xmax, whole = FALSE) {
  function(y, name, row_names = NULL) {
    y <- response_matrix(y, name, family, 1)
    check_response(y, name, family, row_names, wanted, lowest, highest, whole)
  }
}

#' A numeric response as a matrix of doubles
#' @param y The response, as the user gave it.
#' @param name A string: what to call it.
#' @param columns An integer vector: how many columns it may have.
#' @inheritParams number_encoder
#' @noRd
response_matrix <- function(y, name, family, columns) {
  if (!is.numeric(y) && !is.logical(y)) {
    abort("`", name, "` must be numeric for the ", family, " family, not ", described(y), ".")
  }
  y <- matrix(as.double(y), NROW(y), prod(row_shape(y)))
  if (!ncol(y) %in% columns) {
    abort(
      "`",
      name,
      "` has ",
      counted(ncol(y), "column"),
      ", which does not suit the ",
      family,
      " family."
    )
  }
  y
}

#' Refuse a response with a known value outside a range, and otherwise return it
#' @param y A matrix from `response_matrix()`.
#' @param row_names A vector: what to call each row, or `NULL`.
#' @inheritParams response_matrix
#' @inheritParams number_encoder
#' @noRd
check_response <- function(y, name, family, row_names, wanted, lowest, highest, whole) {
  known <- if (anyNA(y)) replace(y, is.na(y), if (whole) 1 else 0.5) else y
  wanted <- paste(wanted, "for the", family, "family")
  check_cells(known, name, wanted, lowest, highest, whole, row_names)
  y
}
