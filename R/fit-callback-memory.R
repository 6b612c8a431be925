# A callback that watches a figure remembers its best value, and perhaps the best weights. On other
# data that value would stop training at once, or bring the old weights back. So a fit notes which
# data the memory is of, as `callback_data`.

#' End the callbacks' memory if the data are not those that it is of
#'
#' A fit that has a memory but no note of its data keeps it for the same response.
#' @inheritParams bind_network
#' @param parts A list from `split_rows()`.
#' @noRd
bind_callback_data <- function(object, data, parts, options) {
  watching <- any(vapply(options$callbacks, function(part) !is.null(part$core$monitor), NA))
  if (!watching && is.null(object$state$callbacks)) {
    object$callback_data <- NULL
    return(object)
  }
  # The call's own reading of the validation data gives any message about them.
  validation <- suppressWarnings(validation_rows(object, options$validation_data))
  own <- list(x = data$x, y = response_numbers(data$y), weights = data$weights)
  key <- cpp_fingerprint(list(
    rows_fingerprint(own, parts$rows),
    rows_fingerprint(own, parts$validation_rows),
    rows_fingerprint(validation, seq_len(NROW(validation$x))),
    class_weights(options$class_weight, object),
    data$shards
  ))
  if (!identical(object$callback_data %||% key, key)) {
    object$state$callbacks <- NULL
  }
  object$callback_data <- if (watching || !is.null(object$state$callbacks)) key
  object
}

#' The fingerprint of some rows' values, however they are stored. It reads a block at a time.
#' @param tables A list of checked arrays with the same rows, some of which may be `NULL`.
#' @param rows An integer vector.
#' @noRd
rows_fingerprint <- function(tables, rows) {
  cpp_fingerprint(lapply(tables, function(table) {
    if (!is.null(table) && length(rows) > 0) {
      size <- max(1, 2^20 %/% prod(row_shape(table)))
      block <- function(first) rows[first:min(first + size - 1, length(rows))]
      fingerprint <- function(first) cpp_fingerprint(read_rows(table, block(first)))
      vapply(seq(1, length(rows), size), fingerprint, "")
    }
  }))
}

#' A response as a checked array, with any labels numbered in their own order
#' @param y The response, as the user gave it.
#' @noRd
response_numbers <- function(y) {
  if (!is.numeric(y) && !inherits(y, "nnmix_mapped") && !is.null(labels_of(y))) {
    y <- label_codes(y, labels_of(y), "y")
  }
  check_array(y, "y")
}

#' The part of a callback's name that tells one response from another
#' @inheritParams response_numbers
#' @param rows An integer vector, or `NULL` for all.
#' @noRd
response_fingerprint <- function(y, rows) {
  cpp_fingerprint(read_rows(response_numbers(y), rows %||% seq_len(NROW(y))))
}
