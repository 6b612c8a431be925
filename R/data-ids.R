#' `match()` for the names of groups, by their value whatever their type
#' @param ids,known Vectors of text, labels, numbers, 64-bit integers or dates.
#' @noRd
match_ids <- function(ids, known) {
  if (is_double_id(ids) && is_double_id(known)) {
    return(match(ids, known))
  }
  numeric <- is.numeric(ids) || is.numeric(known)
  match(id_text(ids, numeric), id_text(known, numeric))
}

is_double_id <- function(ids) is.numeric(ids) && !inherits(ids, "integer64")

#' The names of groups as text, with whole numbers in full
#' @inheritParams match_ids
#' @param numeric A flag: whether text such as "007" means a number. If not, only R's "1e+05" does.
#' @noRd
id_text <- function(ids, numeric = is.numeric(ids)) {
  text <- as.character(ids)
  plain <- grepl("^-?[1-9][0-9]*$", text)
  wanted <- which(!plain & (numeric | grepl("^-?[1-9](\\.[0-9]+)?e\\+[0-9]+$", text)))
  value <- if (is_double_id(ids)) ids[wanted] else suppressWarnings(as.double(text[wanted]))
  spelling <- ifelse(value == round(value), sprintf("%.0f", value), as.character(value))
  replace(text, wanted[!is.na(value)], spelling[!is.na(value)])
}
