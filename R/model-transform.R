# A learnt transformation of the response is increasing, and straight between knots. The log of each
# piece's slope is a polynomial in the piece's normal score. It keeps the responses' mean and
# variance, so curves and spreads stay on about the user's scale. The core's Transformation fits it.

#' Where a transformation may bend
#'
#' Knots lie midway between values that occur, so a tied value gains density only as its neighbours
#' are pushed away. That keeps rounding from raising the likelihood.
#' @param rows A list of rows.
#' @param heap A list from `find_heap()`, or `NULL`.
#' @return A list: the core's Knots on the user's scale, and the scale's `limits`. Or `NULL` if the
#'   response has too few values.
#' @noRd
transform_recipe <- function(rows, heap) {
  most_pieces <- 50
  most_terms <- 6
  counts <- value_counts(rows)
  order <- order(counts$value)
  values <- counts$value[order]
  shares <- counts$weight[order] / sum(counts$weight)
  # However common a value is, it takes one piece and no more.
  capped <- pmin(shares, max(1 / most_pieces, stats::median(shares)))
  capped <- capped / sum(capped)
  band <- floor(signif(most_pieces * (cumsum(capped) - capped / 2), 9))
  last <- which(diff(band) > 0)
  limits <- scale_limits(values, counts$weight[order])
  # A value on a limit stands for the whole tail beyond it, which its density understates. So that
  # knot lies a little nearer the limit.
  leaning <- (values[last + 1] == limits[2]) - (values[last] == limits[1])
  places <- values[last] + (0.5 + 0.1 * leaning) * (values[last + 1] - values[last])
  if (!is.null(heap)) {
    spread <- sqrt(sum(shares * (values - sum(shares * values))^2))
    places <- places[abs(places - heap$value) > heap$share * spread]
  }
  if (length(places) < 2) {
    return(NULL)
  }
  piece <- findInterval(values, places)
  total <- function(each) as.vector(rowsum(each, piece))
  scores <- stats::qnorm(cumsum(total(capped)) - total(capped) / 2)
  list(
    places = places,
    shares = signif(total(shares), 9),
    means = total(shares * values) / total(shares),
    basis = score_polynomials(round(scores, 6), min(most_terms, length(places) - 1)),
    limits = limits
  )
}

#' Polynomials that are uncorrelated over some points, each with a root mean square of one
#' @param points A numeric vector.
#' @param degree A whole number, below the number of points.
#' @noRd
score_polynomials <- function(points, degree) {
  round(matrix(stats::poly(points, degree), length(points)) * sqrt(length(points)), 5)
}

#' A response's floor and ceiling, which are infinite where the data show none
#' @param values A numeric vector: its distinct values, in increasing order.
#' @param counts A numeric vector: how often each occurs.
#' @noRd
scale_limits <- function(values, counts) {
  # Rounding also ties the rows at an extreme, but far fewer than at the next value.
  piles_up <- function(own, beside) {
    own >= max(5, beside / 4) && (own >= 0.02 * sum(counts) || own > 3 * beside)
  }
  last <- length(values)
  floor <- if (piles_up(counts[1], counts[2])) {
    values[1]
  } else if (values[1] >= 0) {
    0
  } else {
    -Inf
  }
  # A proportion or a percentage need not reach its end, but a long tail may stop there by chance.
  crowds_below <- function(end) {
    values[1] >= 0 && abs(values[last] / end - 0.99) <= 0.01 && sum(values >= 0.9 * end) >= 5
  }
  whole <- Find(crowds_below, c(1, 100))
  c(floor, if (piles_up(counts[last], counts[last - 1])) values[last] else whole %||% Inf)
}

#' A model's knots for the core, or `NULL`
#' @param model A list from `specify_mixture()`.
#' @param convert A function that takes responses to the core's scale.
#' @noRd
core_knots <- function(model, convert = identity) {
  knots <- model$within$transform
  if (!is.null(knots)) {
    c(lapply(knots[c("places", "means")], convert), knots[c("shares", "basis")])
  }
}

#' A mixture's transformation, which is the identity if it has none
#' @param mixture A mixture.
#' @return A list: the `limits`, and functions of a numeric vector: `forward`, its `log_slope`, and
#'   its `inverse`, which stays within the limits.
#' @noRd
response_transformation <- function(mixture) {
  if (!is_transformed(mixture$structure)) {
    zero <- function(y) 0
    return(list(limits = c(-Inf, Inf), forward = identity, inverse = identity, log_slope = zero))
  }
  limits <- mixture$model$within$transform$limits
  transformation_of(core_knots(mixture$model), mixture$variances[[1]]$transform, limits)
}

#' The same from its parts
#' @param knots A list from `core_knots()`.
#' @param coefficients A numeric vector.
#' @param limits Two numbers.
#' @noRd
transformation_of <- function(knots, coefficients, limits = c(-Inf, Inf)) {
  places <- knots$places
  bends <- native(cpp_transformation(knots, coefficients))
  broken_line <- function(x, from, to, slopes) {
    piece <- findInterval(x, from, left.open = TRUE)
    knot <- pmax(piece, 1L)
    to[knot] + slopes[piece + 1L] * (x - from[knot])
  }
  list(
    limits = limits,
    forward = function(y) broken_line(y, places, bends$values, bends$slopes),
    log_slope = function(y) log(bends$slopes)[findInterval(y, places, left.open = TRUE) + 1L],
    inverse = function(z) {
      pmin(pmax(broken_line(z, bends$values, places, 1 / bends$slopes), limits[1]), limits[2])
    }
  )
}
