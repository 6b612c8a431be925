# Every data frame, for training or prediction, passes through here: plain_frame() before a formula
# is evaluated, plain_column() after, and in training screen_column() too.

#' @param data Any value.
#' @param name A string: the argument's name.
#' @noRd
check_data_frame <- function(data, name = "data") {
  if (is.matrix(data) && !is.null(colnames(data)) || is.list(data)) {
    return(with_context(as.data.frame(data, optional = TRUE), paste0("`", name, "` is no table")))
  }
  abort("`", name, "` must be a data frame, not ", described(data), ".")
}

#' Make missing what a spreadsheet or SPSS means as missing, and make times usable
#' @param data A data frame.
#' @noRd
plain_frame <- function(data) {
  for (j in which(vapply(data, is.object, NA))) {
    column <- data[[j]]
    if (inherits(column, "POSIXlt")) {
      data[[j]] <- as.POSIXct(column)
    } else if (inherits(column, "haven_labelled_spss")) {
      values <- unclass(column)
      range <- attr(column, "na_range")
      inside <- if (length(range) == 2) values >= range[1] & values <= range[2] else FALSE
      values[which(values %in% attr(column, "na_values") | inside)] <- NA
      data[[j]] <- `oldClass<-`(values, oldClass(column))
    }
  }
  blank_out_empty_rows(data)
}

# A spreadsheet's empty row arrives as NA among the numbers and "" among the text.
blank_out_empty_rows <- function(data) {
  text <- vapply(data, is_text, NA)
  empty <- if (any(text) && ncol(data) > 1) seq_len(nrow(data))
  for (column in data[order(text)]) {
    if (length(empty) == 0 || !is.atomic(column) || !is.null(dim(column))) {
      return(data)
    }
    column <- column[empty]
    empty <- empty[is.na(column) | if (is_text(column)) is_blank(column) else FALSE]
  }
  for (j in if (length(empty) > 0) which(text)) {
    column <- replace(data[[j]], empty, NA)
    if (is.factor(column)) {
      levels(column)[is_blank(levels(column)) & !levels(column) %in% column] <- NA
    }
    data[[j]] <- column
  }
  data
}

#' @param column A vector.
#' @param name A string: its name.
#' @noRd
is_text <- function(column) is.character(column) || is.factor(column)

is_blank <- function(column) grepl("^[[:space:]]*$", column, useBytes = TRUE)

plain_column <- function(column, name) {
  if (is.complex(column) || is.raw(column) || is.list(column) && !inherits(column, "POSIXlt")) {
    abort("Column `", name, "` is of type ", typeof(column), ", not numbers, labels or dates.")
  }
  if (inherits(column, "Surv")) {
    abort("`", name, "` holds censored times, which can only be a response.")
  }
  if (inherits(column, "haven_labelled")) {
    return(as.vector(unclass(column)))
  }
  # Its bits are not those of a double, and only bit64 can read them.
  if (inherits(column, "integer64")) {
    with_context(loadNamespace("bit64"), paste0("Column `", name, "` needs the bit64 package"))
    return(as.double(column))
  }
  if (is.factor(column) && anyNA(levels(column))) {
    levels(column) <- replace(levels(column), is.na(levels(column)), "<NA>")
  }
  column
}

#' What must be the same in new data
#' @inheritParams is_text
#' @noRd
column_kind <- function(column) {
  if (is_text(column)) {
    "labels"
  } else if (is.logical(column)) {
    "TRUE or FALSE"
  } else if (inherits(column, "Date")) {
    "dates"
  } else if (inherits(column, "POSIXt")) {
    "times"
  } else {
    "numbers"
  }
}

#' Refuse a formula's variables that cannot be found, and warn of those that are there twice
#' @param wanted A character vector.
#' @param data A data frame.
#' @param known A character vector: other names that have a value.
#' @noRd
require_columns <- function(wanted, data, known = character()) {
  absent <- setdiff(wanted, c(names(data), known))
  if (length(absent) > 0) {
    abort(
      "The data have no column ",
      listed(absent),
      ".",
      if (ncol(data) > 0) paste0(" Their columns are ", listed(names(data)), "."),
      if (ncol(data) == 1 || mean(grepl("^X(\\.[0-9]+)?$", names(data))) > 0.4) {
        " Was the file read with the right separator (`sep`) and first line (`skip`)?"
      }
    )
  }
  twice <- intersect(wanted, names(data)[duplicated(names(data))])
  if (length(twice) > 0) {
    warn("The data have two columns named ", listed(twice), ". The first is used.", kind = "column")
  }
}
