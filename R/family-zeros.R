#' Families with extra zeros
#'
#' A zero-inflated response is zero with some chance, and otherwise comes from `family`, which may
#' give a zero too. Behind a hurdle, `family` gives only values other than zero, so it may also be
#' continuous: `family_hurdle("gamma")` suits spending or rainfall.
#'
#' By default the log odds of a zero follow the predictors, as in pscl: they are another output of
#' the expert, and a linear expert's coefficients for them are named `zero:x`. With no predictors,
#' or with `zero = "constant"`, the chance is a constant, which `summary()` and `tidy()` list as
#' `zero`. An offset, `shared` effects and random effects act on `family` alone.
#'
#' What follows `|` in a formula names groups. So pscl's `y ~ x | 1` is `y ~ x` with
#' `zero = "constant"`, and the nearest to its `y ~ x | z` is `y ~ x + z`.
#'
#' With groups, each class has its own chance of a zero. Without them the data can hardly tell such
#' chances from the classes' shares, so the classes have the same: one constant, one set of
#' coefficients, or the mean of their networks' log odds. `zero = "network"` gives each class its
#' own regardless.
#'
#' @param family A string, a `stats` family or a [family_custom()]: see [families].
#' @param zero A string, `"constant"` or `"network"`; or `NULL` for the default above.
#' @inheritParams net_sequential
#' @return A family, of class `nnmix_family`: a plain R value.
#' @examples
#' fit_mixture(count ~ spray, InsectSprays,
#'   k = 1, family = family_zero_inflated("poisson"), expert = net_linear(), seed = 1, workers = 1
#' )
#' @export
family_zero_inflated <- function(family, zero = NULL, ...) {
  refuse_dots("family_zero_inflated", ...)
  with_extra_zeros("zero_inflated", family, zero)
}

#' @rdname family_zero_inflated
#' @export
family_hurdle <- function(family, zero = NULL, ...) {
  refuse_dots("family_hurdle", ...)
  with_extra_zeros("hurdle", family, zero)
}

#' @param name A string: the wrapper's, in the registry.
#' @inheritParams family_zero_inflated
#' @noRd
with_extra_zeros <- function(name, family, zero) {
  if (inherits(zero, "formula")) {
    abort("`zero` takes no formula. ", no_second_part)
  }
  modelled <- if (!is.null(zero)) check_choice(zero, c("constant", "network")) == "network"
  base <- stored_family(family)
  check_takes_zeros(family_of(base), name == "hurdle")
  family_value(name, base = base, modelled = modelled)
}

#' @param labels `NULL`: any are the base's.
#' @param base A list for `family_of()`.
#' @param modelled A flag: whether the chance of a zero is an output. `NULL` until the data say.
#' @param common A flag: whether a constant chance is the same in all classes.
#' @param pooled A flag: whether that output is the same in all classes.
#' @param hurdle A flag.
#' @noRd
zeros_family <- function(labels, base, modelled, common = FALSE, pooled = FALSE, hurdle = FALSE) {
  open <- is.null(modelled)
  modelled <- isTRUE(modelled)
  stored <- base
  base <- family_of(stored)
  chance <- function(part) {
    stats::plogis(if (modelled) part$eta[, 2] else part_constants(part)[, length(base$common) + 1])
  }
  start_odds <- function(y, weights) {
    share <- (sum(weights * (y[, 1] == 0)) + 0.5) / (sum(weights) + 1)
    stats::qlogis(if (hurdle) share else share / 2)
  }
  inside <- function(y) if (base$discrete) y else replace(y, which(y == 0), 0.5)
  from_others <- function(of) function(y, weights, ...) of(inside(y), weights * (y[, 1] != 0), ...)
  distribution <- zeros_distribution(base, chance, hurdle && base$discrete)
  wrap_family(
    base,
    name = paste(if (hurdle) "hurdle" else "zero-inflated", base$name),
    core = c(
      list(name = "extra_zeros", base = base$core, hurdle = hurdle, discrete = base$discrete),
      list(modelled = modelled, common = common),
      if (pooled) list(pooled = TRUE)
    ),
    loss = if (modelled) "mse" else base$loss,
    link = if (modelled) "none" else base$link,
    output_names = if (modelled) c("", "zero"),
    common_output = if (pooled) 2,
    takes_random = base$takes_random,
    extra_zeros = TRUE,
    freer = if (base$discrete && !is.null(base$freer)) {
      list(
        family = if (hurdle) "hurdle" else "zero_inflated",
        family_settings = list(base = base$freer, modelled = modelled)
      )
    },
    common = c(base$common, if (!modelled) common),
    find_settings = function(y, context) {
      if (!base$labelled && is.numeric(y) && !any(y != 0, na.rm = TRUE)) {
        abort("`", context$name, "` is always zero, so there is nothing to fit.")
      }
      follows <- isTRUE(context$has_predictors)
      c(
        list(base = bind_family(stored, y, context), common = !context$grouped),
        if (open) list(modelled = follows),
        if (open && follows && !context$grouped) list(pooled = TRUE)
      )
    },
    encode = function(y, name, row_names = NULL) {
      if (base$discrete) {
        return(base$encode(y, name, row_names))
      }
      y <- response_matrix(y, name, base$name, 1)
      base$encode(inside(y), name, row_names) * (y != 0)
    },
    start = function(y, weights, offset) {
      c(from_others(base$start)(y, weights, offset), if (modelled) start_odds(y, weights))
    },
    units = function(y, weights, offset) {
      c(from_others(base$units)(y, weights, offset), if (modelled) 1)
    },
    start_constants = function(y, weights) {
      c(from_others(base$start_constants)(y, weights), if (!modelled) start_odds(y, weights))
    },
    # Wide counts would explain the zeros at first, and the chance of an extra one would vanish.
    start_log_spread = if (!hurdle && has_spread(base)) -2,
    report = function(part) c(base$report(part), if (!modelled) c(zero = chance(part))),
    summarize = function(values) values[, 1],
    measured = function(y) if (!base$discrete) ifelse(y[, 1] == 0, NA, y[, 1]),
    mean = distribution$mean,
    cdf = if (!is.null(base$cdf)) distribution$cdf,
    quantile = if (!is.null(base$cdf)) distribution$quantile,
    draw = distribution$draw,
    uniform = if (!base$discrete) {
      function(y, p, within, lower) {
        step <- (1 - within) * chance(p$part) * (y[, 1] == 0)
        distribution$cdf(y[, 1], p, lower.tail = lower) + if (lower) -step else step
      }
    }
  )
}

