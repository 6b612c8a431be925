#' The family that `family_custom()` describes
#' @param labels `NULL`: they have none.
#' @inheritParams family_custom
#' @param scale An integer: which parameter is the spread, or 0.
#' @param core A list: the core's account of it.
#' @param functions A list: `cdf`, `quantile`, `mean` and `draw`, each as steps, a function or
#'   `NULL`.
#' @noRd
custom_family <- function(labels, name, links, scale, core, functions, discrete, range, start) {
  constants <- setdiff(seq_along(links), c(1, scale))
  parameters <- function(part) {
    values <- matrix(part$eta[, 1], nrow(part$eta), length(links))
    values[, constants] <- part_constants(part)[, seq_along(constants)]
    values[, scale] <- part$log_spread %||% 0
    Map(function(link, j) custom_links[[link]]$inverse(values[, j]), links, seq_along(links))
  }
  apply_own <- function(what, part, ...) {
    arguments <- c(lapply(list(...), rep_len, nrow(part$eta)), parameters(part))
    own <- functions[[what]]
    if (is.function(own)) do.call(own, arguments) else run_steps(own, arguments)
  }
  cdf <- function(y, p, lower.tail = TRUE, log.p = FALSE) {
    y <- rep_len(if (discrete) floor(y) else y, nrow(p$eta))
    outside <- y < range[1] | y == range[1] & !discrete | y >= range[2]
    below <- apply_own("cdf", p$part, ifelse(outside, inner_point(range), y))
    below <- ifelse(outside, as.double(y >= range[2]), below)
    chance <- if (lower.tail) below else 1 - below
    if (log.p) log(chance) else chance
  }
  quantile <- function(u, p) {
    if (!is.null(functions$quantile)) {
      return(apply_own("quantile", p$part, u))
    }
    invert_cdf(function(y) cdf(y, p), rep_len(u, nrow(p$eta)), range, discrete)
  }
  first <- replace(
    stats::setNames(numeric(length(links)), names(links)),
    names(start),
    on_links(start, links)
  )
  search <- function(y, weights) custom_start(core, links, on_links(start, links), y, weights)
  new_family(
    name,
    link = if (is.null(functions$mean)) links[[1]] else "none",
    loss = "mse",
    core = core,
    spread = if (scale > 0) stats::setNames(list(identity), names(links)[scale]),
    common = logical(length(constants)),
    discrete = discrete,
    standardized = scale > 0,
    smooth = is_smooth(core$density),
    range = range,
    has_tails = !is.null(core$below),
    takes_zeros = TRUE,
    encode = custom_encoder(name, range, discrete),
    start = function(y, weights, offset) {
      if (scale > 0) {
        return(sum(weights * (y - offset)) / sum(weights))
      }
      best <- search(y, weights)
      # The second set shows whether a wrong total depends on the parameters.
      nearby <- best + ifelse(links == "identity", best / 5, 0.5)
      check_total_mass(core, rbind(best, nearby), y[weights > 0], range, discrete)
      best[[1]] - sum(weights * offset) / sum(weights)
    },
    units = function(y, weights, offset) {
      if (links[[1]] != "identity") {
        return(1)
      }
      spread <- column_scaling(y - offset, weights)$scale
      if (scale > 0) spread else first_unit(core, search(y, weights), spread, y, weights)
    },
    start_constants = function(y, weights) {
      unname((if (scale > 0 || length(constants) == 0) first else search(y, weights))[constants])
    },
    report = function(part) unlist(parameters(part)[constants]),
    mean = function(part) {
      matrix(if (is.null(functions$mean)) parameters(part)[[1]] else apply_own("mean", part))
    },
    cdf = if (!is.null(functions$cdf)) cdf,
    quantile = if (!is.null(functions$cdf)) quantile,
    without_cdf = paste0(
      "This needs the ",
      name,
      " family's `cdf`. Give one to `family_custom()`."
    ),
    draw = if (!is.null(functions$draw)) {
      function(p, seed) matrix(draw_with_seed(functions$draw, parameters(p$part), seed))
    } else if (is.null(functions$cdf)) {
      function(p, seed) {
        abort(
          "This needs draws from the ",
          name,
          " family. Give `family_custom()` a `draw` or a `cdf`."
        )
      }
    }
  )
}

#' @inheritParams family_custom
#' @noRd
custom_encoder <- function(name, range, discrete) {
  if (discrete) {
    return(number_encoder(name, "whole counts from 0", 0, whole = TRUE))
  }
  function(y, response, row_names = NULL) {
    y <- response_matrix(y, response, name, 1)
    outside <- which(y <= range[1] | y >= range[2])[1]
    if (!is.na(outside)) {
      abort(
        "`",
        response,
        "` must lie between ",
        paste(range, collapse = " and "),
        " for the ",
        name,
        " family, but row ",
        row_names[outside] %||% outside,
        " has ",
        y[outside],
        "."
      )
    }
    y
  }
}

#' A whole number or a midpoint that lies inside a range
#' @inheritParams family_custom
#' @noRd
inner_point <- function(range) {
  if (all(is.finite(range))) mean(range) else min(max(0, range[1] + 1), range[2] - 1)
}

#' Quantiles, by bisection
#' @param cdf A function of a numeric vector with a value for each row.
#' @param u A numeric vector of probabilities, one a row.
#' @inheritParams family_custom
#' @noRd
invert_cdf <- function(cdf, u, range, discrete) {
  # On this scale, a hundred halvings reach any double's last digits.
  value <- function(place) if (discrete) floor(sinh(place)) else sinh(place)
  low <- rep(asinh(max(range[1] - discrete, -1e300)), length(u))
  high <- rep(asinh(min(range[2], 1e300)), length(u))
  for (step in 1:100) {
    middle <- (low + high) / 2
    chance <- cdf(value(middle))
    # So far out that the user's arithmetic overflows, the chance is 0 or 1.
    reached <- ifelse(is.na(chance), middle > 0, chance >= u)
    high[reached] <- middle[reached]
    low[!reached] <- middle[!reached]
  }
  ifelse(u == 0, range[1], ifelse(u == 1, range[2], value(high)))
}

#' The user's own draws, from a seed that leaves R's generator alone
#' @inheritParams family_custom
#' @param parameters A named list of numeric vectors.
#' @param seed An integer.
#' @noRd
draw_with_seed <- function(draw, parameters, seed) {
  count <- length(parameters[[1]])
  values <- with_generator_kept({
    set.seed(seed)
    with_context(do.call(draw, c(list(count), parameters)), "Cannot use `draw`")
  })
  if (!is.numeric(values) || length(values) != count) {
    abort("`draw` must give one number for each row.")
  }
  as.double(values)
}
