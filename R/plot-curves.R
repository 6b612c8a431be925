#' @param axis A list from `variable_axis()`.
#' @param up A numeric vector: the points' heights.
#' @param defaults A list of arguments for [plot()].
#' @param ... The user's graphical parameters.
#' @noRd
open_panel <- function(axis, up, defaults, ...) {
  if (!is.null(axis$labels)) {
    defaults <- c(defaults, list(xaxt = "n", xlim = c(0.5, length(axis$at) + 0.5)))
  }
  draw(plot, c(list(axis$data, up), defaults), ...)
  if (!is.null(axis$labels)) graphics::axis(1, axis$at, as.character(axis$labels))
}

#' @inheritParams curve_panels
#' @param ... Graphical parameters.
#' @noRd
plot_curves <- function(x, variables, ..., refits = NULL, level = 0.95) {
  panels <- curve_panels(x, variables, refits, level)
  if (length(panels) == 0) {
    return(plot_densities(x, ...))
  }
  colours <- class_colours(x$k)
  with_panels(
    length(panels),
    for (i in seq_along(panels)) {
      panel <- panels[[i]]
      axis <- panel$axis
      faint <- grDevices::adjustcolor(colours, if (length(panel$class) > 1000) 0.2 else 0.45)
      style <- list(pch = 16, cex = if (length(panels) > 1) 0.5 else 0.8, col = faint[panel$class])
      open_panel(axis, panel$observed, c(style, xlab = panel$variable, ylab = panel$label), ...)
      draw_joins(panel, grDevices::adjustcolor(faint, 0.6))
      for (j in seq_len(x$k)) {
        draw_curve(
          axis,
          panel$curves[[j]],
          panel$bands[[j]],
          colours[j],
          axis$data[panel$class == j]
        )
      }
      if (i == 1 && x$k > 1) {
        quiet_legend(
          class_legend(x),
          as.double(axis$data),
          panel$observed,
          col = colours,
          lwd = 2.5
        )
      }
    }
  )
}

#' @param panel A list: one of `curve_panels()`.
#' @param colours A character vector, one a class.
#' @noRd
draw_joins <- function(panel, colours) {
  if (!is.null(panel$joins)) {
    from <- panel$joins[, 1]
    to <- panel$joins[, 2]
    across <- panel$axis$data
    up <- panel$observed
    graphics::segments(across[from], up[from], across[to], up[to], col = colours[panel$class[from]])
  }
}

#' @param axis A list from `variable_axis()`.
#' @param curve A numeric vector.
#' @param band A matrix of lower and upper limits, or `NULL`.
#' @param colour A string.
#' @param support A vector: where the curve's own rows lie on the axis.
#' @noRd
draw_curve <- function(axis, curve, band, colour, support = axis$at) {
  at <- axis$at
  if (!is.null(axis$labels)) {
    if (!is.null(band)) {
      graphics::rect(
        at - 0.3,
        band[, 1],
        at + 0.3,
        band[, 2],
        col = grDevices::adjustcolor(colour, 0.25),
        border = NA
      )
    }
    graphics::segments(at - 0.3, curve, at + 0.3, col = colour, lwd = 3)
    return(invisible())
  }
  if (!is.null(band)) {
    graphics::polygon(
      c(at, rev(at)),
      c(band[, 1], rev(band[, 2])),
      col = grDevices::adjustcolor(colour, 0.25),
      border = NA
    )
  }
  graphics::lines(at, curve, col = colour, lty = 3)
  if (length(support) > 0) {
    inside <- at >= min(support) & at <= max(support)
    graphics::lines(at[inside], curve[inside], col = colour, lwd = 2.5)
  }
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
  quiet_legend(class_legend(x), panel$at, total, col = class_colours(x$k), lwd = 2.5)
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
  panels <- gate_panels(x, variables)
  with_panels(
    length(panels),
    for (panel in panels) {
      axis <- panel$axis
      style <- list(type = "n", ylim = 0:1, xlab = panel$variable, ylab = panel$label)
      open_panel(axis, rep(0, length(axis$data)), style, ...)
      if (is.null(axis$labels)) {
        graphics::rug(axis$data, col = "grey60")
      }
      Map(draw_curve, list(axis), panel$curves, list(NULL), colours)
      if (panel$variable == panels[[1]]$variable) {
        labels <- paste("Class", seq_len(x$k))
        quiet_legend(labels, as.double(axis$at), unlist(panel$curves), col = colours, lwd = 2.5)
      }
    }
  )
}
