#' @param object A mixture, or a result of `bootstrap_mixture()`.
#' @inheritParams plot.nnmix_mixture
#' @noRd
plot_curves <- function(object, variables, ..., level = 0.95) {
  figure <- curves_to_draw(object, variables, level)
  if (is.null(figure)) plot_densities(explained_model(object), ...) else draw_curves(figure, ...)
}

#' @param figure A list from `curve_figure()`.
#' @param ... Graphical parameters.
#' @param main A string, or `NULL`.
#' @noRd
draw_curves <- function(figure, ..., main = NULL) {
  count <- length(figure$panels)
  panel_of <- function(i) {
    panel <- figure$panels[[i]]
    own <- function(part) if (!is.null(part)) part[part$panel == i, ]
    frame <- list(NA, xlim = panel$xlim, ylim = panel$ylim, xlab = panel$title, ylab = panel$ylab)
    draw(plot, c(frame, xaxt = if (!is.null(panel$ticks)) "n"), ...)
    if (!is.null(panel$ticks)) {
      draw_axis(1, panel$ticks)
    }
    points <- own(figure$points)
    faint <- grDevices::adjustcolor(figure$series, point_opacity(figure))
    joins <- own(figure$joins)
    if (NROW(joins) > 0) {
      fainter <- grDevices::adjustcolor(figure$series, join_opacity(figure))[joins$series]
      graphics::segments(joins$x, joins$y, joins$xend, joins$yend, col = fainter)
    }
    if (NROW(points) > 0) {
      graphics::points(
        points$x,
        points$y,
        pch = 16,
        cex = point_size(figure),
        col = faint[points$series]
      )
    }
    if (NROW(own(figure$rug)) > 0) {
      graphics::rug(own(figure$rug)$x, col = "grey50", quiet = TRUE)
    }
    curves <- own(figure$curves)
    for (curve in split(curves, curves$series)) {
      draw_curve(curve, figure$series[curve$series[1]], panel$discrete)
    }
  }
  draw_panels(count, panel_of, figure$series, main, figure$note)
}

#' The more points a panel has, the fainter they are
#' @inheritParams draw_curves
#' @noRd
point_opacity <- function(figure) {
  min(max(8 / sqrt(NROW(figure$points) / length(figure$panels)), 0.08), 0.45)
}

point_size <- function(figure) {
  if (length(figure$panels) > 1 && NROW(figure$points) > 1000) 0.5 else 0.8
}

join_opacity <- function(figure) figure$join_opacity %||% (0.6 * point_opacity(figure))

#' @param curve A data frame: one series of one panel.
#' @param colour A string.
#' @param discrete A flag: whether it is at labels.
#' @noRd
draw_curve <- function(curve, colour, discrete) {
  x <- curve$x
  if (discrete || length(x) == 1) {
    graphics::segments(x, curve$low, y1 = curve$high, col = colour, lwd = 2)
    return(graphics::points(x, curve$y, pch = 21, bg = colour, col = "white", cex = 1.5))
  }
  shade <- grDevices::adjustcolor(colour, 0.22)
  graphics::polygon(c(x, rev(x)), c(curve$low, rev(curve$high)), col = shade, border = NA)
  graphics::lines(x, curve$y, col = colour, lty = 3)
  graphics::lines(x[curve$inside], curve$y[curve$inside], col = colour, lwd = 2.5)
}

#' @inheritParams plot.nnmix_mixture
#' @noRd
plot_densities <- function(x, ...) {
  panel <- density_panel(x)
  if (is.null(panel)) {
    return(plot_posterior(x, ...))
  }
  breaks <- panel$breaks
  total <- rowSums(panel$densities)
  limits <- list(xlim = range(breaks), ylim = c(0, max(panel$heights, total)))
  draw(plot, c(list(NA, xlab = x$reader$name, ylab = "Density"), limits), ...)
  graphics::rect(
    breaks[-length(breaks)],
    0,
    breaks[-1],
    panel$heights,
    col = "grey88",
    border = "white"
  )
  graphics::matlines(panel$at, panel$densities, col = class_colours(x$k), lty = 1, lwd = 2.5)
  graphics::lines(panel$at, total, lty = 2)
  legend_above(stats::setNames(class_colours(x$k), class_legend(x$shares)))
}

plot_gate <- function(x, variables, ...) {
  colours <- class_colours(x$k)
  if (is.null(x$gate)) {
    return(draw(
      graphics::barplot,
      list(
        x$shares,
        names.arg = paste("Class", seq_len(x$k)),
        col = colours,
        border = NA,
        ylab = "Share (there is no gate)"
      ),
      ...
    ))
  }
  draw_curves(model_figure(x, variables, "gate"), ...)
}