hurdle_family <- function(labels, ...) zeros_family(labels, ..., hurdle = TRUE)

#' @param base A list from `new_family()`.
#' @inheritParams zeros_family
#' @noRd
check_takes_zeros <- function(base, hurdle) {
  if (!base$takes_zeros) {
    abort("Extra zeros need one count or number a row, which the ", base$name, " family is not.")
  }
  if (!hurdle && !base$discrete) {
    abort(
      "The ",
      base$name,
      " family is continuous, so it has no zeros to inflate. Use `family_hurdle()`."
    )
  }
  if (hurdle && base$discrete && is.null(base$cdf)) {
    abort("A hurdle needs the chance that its count is zero, so give `family_custom()` a `cdf`.")
  }
}

#' The `mean`, `cdf`, `quantile` and `draw` of a family with extra zeros
#' @inheritParams check_takes_zeros
#' @param chance A function of a part: each row's chance of an extra zero.
#' @param truncated A flag: whether the base's own zeros are taken out.
#' @noRd
zeros_distribution <- function(base, chance, truncated) {
  own <- function(part, y) {
    family_parameters(base, replace(part, "eta", list(part$eta[, 1, drop = FALSE])), y)
  }
  kept <- function(p) if (truncated) pmax(base$cdf(0, p, lower.tail = FALSE), 1e-300) else 1
  quantile <- function(u, p) {
    zero <- chance(p$part)
    p <- own(p$part, p$y)
    negative <- if (base$discrete) 0 else (1 - zero) * base$cdf(0, p)
    rest <- pmin(pmax((u - zero * (u > negative)) / (1 - zero), 0), 1)
    values <- base$quantile(if (truncated) 1 - (1 - rest) * kept(p) else rest, p)
    ifelse(u >= negative & u <= negative + zero, 0, if (truncated) pmax(values, 1) else values)
  }
  tail <- function(y, p, lower) {
    zero <- chance(p$part)
    p <- own(p$part, p$y)
    if (!truncated) {
      return(zero * ((y >= 0) == lower) + (1 - zero) * base$cdf(y, p, lower.tail = lower))
    }
    above <- zero * (y < 0) + (1 - zero) * base$cdf(pmax(y, 0), p, lower.tail = FALSE) / kept(p)
    if (lower) 1 - above else above
  }
  list(
    mean = function(part) {
      p <- own(part, NULL)
      matrix((1 - chance(part)) * p$mean / kept(p))
    },
    cdf = function(y, p, lower.tail = TRUE, log.p = FALSE) {
      if (log.p) log(tail(y, p, lower.tail)) else tail(y, p, lower.tail)
    },
    quantile = quantile,
    draw = function(p, seed) {
      uniform <- draw_uniform(nrow(p$eta), draw_seeds(1, seed, "responses"), "responses")
      values <- if (truncated) {
        quantile(uniform, p)
      } else {
        base$draw(own(p$part, p$y), seed)[, 1] * (uniform > chance(p$part))
      }
      cbind(values, if (base$width == 2) p$trials - values, deparse.level = 0)
    }
  )
}
