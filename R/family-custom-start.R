# Nothing is known of a custom family's parameters but their links. In the response's own units a
# rate may be 1e-7, and the density may overflow at 1. So its start is searched for, among the sizes
# that the response suggests.

#' The parameters that suit all rows alike, on the link scale
#' @inheritParams custom_family
#' @param start A named numeric vector: those that the user gave, on the link scale.
#' @param y A matrix with one column.
#' @param weights A numeric vector.
#' @noRd
custom_start <- function(core, links, start, y, weights) {
  sample <- spread_sample(y, weights, 500)
  loss <- function(at) mean_losses(core, rbind(at), sample)
  guesses <- parameter_guesses(links, start, sample)
  losses <- mean_losses(core, guesses, spread_sample(y, weights, 40))
  # The plainest guess, which is the first, is always tried.
  tried <- unique(c(1, utils::head(order(losses), 3)))
  found <- lapply(tried, function(i) descend(loss, guesses[i, ], links))
  winner <- which.min(signif(vapply(found, loss, 0), 4))
  best <- signif(off_plateaus(loss, found[[winner]], links), 4)
  impossible <- which(weights > 0 & !is.finite(custom_densities(core, rbind(best), y[, 1])))
  if (length(impossible) > 0) {
    abort(
      "`log_density` is not finite at the response ",
      y[impossible[1]],
      ", where the search starts. Check the response, or give `family_custom()` a `start`."
    )
  }
  best
}

#' Some responses at evenly spaced ranks, from the least to the greatest: a list of `y`, `weights`
#' @inheritParams custom_start
#' @param count An integer: at most this many.
#' @noRd
spread_sample <- function(y, weights, count) {
  used <- which(weights > 0)
  used <- used[order(y[used])][unique(round(seq(1, length(used), length.out = count)))]
  list(y = y[used], weights = weights[used] / sum(weights[used]))
}

#' The log-density, responses by sets of parameters
#' @inheritParams custom_family
#' @param at A matrix with a row for each set: the first parameter, and then the constants. Any
#'   spread is one.
#' @param y A numeric vector.
#' @noRd
custom_densities <- function(core, at, y) {
  each <- at[rep(seq_len(nrow(at)), each = length(y)), , drop = FALSE]
  log_spread <- if (core$spread) 0 else numeric()
  inputs <- list(rep(y, nrow(at)), each[, 1], log_spread, each[, -1, drop = FALSE])
  matrix(run_steps(core$density, inputs), length(y))
}

#' Each set's mean negative log-density, on a scale that stays moderate however bad it is
#' @inheritParams custom_densities
#' @param sample A list from `spread_sample()`.
#' @noRd
mean_losses <- function(core, at, sample) {
  # Many steps at many rows would fill the memory.
  sets <- max(1, 2e6 %/% (length(core$density) * length(sample$y)))
  blocks <- split(seq_len(nrow(at)), (seq_len(nrow(at)) - 1) %/% sets)
  losses <- lapply(blocks, function(rows) {
    -colSums(custom_densities(core, at[rows, , drop = FALSE], sample$y) * sample$weights)
  })
  losses <- 100 * asinh(unlist(losses, use.names = FALSE) / 100)
  replace(losses, !is.finite(losses), 1e5)
}

