# The layout of saved mixtures; see docs/formats.md.
mixture_format <- 1L

#' A user's mixture, checked and in today's layout. Every function that takes one starts here.
#' @param object Any value.
#' @param name A string: the argument's name.
#' @noRd
open_mixture <- function(object, name = "object") {
  if (!inherits(object, "nnmix_mixture")) {
    abort("`", name, "` must be a mixture, from `fit_mixture()`, not ", described(object), ".")
  }
  check_format(object, mixture_format)
  check_mixture_intact(object)
  object
}

#' @param m A list.
#' @noRd
check_mixture_intact <- function(m) {
  m <- unclass(m)
  intact <- function(fit) is.null(check_fit_intact(fit))
  family <- NULL
  require_intact(
    "mixture",
    k = is_number(m$k) && m$k >= 1,
    family = is_string(m$family) && is.list(family <- family_of(m)),
    experts = length(m$experts) == m$k && all(vapply(m$experts, intact, NA)),
    gate = is.null(m$gate) || intact(m$gate) && m$gate$output_shape == m$k,
    shares = are_numbers(m$shares, m$k) && all(m$shares >= 0) && abs(sum(m$shares) - 1) < 1e-6,
    log_spread = if (has_spread(family)) {
      are_numbers(m$log_spread, m$k)
    } else {
      is.null(m$log_spread)
    },
    shape = if (!is.null(family$shape)) {
      are_numbers(m$shape, m$k) && all(m$shape > 0)
    } else {
      is.null(m$shape)
    },
    link_scaling = !is.null(m$link_scaling) && is_scaling(m$link_scaling, 1),
    spread_output = isTRUE(m$spread_output) || isFALSE(m$spread_output),
    labels = m$experts[[1]]$output_shape - m$spread_output == max(length(family$columns), 1),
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
