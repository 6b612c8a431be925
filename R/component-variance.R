# A class's `variance` is the core's record of it, on the core's scale: `log_spread`, `shape`, the
# family's `constants`, and the parts that `variance_lengths()` counts.

#' The lower triangle L of a variance, where the random effects' covariance is L L'
#' @param variance A list.
#' @noRd
random_root <- function(variance) {
  count <- (sqrt(8 * length(variance$random) + 1) - 1) / 2
  root <- matrix(0, count, count)
  root[upper.tri(root, diag = TRUE)] <- variance$random %||% numeric()
  t(root)
}

#' The log of the spread that is new at a typical row: the noise's, with the serial process's
#' change over one typical gap
#' @inheritParams random_root
#' @noRd
typical_log_spread <- function(variance) {
  serial <- variance[["serial"]]
  if (is.null(serial)) {
    return(variance$log_spread)
  }
  log(exp(2 * variance$log_spread) - exp(2 * serial[1]) * expm1(-2 * exp(serial[2]))) / 2
}

#' A variance whose spreads are all wider by one factor
#' @inheritParams random_root
#' @param shift A number: the log of that factor.
#' @param family A list from `new_family()`. With normal errors, effects are widened too.
#' @noRd
widened <- function(variance, shift, family) {
  variance$log_spread <- variance$log_spread + shift
  if (!is.null(variance[["serial"]])) {
    variance$serial[1] <- variance$serial[1] + shift
  }
  if (!is.null(variance$random) && family$normal_errors) {
    # Rounded, as is all below, so that the last bits of this host's exp() do not reach the fit.
    variance$random <- variance$random * signif(exp(shift), 6)
  }
  variance
}

#' Where a structure's variance starts
#'
#' It keeps what it can of an earlier variance. No spread starts far below the others, since the
#' likelihood is flat where one vanishes.
#' @param structure A list: see `plain_structure()`.
#' @param earlier A variance, perhaps of another structure. Or `NULL`.
#' @inheritParams widened
#' @noRd
starting_variance <- function(structure, family, earlier = NULL) {
  earlier <- earlier %||%
    list(log_spread = family$start_log_spread %||% if (family$standardized) -0.5 else 0)
  if (!family$normal_errors) {
    least <- 0.3
  } else {
    least <- signif(0.5 * exp(typical_log_spread(earlier)), 6)
    earlier$log_spread <- max(earlier$log_spread, round(log(least), 6))
  }
  padded <- function(values, count) if (count > 0) c(values, numeric(count))[seq_len(count)]
  # The rate gives a correlation of about 0.75 across one typical gap, and stays near that.
  serial <- earlier[["serial"]] %||% c(earlier$log_spread, -1.25)
  diagonal <- cumsum(seq_len(structure$random))
  random <- padded(earlier$random, variance_lengths(structure)[["random"]])
  weak <- diagonal[abs(as.double(random[diagonal])) < least]
  variance <- list(
    log_spread = earlier$log_spread,
    shape = earlier$shape,
    spread_effects = padded(earlier$spread_effects, structure$spread_effects),
    serial = if (structure$serial) {
      c(max(serial[1], round(log(least), 6)), min(max(serial[2], -4), 0))
    },
    serial_effects = padded(
      earlier$serial_effects %||% earlier$spread_effects,
      structure$serial_effects
    ),
    random = if (structure$random > 0) replace(random, weak, least),
    volatility = if (is_volatile(structure)) earlier$volatility %||% 2.5,
    transform = padded(earlier$transform, sum(structure$transform)),
    constants = if (length(c(family$common, structure$family)) > 0) {
      earlier$constants %||% family$level$constants
    }
  )
  Filter(Negate(is.null), variance)
}

#' The logs of the spreads of a class's noise and serial process at each row, on the user's scale
#' @param mixture A mixture.
#' @param part A list: one entry of `class_parts()`.
#' @param panel A list from `panel_design()`.
#' @noRd
row_log_spreads <- function(mixture, part, panel) {
  variance <- part$variance
  effect <- function(effects) {
    sum <- numeric(nrow(part$eta))
    for (i in seq_along(effects)) {
      sum <- sum + effects[i] * panel$dispersion[, i]
    }
    sum
  }
  list(
    noise = part$log_spread + effect(variance$spread_effects),
    serial = if (mixture$structure$serial) {
      variance$serial[1] +
        log(mixture$link_scaling$scale) +
        effect(variance$serial_effects %||% variance$spread_effects)
    }
  )
}

#' A class's part given one draw of each group's scale, effects and serial process
#' @inheritParams row_log_spreads
#' @param seed An integer.
#' @noRd
with_drawn_effects <- function(mixture, part, panel, seed) {
  index <- panel$group %||% seq_len(nrow(part$eta))
  groups <- max(index, 0L)
  root <- random_root(part$variance) * mixture$link_scaling$scale
  draws <- stats::qnorm(draw_uniform(groups * ncol(root) + length(index), seed, "effects"))
  scales <- rep(1, groups)
  if (is_volatile(mixture$structure)) {
    degrees <- exp(part$variance$volatility)
    scales <- sqrt(degrees / stats::qchisq(draw_uniform(groups, seed, "resample"), degrees))
  }
  spreads <- lapply(row_log_spreads(mixture, part, panel), `+`, log(scales)[index])
  if (ncol(root) > 0) {
    effects <- scales * matrix(draws[-seq_along(index)], groups) %*% t(root)
    design <- panel$random[, seq_len(ncol(root)), drop = FALSE]
    part$eta <- with_first_shifted(part$eta, rowSums(design * effects[index, , drop = FALSE]))
  }
  if (mixture$structure$serial) {
    rate <- exp(part$variance$serial[2])
    process <- draw_serial(index, rate * panel$time, draws[seq_along(index)])
    part$eta <- part$eta + exp(spreads$serial) * process
  }
  part["log_spread"] <- list(if (!is.null(part$log_spread)) spreads$noise)
  part
}

#' A stationary Ornstein-Uhlenbeck process of unit variance in each group
#' @param index An integer vector: each row's group.
#' @param time A numeric vector, in units over which the correlation falls to `exp(-1)`.
#' @param shocks A numeric vector of standard normal draws.
#' @noRd
draw_serial <- function(index, time, shocks) {
  order <- order(index, time)
  decay <- exp(-c(0, diff(time[order])))
  process <- shocks[order]
  for (at in split(seq_along(order), sequence(tabulate(index)))[-1]) {
    process[at] <- decay[at] * process[at - 1] + sqrt(1 - decay[at]^2) * process[at]
  }
  replace(shocks, order, process)
}