#' Sets of parameters of the sizes that a response suggests: a matrix with a row for each
#' @inheritParams custom_start
#' @inheritParams mean_losses
#' @noRd
parameter_guesses <- function(links, start, sample) {
  most <- 500
  level <- sum(sample$weights * sample$y)
  size <- sum(sample$weights * abs(sample$y))
  spread <- sqrt(sum(sample$weights * (sample$y - level)^2))
  sizes <- c(size, spread, 1 / size, 1 / spread)
  values <- list(identity = c(0, level, 1, sizes, log(size)), log = c(1, sizes), logit = 0.5)
  each <- lapply(seq_along(links), function(j) {
    own <- c(if (j == 1) level, values[[links[[j]]]])
    own <- suppressWarnings(custom_links[[links[[j]]]]$link(own))
    if (names(links)[j] %in% names(start)) start[[names(links)[j]]] else unique(own[is.finite(own)])
  })
  # All combinations or, where they are too many, an evenly scattered choice of them.
  places <- if (prod(lengths(each)) <= most) {
    arrayInd(seq_len(prod(lengths(each))), lengths(each))
  } else {
    turns <- outer(seq_len(most) - 1, 2^(seq_along(each) / (length(each) + 1))) %% 1
    1 + floor(turns * rep(lengths(each), each = most))
  }
  guesses <- lapply(seq_along(each), function(j) each[[j]][places[, j]])
  matrix(signif(unlist(guesses), 7), nrow(places), dimnames = list(NULL, names(links)))
}

#' The least loss near a guess. A slight pull towards that keeps it from running to infinity.
#' @param loss A function of a numeric vector of parameters.
#' @param guess Such a vector.
#' @inheritParams custom_start
#' @noRd
descend <- function(loss, guess, links) {
  sizes <- ifelse(links == "identity" & guess != 0, abs(guess), 1)
  pulled <- function(move) loss(guess + sizes * move) + 1e-5 * sum(move^2)
  guess + sizes * stats::nlminb(0 * guess, pulled, lower = -30, upper = 30)$par
}

#' Parameters brought back to where they matter
#'
#' All rows together may be best served by a rate of zero, though the predictors will call for
#' another. Far out on a log or logit link there is no slope to climb back by.
#' @inheritParams descend
#' @param at A numeric vector of parameters.
#' @noRd
off_plateaus <- function(loss, at, links) {
  for (j in which(links != "identity")) {
    least <- loss(at)
    is_level <- function(move) loss(replace(at, j, at[j] + move)) < least + 0.01
    flat <- c(is_level(-3), is_level(3))
    if (any(flat)) {
      towards <- function(sign) Position(Negate(is_level), sign * 1:30, nomatch = 1) - 1
      at[j] <- at[j] + if (towards(1) > 0) towards(1) else -towards(-1)
    }
  }
  at
}

#' How far a first parameter with the identity link typically moves
#'
#' A mean moves as far as the response does, but a rate or a mean of logs is in other units.
#' @inheritParams custom_start
#' @param best A numeric vector from `custom_start()`.
#' @param spread A number: the response's.
#' @noRd
first_unit <- function(core, best, spread, y, weights) {
  units <- c(spread, 1, abs(best[[1]]))
  at <- matrix(best, 4, length(best), byrow = TRUE)
  at[, 1] <- at[, 1] + c(0, units / 10)
  losses <- mean_losses(core, at, spread_sample(y, weights, 500))
  # A tenth of the right unit costs about 0.005 a row.
  misses <- abs(log10(abs(losses[-1] - losses[1]) / 0.005))
  units[which.min(pmax(misses, 2))]
}

