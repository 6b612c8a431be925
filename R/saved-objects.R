# The layout of saved networks and fits; see docs/formats.md.
format_version <- 1L
newest_network_format <- 2L

#' Refuse a saved object that this version cannot read
#' @param object A list: a network, fit or mixture.
#' @param newest An integer: the latest format of that kind of object.
#' @noRd
check_format <- function(object, newest = format_version) {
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

#' @param m A list.
#' @noRd
check_mixture_intact <- function(m) {
  m <- unclass(m)
  intact <- function(fit) is.null(check_fit_intact(fit))
  require_intact(
    "mixture",
    k = is_number(m$k) && m$k >= 1,
    family = is_string(m$family) && m$family %in% names(families),
    experts = length(m$experts) == m$k && all(vapply(m$experts, intact, NA)),
    gate = is.null(m$gate) || intact(m$gate) && m$gate$output_shape == m$k,
    shares = are_numbers(m$shares, m$k) && all(m$shares >= 0) && abs(sum(m$shares) - 1) < 1e-6,
    log_spread = if (has_spread(m$family)) {
      are_numbers(m$log_spread, m$k)
    } else {
      is.null(m$log_spread)
    },
    shape = if (m$family == "student") {
      are_numbers(m$shape, m$k) && all(m$shape > 0)
    } else {
      is.null(m$shape)
    },
    link_scaling = !is.null(m$link_scaling) && is_scaling(m$link_scaling, 1),
    spread_output = isTRUE(m$spread_output) || isFALSE(m$spread_output),
    labels = m$experts[[1]]$output_shape - m$spread_output ==
      if (m$family == "multinomial") length(m$labels) else 1,
    shared = length(m$shared) == length(m$reader$blueprints$shared$names) &&
      !is.character(m$shared),
    flags = vapply(
      m$reader[c("grouped", "has_offset")],
      function(flag) isTRUE(flag) || isFALSE(flag),
      NA
    ),
    reader = is.null(m$reader$blueprints) ||
      !is.null(m$reader$blueprints[["x"]]) &&
        is.language(m$reader$response) &&
        is.language(m$reader[["group"]]) == m$reader$grouped,
    blueprint = is_blueprint(m$reader$blueprints$x, prod(m$experts[[1]]$input_shape)),
    gate_blueprint = is.null(m$gate) || is_blueprint(m$reader$blueprints$gate, m$gate$input_shape),
    model = length(m$model$experts) == m$k && is.list(m$model$control) && !is.na(is_exact(m$model)),
    rows = is.null(m[["rows"]]) ||
      is.matrix(m$rows$y) && all(vapply(m$rows, NROW, 0) == NROW(m$rows$x))
  )
}
