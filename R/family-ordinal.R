#' Ordered labels, by the cumulative logit
#'
#' The chance of a label up to the `j`th is `plogis(cut[j] - eta)`. The first cut is 0, so that the
#' expert keeps its intercept, and the constants are the logs of the gaps between cuts.
#' @param labels A vector, lowest first.
#' @param numbers A numeric vector from `ordinal_numbers()`: what quantiles call each label.
#' @noRd
ordinal_family <- function(labels, numbers = seq_along(labels)) {
  count <- length(labels)
  cuts <- function(part) {
    gaps <- cbind(numeric(nrow(part$eta)), exp(part_constants(part)))
    gaps %*% upper.tri(diag(count - 1), diag = TRUE)
  }
  # A column for each number of labels that can be passed, from none to all.
  margins <- function(part) {
    far <- rep(Inf, nrow(part$eta))
    cbind(-far, cuts(part) - part$eta[, 1], far)
  }
  observed_cuts <- function(y, weights) {
    totals <- colSums(y * weights) + 0.5
    stats::qlogis(cumsum(totals)[-count] / sum(totals))
  }
  quantile <- function(u, p) 1 + rowSums(cuts(p$part) - p$eta[, 1] < stats::qlogis(u))
  label_family(
    "ordinal",
    loss = "mse",
    width = count,
    columns = as.character(labels),
    output_names = NULL,
    common = logical(max(count - 2, 0)),
    find_labels = ordinal_labels,
    find_settings = function(y, context) {
      found <- ordinal_numbers(ordinal_labels(y, context), levels(y))
      if (any(found != seq_along(found))) list(numbers = found)
    },
    encode = function(y, name, row_names = NULL) {
      if (NCOL(y) != 1) {
        abort("`", name, "` must be one ordered factor for the ordinal family.")
      }
      encode_multinomial(y, labels, name, row_names)
    },
    decode = function(y, counts) labels[max.col(y, "first")],
    start = function(y, weights, offset) {
      -observed_cuts(y, weights)[1] - sum(weights * offset) / sum(weights)
    },
    start_constants = function(y, weights) log(diff(observed_cuts(y, weights))),
    report = function(part) {
      stats::setNames(drop(cuts(part)), paste0(labels[-count], "|", labels[-1]))
    },
    mean = function(part) {
      at <- margins(part)
      lower <- at[, -(count + 1), drop = FALSE]
      upper <- at[, -1, drop = FALSE]
      chances <- stats::plogis(upper) * stats::plogis(-lower) * -expm1(lower - upper)
      matrix(chances, ncol = count)
    },
    value = function(y) drop(y %*% seq_len(count)),
    summarize = function(values) drop(values %*% seq_len(count)),
    likeliest = function(mean) labels[max.col(mean, "first")],
    edge_distance = function(mean) {
      matrix(1 - mean[cbind(seq_len(nrow(mean)), max.col(mean, "first"))])
    },
    cdf = function(y, p, ...) {
      passed <- pmin(pmax(floor(y), 0), count)
      stats::plogis(margins(p$part)[cbind(seq_len(nrow(p$eta)), passed + 1)], ...)
    },
    quantile = quantile,
    as_quantile = function(values) numbers[pmax(values, 1)],
    draw = function(p, seed) {
      diag(count)[quantile(draw_uniform(nrow(p$eta), seed, "responses"), p), , drop = FALSE]
    }
  )
}

#' @param y The response, as the user gave it.
#' @param context A list: see `bind_family()`.
#' @noRd
ordinal_labels <- function(y, context) {
  if (is.character(y)) {
    abort("`", context$name, "` is text, which has no order. Make it one with `ordered()`.")
  }
  labels <- if (is.factor(y)) sort(unique(droplevels(y))) else sort(unique(as.vector(y)))
  if (length(labels) < 2) {
    abort("`", context$name, "` is constant, so there is nothing to fit.")
  }
  if (length(labels) > 100) {
    abort("`", context$name, "` has over 100 different values. Use a family for numbers.")
  }
  labels
}

#' The numbers that users know labels by: themselves or, for words, their places on the whole scale
#' @param labels A vector: those that were chosen.
#' @param scale A character vector: a factor's levels, whether chosen or not. Or `NULL`.
#' @noRd
ordinal_numbers <- function(labels, scale) {
  if (is.null(scale)) {
    return(as.double(labels))
  }
  numbers <- suppressWarnings(as.double(scale))
  (if (anyNA(numbers)) seq_along(scale) else numbers)[match(labels, scale)]
}