#' Speak up if a custom density does not integrate to one
#'
#' A missing constant spoils only comparisons with other families. A missing term that depends on
#' the parameters spoils the estimates.
#' @inheritParams custom_family
#' @param at A matrix with a row for each of two sets of parameters: see `custom_densities()`.
#' @param y A numeric vector: responses that are typical of the first.
#' @noRd
check_total_mass <- function(core, at, y, range, discrete) {
  mass_in <- function(ends, counts) total_masses(core, at, y, ends, counts)
  # A `range` or `discrete` that was left out is no fault, so the usual ones are tried as well.
  lowest <- unique(c(range[1], if (min(y) >= 0) max(range[1], 0)))
  supports <- c(lapply(lowest, c, range[2]), if (min(y) >= 0 && max(y) <= 1) list(0:1))
  counts <- list(c(0, Inf), c(min(y), Inf), c(0, max(y)))
  masses <- cbind(
    if (!discrete) vapply(supports, mass_in, at[, 1], FALSE),
    if (is_whole(y) && min(y) >= 0) vapply(counts, mass_in, at[, 1], TRUE)
  )
  if (any(is_one(masses[1, ])) || anyNA(masses) || !discrete && ends_at_data(core, at, y, range)) {
    return(invisible())
  }
  mass <- masses[, if (discrete) 1 else length(lowest)]
  seen <- mass_in(base::range(y), discrete)[1]
  # A total that lies almost all beyond the responses is that of no distribution.
  constant <- isTRUE(is_one(mass[1] / mass[2]) && mass[1] < 1000 * seen)
  narrower <- isTRUE(mass[1] > 1 && seen < 1.02)
  (if (constant || narrower) warn else abort)(
    "The density of `log_density` ",
    if (discrete) "sums" else "integrates",
    " to ",
    signif(mass[1], 3),
    ", not to 1, so ",
    if (constant) "the log-likelihood is off by a constant" else "the fit would mean nothing",
    ". Give the log of the density with every term, those of the parameters alone too",
    if (!discrete) ", or give the `range` outside which it is zero",
    ".",
    kind = "family"
  )
}

is_one <- function(mass) abs(mass - 1) < 0.02

#' Whether a density's total is one if it ends where the responses do, or has point masses
#'
#' Such are a Pareto, a tobit and a hurdle, whose masses lie at the ends or at zero. There are many
#' ways to try, so both sets must agree.
#' @inheritParams check_total_mass
#' @noRd
ends_at_data <- function(core, at, y, range) {
  points <- unique(c(min(y), max(y), if (any(y == 0)) 0))
  chosen <- as.matrix(expand.grid(rep(list(0:1), length(points))))
  heaps <- chosen %*% pmin(exp(custom_densities(core, at, points)), 2)
  is_whole_in <- function(lowest, highest) {
    totals <- t(heaps) + total_masses(core, at, y, c(lowest, highest), FALSE)
    isTRUE(any(colSums(is_one(totals)) == 2))
  }
  lowest <- unique(c(range[1], min(y), if (min(y) > 0) max(range[1], 0)))
  highest <- unique(c(range[2], max(y), if (max(y) < 1) min(range[2], 1)))
  any(mapply(is_whole_in, rep(lowest, length(highest)), rep(highest, each = length(lowest))))
}

#' Each set's density, integrated or summed between two ends, by the midpoint rule
#' @inheritParams check_total_mass
#' @param ends Two numbers.
#' @param counts A flag: whether to sum it over the whole numbers.
#' @return A numeric vector, with `NA` where the density is nowhere a number.
#' @noRd
total_masses <- function(core, at, y, ends, counts) {
  unit <- max(stats::sd(y), abs(y[1]) * 1e-6, na.rm = TRUE)
  # The cells widen away from the middle, and narrow towards any end, where there may be a pole.
  gaps <- unit * exp(c(seq(-200, -20.5, 0.5), seq(-20, 3, 0.1)))
  edges <- stats::median(y) + unit * sinh(seq(-18, 18, 0.02))
  edges <- c(edges, ends, ends[1] + gaps, ends[2] - gaps)
  if (counts) {
    ends[2] <- ends[2] + 1
    edges <- c(round(edges), ends)
  }
  edges <- sort(unique(edges[is.finite(edges) & edges >= ends[1] & edges <= ends[2]]))
  middles <- edges[-1] / 2 + edges[-length(edges)] / 2
  blocks <- split(if (counts) floor(middles) else middles, seq_along(middles) %/% 256)
  logs <- do.call(rbind, lapply(blocks, custom_densities, core = core, at = at))
  known <- !is.na(logs) & logs < Inf
  ifelse(colSums(known) > 0, colSums(exp(replace(logs, !known, -Inf)) * diff(edges)), NA)
}
