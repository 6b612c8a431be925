# Figures of the response itself, for censored times and for several responses. See plot-figures.R
# for what a figure is.

#' @param m A mixture.
#' @param type A string: `"survival"`, `"hazard"` or `"responses"`.
#' @noRd
response_figure <- function(m, type) {
  rows <- training_rows(m)
  classified <- classify_groups(m, rows)
  membership <- classified$posterior[classified$index, , drop = FALSE] * total_weights(rows)
  series <- stats::setNames(class_colours(m$k), class_legend(m$shares))
  if (type != "responses") {
    return(survival_figure(m, rows, membership, series, type))
  }
  family <- family_of(m)
  if (is.null(family$columns)) {
    abort("`type = \"responses\"` needs several responses, or a response with several labels.")
  }
  means <- matrix(predict_rows(m, rows, NULL, "component"), nrow(membership))
  class <- rep(seq_len(m$k), each = length(family$columns))
  means <- matrix(colSums(means * membership[, class]) / colSums(membership)[class], ncol = m$k)
  measured <- vapply(family$margins, function(margin) margin$family$continuous, NA)
  if (length(measured) > 1 && all(measured)) {
    pairs_figure(family, rows, membership, series, means)
  } else {
    profile_figure(family, series, means)
  }
}

#' Curves without bands, as a figure has them
#' @param panel,series,x,y Vectors.
#' @noRd
plain_curves <- function(panel, series, x, y) {
  data.frame(panel, series, x, y, low = NA_real_, high = NA_real_, inside = TRUE)
}

#' The curves of the classes and of the mixture, for the rows as a whole
#' @inheritParams response_figure
#' @param rows A list of rows.
#' @param membership A matrix, rows by classes: the rows' weights times their posterior.
#' @param series A character vector: the classes' colours, named for the legend.
#' @noRd
survival_figure <- function(m, rows, membership, series, type) {
  family <- family_of(m)
  seen <- range(family$observed(rows$y), finite = TRUE)
  from <- if (is.finite(family$range[1])) family$range[1] else seen[1]
  times <- seq(from, seen[2], length.out = 101)[-1]
  sample <- take_mixture_rows(rows, unique(round(seq(1, NROW(rows$x), length.out = 1000))))
  prior <- log_shares(m, sample)
  # Each class's share of all rows that are left at each time, and that end then.
  shares <- lapply(seq_len(m$k), function(j) {
    curves <- function(type) {
      survival_curves(m, sample, NULL, within_class(prior, j), type, times)
    }
    weights <- exp(prior[, j]) * total_weights(sample)
    left <- curves("survival") * weights
    ending <- if (type == "hazard") colSums(left * curves("hazard"), na.rm = TRUE)
    list(all = sum(weights), left = colSums(left), ending = ending)
  })
  if (m$k > 1) {
    shares <- c(shares, list(Reduce(function(a, b) Map(`+`, a, b), shares)))
    series <- c(series, `Whole mixture` = "grey30")
  }
  heights <- unlist(lapply(shares, function(one) {
    if (type == "hazard") one$ending / one$left else one$left / one$all
  }))
  label <- c(survival = "Survival", hazard = "Hazard")[[type]]
  top <- if (type == "hazard") stats::quantile(heights, 0.99, na.rm = TRUE, names = FALSE) else 1
  panel <- list(title = "Time", ylab = label, xlim = c(from, seen[2]), ylim = c(0, top))
  steps <- if (type == "survival") kaplan_meier_steps(family$spans(rows$y), membership, from)
  list(
    panels = list(c(panel, discrete = FALSE)),
    series = series,
    label = label,
    curves = plain_curves(1, rep(seq_along(shares), each = length(times)), times, heights),
    joins = steps,
    join_opacity = 0.6,
    note = if (!is.null(steps)) "Thin steps: Kaplan-Meier estimates"
  )
}

