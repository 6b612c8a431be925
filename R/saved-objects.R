#' Refuse a saved object that this version cannot read
#' @param object A list: a network, fit or mixture.
#' @param newest An integer: the latest format of that kind of object.
#' @noRd
check_format <- function(object, newest) {
  version <- if (is.list(object)) object[["format_version"]]
  if (!is_number(version) || version < 1) {
    abort("The object is damaged: it has no format version. Build or load it again.")
  }
  if (version > newest) {
    abort(
      "The object was saved in format ",
      version,
      " by a newer nnmix; this one reads formats up ",
      "to ",
      newest,
      ". Update nnmix."
    )
  }
}

#' Refuse an object unless each of some conditions holds. One that cannot be worked out does not.
#' @param what A string.
#' @param ... Conditions, each named by the part that it is about.
#' @noRd
require_intact <- function(what, ...) {
  part <- 0
  intact <- tryCatch(
    {
      while (part < ...length() && isTRUE(all(...elt(part + 1)))) {
        part <- part + 1
      }
      part == ...length()
    },
    error = function(error) if (inherits(error, "nnmix_engine")) stop(error) else FALSE,
    warning = function(warning) FALSE
  )
  if (!intact) {
    abort(
      "The ",
      what,
      " is damaged, in its ",
      chartr("_", " ", ...names()[part + 1]),
      ". Fit or load it again.",
      kind = "damaged"
    )
  }
}

#' @param values Any value.
#' @param count A number: how many there must be.
#' @noRd
are_numbers <- function(values, count) {
  is.numeric(values) && length(values) == count && is.finite(sum(values / 1e10))
}

#' @param scaling,blueprint Any value.
#' @param count A number of columns.
#' @noRd
is_scaling <- function(scaling, count) {
  is.null(scaling) ||
    are_numbers(scaling$center, count) &&
      are_numbers(scaling$scale, count) &&
      all(scaling$scale > 0)
}

is_blueprint <- function(blueprint, count) {
  is.null(blueprint) ||
    inherits(blueprint$terms, "terms") &&
      is.list(blueprint$constants) &&
      sum(nzchar(names(blueprint$constants))) == length(blueprint$constants) &&
      is.character(blueprint$columns) &&
      is.character(blueprint$kinds) &&
      length(names(blueprint$kinds)) == length(attr(blueprint$terms, "variables")) - 1 &&
      is.list(blueprint$levels) &&
      all(vapply(blueprint$levels, is.factor, NA)) &&
      all(c(names(blueprint$fills), blueprint$marked) %in% names(blueprint$kinds)) &&
      all(lengths(blueprint$levels[names(blueprint$indexed)]) == blueprint$indexed) &&
      max(length(blueprint$names), 1) == count
}
