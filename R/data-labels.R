#' The labels of a response, in a vector of its own type; `NULL` for numbers
#' @param y Any value.
#' @noRd
labels_of <- function(y) {
  if (inherits(y, "nnmix_mapped")) {
    return(y$labels)
  }
  if (is.logical(y) && NCOL(y) == 1) {
    return(c(FALSE, TRUE))
  }
  # The C locale's order, so that the labels' columns are the same on every host.
  if (is.character(y)) {
    values <- unique(y[!is.na(y)])
    y <- factor(y, values[order(enc2utf8(values), method = "radix")])
  }
  if (is.factor(y)) factor(levels(y), levels(y), ordered = is.ordered(y))
}

#' Number labels from 0
#' @param y A factor, or a character or logical vector.
#' @param labels A vector.
#' @param name A string: the argument's name.
#' @noRd
label_codes <- function(y, labels, name) {
  if (inherits(y, "nnmix_mapped")) {
    if (!identical(y$labels, labels)) {
      abort("The shared data's labels differ from the fit's.")
    }
    return(y)
  }
  codes <- match(as.character(y), as.character(labels)) - 1L
  unknown <- is.na(codes) & !is.na(y)
  if (any(unknown)) {
    new <- unique(as.character(y[unknown]))
    abort(
      "`",
      name,
      "` has labels that were not there at first: ",
      listed(new, "\""),
      ". The known ones are ",
      listed(labels, "\""),
      ".",
      if (any(normal_form(new) %in% normal_form(as.character(labels)))) {
        " Some differ only by Unicode normal form: see `utf8::utf8_normalize()`."
      }
    )
  }
  codes
}

#' Text with one spelling for each accented letter. What is not valid text is left as it is.
#' @param text A character vector.
#' @noRd
normal_form <- function(text) {
  valid <- which(utf8::utf8_valid(text))
  replace(text, valid, utf8::utf8_normalize(text[valid]))
}
