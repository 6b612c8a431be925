#' Draw effects, curves and importance
#'
#' | Result of | What is drawn |
#' |---|---|
#' | [marginal_effects()] | A panel for each predictor, with each class's interval |
#' | [partial_dependence()] | A panel for each predictor, or each class's surface |
#' | [permutation_importance()] | A panel for each class, the gate and the mixture |
#'
#' If there are too many predictors to draw, the most important are shown and a note says so. A
#' result can be subset by its rows first. `autoplot()` draws the same numbers with ggplot2.
#'
#' @param x,object A result of one of those functions.
#' @param variables A character vector: which predictors to draw. `NULL` chooses them.
#' @param ... For `plot()`, graphical parameters, such as `main` or `ylim`.
#' @return `plot()` returns `x`, invisibly, and `autoplot()` a ggplot.
#' @examples
#' m <- fit_mixture(mpg ~ log(hp) + wt + factor(am), mtcars, k = 1, expert = net_linear(), seed = 1)
#' plot(marginal_effects(m))
#' plot(partial_dependence(m))
#' @export
plot.nnmix_effects <- function(x, variables = NULL, ...) {
  draw_intervals(interval_figure(x, variables), ...)
  invisible(x)
}

#' @rdname plot.nnmix_effects
#' @export
plot.nnmix_importance <- plot.nnmix_effects

#' @rdname plot.nnmix_effects
#' @export
plot.nnmix_dependence <- function(x, variables = NULL, ...) {
  if (isTRUE(attr(x, "about")$surface)) {
    draw_surfaces(surface_figure(x), ...)
  } else {
    draw_curves(chosen_curves(x, variables), ...)
  }
  invisible(x)
}

#' The figure of some of a table's curves
#' @inheritParams plot.nnmix_effects
#' @noRd
chosen_curves <- function(x, variables) {
  if (!all(variables %in% x$term)) {
    abort("`variables` must be among the terms: ", listed(unique(x$term)), ".")
  }
  with_own_scales(
    if (is.null(variables)) curve_figure(x) else curve_figure(x[x$term %in% variables, ], Inf)
  )
}

#' @param figure A list from `interval_figure()`.
#' @param ... Graphical parameters.
#' @param main A string, or `NULL`.
#' @noRd
draw_intervals <- function(figure, ..., main = NULL) {
  panel_of <- function(i) {
    panel <- figure$panels[[i]]
    labels <- names(panel$ticks)
    width <- max(graphics::strwidth(labels, "inches")) / graphics::par("csi")
    old <- graphics::par(mar = c(2.2, min(width, 9) + 1, 1.8, 1))
    on.exit(graphics::par(old))
    frame <- list(NA, xlim = panel$xlim, ylim = range(panel$ticks) + c(-0.5, 0.5))
    draw(plot, c(frame, yaxt = "n", xlab = "", ylab = "", bty = "l"), ...)
    draw_heading(panel$title)
    graphics::mtext(labels, 2, 0.4, at = panel$ticks, las = 1, cex = graphics::par("cex"))
    graphics::abline(v = 0, col = "grey60", lty = 2)
    marks <- figure$marks[figure$marks$panel == i, ]
    colours <- figure$series[marks$series]
    graphics::segments(marks$low, marks$y, marks$high, col = colours, lwd = 2)
    graphics::points(marks$x, marks$y, col = colours, pch = 19)
  }
  legend <- if (figure$legend) figure$series
  draw_panels(length(figure$panels), panel_of, legend, main, c(figure$xlab, figure$note), TRUE)
}

#' @param figure A list from `surface_figure()`.
#' @inheritParams draw_intervals
#' @noRd
draw_surfaces <- function(figure, ..., main = NULL) {
  breaks <- pretty(figure$cells$fill, 8)
  shades <- grDevices::colorRamp(surface_colours())
  shade <- function(values) {
    place <- (values - breaks[1]) / max(diff(range(breaks)), 1e-300)
    grDevices::rgb(shades(replace(place, is.na(place), 0)), maxColorValue = 255)
  }
  sides <- figure$sides
  panel_of <- function(i) {
    cells <- figure$cells[figure$cells$panel == i, ]
    frame <- list(NA, xlim = sides[[1]]$xlim, ylim = sides[[2]]$xlim, xaxs = "i", yaxs = "i")
    labels <- list(xlab = sides[[1]]$title, ylab = sides[[2]]$title, axes = FALSE)
    draw(plot, c(frame, labels), ...)
    colours <- shade(cells$fill)
    graphics::rect(cells$xmin, cells$ymin, cells$xmax, cells$ymax, col = colours, border = colours)
    counts <- c(length(sides[[1]]$at), length(sides[[2]]$at))
    if (
      !sides[[1]]$discrete && !sides[[2]]$discrete && min(counts) > 1 && nrow(cells) == prod(counts)
    ) {
      heights <- matrix(cells$fill[order(cells$ymin, cells$xmin)], counts[1])
      graphics::contour(sides[[1]]$at, sides[[2]]$at, heights, levels = breaks, add = TRUE)
    }
    draw_axis(1, sides[[1]]$ticks)
    draw_axis(2, sides[[2]]$ticks)
    graphics::box()
    draw_heading(figure$titles[i])
  }
  key <- pretty(breaks, 4)
  key <- key[key >= min(breaks) & key <= max(breaks)]
  key <- stats::setNames(shade(key), format(key, trim = TRUE))
  draw_panels(length(figure$titles), panel_of, key, main, paste("Colour:", figure$label), TRUE)
}

# Light enough throughout for black contours.
surface_colours <- function() rev(grDevices::hcl.colors(12, "YlGnBu"))[2:9]
