recent <- new.env(parent = emptyenv())

#' A value that depends on `key` alone, worked out only if it was not lately
#'
#' A search asks for the same few networks hundreds of times, on the one thread that runs R.
#' @param key A small value, which is kept.
#' @param value An expression that gives a small value.
#' @noRd
recalled <- function(key, value) {
  entries <- recent$entries
  for (i in seq_along(entries)) {
    if (identical(entries[[i]]$key, key)) {
      if (i > 1) {
        recent$entries <- c(entries[i], entries[-i])
      }
      return(entries[[i]]$value)
    }
  }
  entry <- list(key = key, value = value)
  recent$entries <- utils::head(c(list(entry), recent$entries), 128)
  value
}
