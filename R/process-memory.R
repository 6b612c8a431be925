recent <- new.env(parent = emptyenv())

#' A value that depends on `key` alone, worked out only if it was not lately
#'
#' A search asks for the same few networks hundreds of times, on the one thread that runs R.
#' @param key A small value, which is kept.
#' @param value An expression that gives a small value.
#' @noRd
recalled <- function(key, value) {
  for (entry in recent$entries) {
    if (identical(entry$key, key)) {
      return(entry$value)
    }
  }
  entry <- list(key = key, value = value)
  recent$entries <- utils::head(c(list(entry), recent$entries), 64)
  value
}