#' The product-limit estimates of each class and of all, as a figure's `joins`
#' @param spans A list from a family's `spans`, or `NULL`.
#' @inheritParams survival_figure
#' @param from A number: where the axis starts.
#' @noRd
kaplan_meier_steps <- function(spans, membership, from) {
  if (is.null(spans) || !any(spans$ended)) {
    return(NULL)
  }
  times <- sort(unique(spans$exit[spans$ended]))
  before <- function(at, weights) {
    c(0, cumsum(weights[order(at)]))[findInterval(times, sort(at), left.open = TRUE) + 1]
  }
  weights <- cbind(membership, if (ncol(membership) > 1) rowSums(membership))
  steps <- lapply(seq_len(ncol(weights)), function(j) {
    at_risk <- before(spans$entry, weights[, j]) - before(spans$exit, weights[, j])
    ending <- rowsum(weights[spans$ended, j], spans$exit[spans$ended])
    left <- c(1, cumprod(1 - pmin(ending / pmax(at_risk, 1e-9), 1)))
    x <- c(from, rep(times, each = 2), max(spans$exit))
    y <- rep(left, each = 2)
    data.frame(
      panel = 1,
      series = j,
      x = x[-length(x)],
      y = y[-length(y)],
      xend = x[-1],
      yend = y[-1]
    )
  })
  do.call(rbind, steps)
}

#' Each pair of responses, with the rows in their likeliest class's colour and the classes' means
#' @param family A list from `new_family()`.
#' @inheritParams survival_figure
#' @param means A matrix, columns of the mean by classes.
#' @noRd
pairs_figure <- function(family, rows, membership, series, means) {
  most <- 5
  y <- family$observed(rows$y)
  pairs <- utils::combn(min(ncol(y), most), 2, simplify = FALSE)
  by_pair <- function(part) do.call(rbind, Map(part, seq_along(pairs), pairs))
  class <- max.col(membership, "first")
  list(
    panels = lapply(pairs, function(pair) {
      limits <- lapply(pair, function(j) range(y[, j], finite = TRUE))
      names <- family$columns[pair]
      list(
        title = names[1],
        ylab = names[2],
        outcome = names[2],
        xlim = limits[[1]],
        ylim = limits[[2]],
        discrete = TRUE
      )
    }),
    series = series,
    label = if (length(pairs) == 1) family$columns[2],
    points = stats::na.omit(by_pair(function(panel, pair) {
      data.frame(panel, series = class, x = y[, pair[1]], y = y[, pair[2]])
    })),
    curves = by_pair(function(panel, pair) {
      plain_curves(panel, seq_along(series), means[pair[1], ], means[pair[2], ])
    }),
    note = if (ncol(y) > most) paste("The first", most, "of", ncol(y), "responses.")
  )
}

#' Each class's mean of each response: probabilities share a panel, and a number has its own
#' @inheritParams pairs_figure
#' @noRd
profile_figure <- function(family, series, means) {
  panel <- rep(1L, nrow(means))
  for (margin in family$margins) {
    if (is.null(margin$family$likeliest)) panel[margin$columns] <- 1L + margin$columns[1]
  }
  panels <- lapply(unique(panel), function(one) {
    ticks <- stats::setNames(seq_len(sum(panel == one)), family$columns[panel == one])
    label <- if (one == 1) "Probability" else "Mean"
    limits <- if (one == 1) 0:1 else grDevices::extendrange(means[panel == one, ], f = 0.2)
    list(
      title = "",
      ylab = label,
      outcome = label,
      xlim = range(ticks) + c(-0.5, 0.5),
      ylim = limits,
      ticks = ticks,
      discrete = TRUE
    )
  })
  class <- c(col(means))
  x <- stats::ave(panel, panel, FUN = seq_along) + dodge(class, series)
  list(
    panels = panels,
    series = series,
    curves = plain_curves(match(panel, unique(panel)), class, x, c(means))
  )
}
