# The layout of saved mixtures; see docs/formats.md.
mixture_format <- 2L

#' A user's mixture, checked and in today's layout. Every function that takes one starts here.
#' @param object Any value.
#' @param name A string: the argument's name.
#' @noRd
open_mixture <- function(object, name = "object") {
  if (!inherits(object, "nnmix_mixture")) {
    abort("`", name, "` must be a mixture, from `fit_mixture()`, not ", described(object), ".")
  }
  check_format(object, mixture_format)
  if (object$format_version == 1) {
    require_intact("mixture", layout = is.list(object <- upgrade_mixture(object)))
  }
  check_mixture_intact(object)
  object
}

#' A mixture of format 1, whose rows were always independent, in format 2
#' @param m A mixture.
#' @noRd
upgrade_mixture <- function(m) {
  m$format_version <- 2L
  m$structure <- plain_structure()
  m$variances <- rep(list(list()), length(m$experts))
  m["levels"] <- list(NULL)
  m$model$within <- plain_within()
  m$model$response_columns <- as.integer(family_of(m)$width)
  m
}

#' @param m A list: a mixture.
#' @noRd
is_structure_intact <- function(m) {
  structure <- m$structure
  within <- m$model$within
  is_count <- function(value, most) is_number(value) && value %in% 0:most
  is_recipe <- function(recipe, count) {
    is.null(recipe) ||
      is_flag(recipe$from_time) &&
        (!recipe$from_time || are_numbers(recipe$range, 2)) &&
        is_scaling(recipe$scaling, count) &&
        (count == 0 || !is.null(recipe$scaling))
  }
  family <- family_of(m)
  lengths <- c(variance_lengths(structure), constants = length(family$common))
  all(
    is_count(structure$random, length(within$random$names)),
    is.null(structure$terms) || are_numbers(structure$terms, structure$random),
    is_count(structure$spread_effects, length(within$dispersion$names)),
    is_count(structure$serial_effects, structure$spread_effects),
    is_flag(structure$fixed_effects) && is_flag(structure$serial),
    is.logical(structure$common) && identical(is.na(structure$common), plain_structure()$common),
    is_number(m$model$response_columns) && m$model$response_columns == family$width,
    is_scaling(within$time, 1) && !(structure$serial && is.null(within$time)),
    is_recipe(within$random, length(within$random$names) - isTRUE(within$random$intercept)),
    is_recipe(within$dispersion, length(within$dispersion$names)),
    is.null(m$levels) || are_numbers(m$levels, m$k),
    length(m$variances) == m$k,
    vapply(
      m$variances,
      function(variance) {
        is.list(variance) &&
          all(mapply(are_numbers, lapply(variance[names(lengths)], as.double), lengths))
      },
      NA
    )
  )
}

#' @param value Any value.
#' @noRd
is_flag <- function(value) isTRUE(value) || isFALSE(value)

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
    spread_output = is_flag(m$spread_output),
    labels = m$experts[[1]]$output_shape - m$spread_output == family$outputs,
    family_level = is.null(family$level$scale) || is_scaling(family$level, family$outputs),
    shared = length(m$shared) == length(m$reader$blueprints$shared$names) &&
      !is.character(m$shared),
    flags = vapply(
      m$reader[c("grouped", "has_offset")],
      is_flag,
      NA
    ),
    reader = is.null(m$reader$blueprints) ||
      !is.null(m$reader$blueprints[["x"]]) &&
        is.language(m$reader$response) &&
        is.language(m$reader[["group"]]) == m$reader$grouped,
    blueprint = is_blueprint(m$reader$blueprints$x, prod(m$experts[[1]]$input_shape)),
    gate_blueprint = is.null(m$gate) || is_blueprint(m$reader$blueprints$gate, m$gate$input_shape),
    model = length(m$model$experts) == m$k && is.list(m$model$control) && !is.na(is_exact(m$model)),
    structure = is_structure_intact(m),
    rows = is.null(m[["rows"]]) ||
      is.matrix(m$rows$y) && all(vapply(m$rows, NROW, 0) == NROW(m$rows$x))
  )
}
