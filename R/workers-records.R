# What a checkpoint knows a call and its jobs by. Each is taken whole, so a new key changes it.

#' @param record Any value.
#' @noRd
record_fingerprint <- function(record) cpp_fingerprint(with_code_as_text(record))

#' Spell out the calls and functions in a value
#'
#' A function is known by its code and by the local values that it names. Global ones do not count.
#' @param value Any value.
#' @param within A list of the functions on the way here, which ends recursion.
#' @noRd
with_code_as_text <- function(value, within = list()) {
  if (is.function(value)) {
    if (length(within) == 0) {
      value <- unhitched(value)
    }
    home <- environment(value) %||% baseenv()
    local <- !identical(home, topenv(home)) && !any(vapply(within, identical, NA, value))
    captured <- if (local) mget(sort(names(home), method = "radix"), home)
    return(list(code_text(value), with_code_as_text(captured, c(within, value))))
  }
  if (is.language(value)) {
    return(code_text(value))
  }
  if (is.list(value) && !is_columns(value)) {
    value <- unclass(value)
    value[] <- lapply(value, with_code_as_text, within)
  }
  value
}

#' @param code A function, a call or a name.
#' @noRd
code_text <- function(code) deparse(code, control = "digits17")

#' Shared data are known by their content, whatever their file's place and version
#' @param data Any value.
#' @noRd
without_paths <- function(data) {
  if (inherits(data, "nnmix_mapped")) {
    data$path <- NULL
    data$record <- record_sizes(attr(data, "handle"))$values
  }
  if (is.list(data) && !is_columns(data)) lapply(unclass(data), without_paths) else data
}
