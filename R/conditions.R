#' Make, raise or signal nnmix's conditions
#' @param ... Atomic pieces of the message, pasted together.
#' @param kind A string, or `""`: gives the subclass `nnmix_<kind>`.
#' @param type `"error"` or `"warning"`.
#' @noRd
new_condition <- function(..., kind = "", type = "error") {
  structure(
    list(message = paste0(..., collapse = ""), call = NULL),
    class = c(paste0("nnmix_", c(kind[nzchar(kind)], type)), type, "condition")
  )
}

abort <- function(..., kind = "") stop(new_condition(..., kind = kind))

warn <- function(..., kind = "") warning(new_condition(..., kind = kind, type = "warning"))

#' Raise a fault that the C++ core returned
#' @param result Any value, from a `cpp_` function.
#' @noRd
native <- function(result) {
  if (inherits(result, "nnmix_failure")) {
    abort(result$error, kind = result$kind)
  }
  result
}

#' Turn another package's error into ours
#' @param code An expression.
#' @param context A string to go before its message.
#' @noRd
with_context <- function(code, context) {
  withCallingHandlers(code, error = function(error) {
    if (!inherits(error, "nnmix_error")) abort(context, ": ", conditionMessage(error))
  })
}

#' Give each of nnmix's warnings once, however often some code raises it
#' @param code An expression.
#' @noRd
with_distinct_warnings <- function(code) {
  given <- character()
  withCallingHandlers(code, nnmix_warning = function(warning) {
    if (conditionMessage(warning) %in% given) {
      invokeRestart("muffleWarning")
    }
    given <<- c(given, conditionMessage(warning))
  })
}

#' List some values in a message
#' @param values An atomic vector.
#' @param quote A string to put around each.
#' @param most The number shown.
#' @noRd
listed <- function(values, quote = "`", most = 8) {
  shown <- paste0(quote, utils::head(values, most), quote, collapse = ", ")
  if (length(values) > most) paste0(shown, " and ", length(values) - most, " more") else shown
}

#' Describe a wrong argument in a message
#' @param value Any value.
#' @noRd
described <- function(value) {
  if (is.null(value) || is.atomic(value) && length(value) %in% 1:4 && !is.object(value)) {
    return(paste(deparse(as.vector(value), control = NULL), collapse = ""))
  }
  paste0("an object of class `", class(value)[1], "` and length ", length(value))
}

#' A count with its noun
#' @param count A number.
#' @param noun,plural Strings.
#' @noRd
counted <- function(count, noun, plural = paste0(noun, "s")) {
  paste(in_digits(count), if (count == 1) noun else plural)
}

#' @param count A number.
#' @noRd
in_digits <- function(count) format(count, big.mark = ",", scientific = FALSE)

`%||%` <- function(value, fallback) if (is.null(value)) fallback else value
