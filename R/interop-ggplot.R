# lintr cannot tell that these are methods of a generic which is not imported.
# nolint start: object_name_linter.

#' The plots, as ggplot objects
#'
#' Where ggplot2 is installed, `autoplot()` shows what [plot()][plot.nnmix_mixture] does, as a plot
#' that can be restyled.
#'
#' @param object A mixture, a fit, or a result of [bootstrap_mixture()] or [select_mixture()].
#' @inheritParams plot.nnmix_mixture
#' @inheritParams net_sequential
#' @return A ggplot.
#' @examples
#' if (requireNamespace("ggplot2", quietly = TRUE)) {
#'   m <- fit_mixture(weight ~ Time | Chick, ChickWeight,
#'     k = 3, expert = net_linear(), seed = 1, workers = 1
#'   )
#'   ggplot2::autoplot(m) + ggplot2::theme_minimal()
#' }
#' @exportS3Method ggplot2::autoplot
autoplot.nnmix_mixture <- function(object, type = NULL, variables = NULL, ...) {
  refuse_dots("autoplot", ...)
  object <- open_mixture(object)
  type <- type %||% if (has_curves(object)) "curves" else "posterior"
  switch(
    check_choice(type, c("curves", "gate", "posterior", "trace", "calibration")),
    curves = gg_curves(object, curve_panels(object, variables)),
    gate = gg_gate(object, variables),
    posterior = gg_posterior(object),
    trace = gg_frame(x = seq_along(object$trace), y = object$trace) +
      ggplot2::geom_line() +
      ggplot2::geom_point() +
      ggplot2::labs(x = "EM iteration", y = trace_label(object)),
    calibration = {
      points <- calibration_points(object)
      gg_frame(x = points$x, y = points$y) +
        ggplot2::geom_abline(linetype = 2) +
        ggplot2::geom_point(colour = class_colours(1)) +
        ggplot2::labs(x = points$xlab, y = points$ylab)
    }
  )
}

#' @rdname autoplot.nnmix_mixture
#' @exportS3Method ggplot2::autoplot
autoplot.nnmix_bootstrap <- function(object, variables = NULL, level = 0.95, ...) {
  refuse_dots("autoplot", ...)
  object <- open_bootstrap(object)
  gg_curves(object$mixture, curve_panels(object$mixture, variables, object$fits, level))
}

#' @rdname autoplot.nnmix_mixture
#' @exportS3Method ggplot2::autoplot
autoplot.nnmix_selection <- function(object, ...) {
  refuse_dots("autoplot", ...)
  table <- object$table
  margin <- 2 * table$difference_se
  gg_frame(
    x = table$k,
    y = table$held_out,
    ymin = table$held_out - margin,
    ymax = table$held_out + margin
  ) +
    ggplot2::geom_line() +
    ggplot2::geom_pointrange(colour = ifelse(table$chosen, class_colours(2)[2], "black")) +
    ggplot2::scale_x_continuous(breaks = table$k) +
    ggplot2::labs(
      x = "Classes, k",
      y = "Held-out log-likelihood a row",
      caption = "Bars: 2 s.e. of the gap to the best"
    )
}

#' @rdname autoplot.nnmix_mixture
#' @exportS3Method ggplot2::autoplot
autoplot.nnmix_network <- function(object, ...) {
  refuse_dots("autoplot", ...)
  history <- history_to_draw(object)
  figures <- rep(names(history)[-1], each = nrow(history))
  panels <- sub("^val_", "", figures)
  gg_frame(
    x = history$epoch,
    y = unlist(history[-1], use.names = FALSE),
    colour = ifelse(startsWith(figures, "val_"), "Validation", "Training"),
    panel = factor(panels, unique(panels))
  ) +
    (if (nrow(history) > 1) ggplot2::geom_line(na.rm = TRUE)) +
    (if (nrow(history) <= 30) ggplot2::geom_point(na.rm = TRUE)) +
    ggplot2::facet_wrap("panel", scales = "free_y") +
    ggplot2::scale_colour_manual(NULL, values = class_colours(2)) +
    ggplot2::labs(x = "Epoch", y = NULL)
}

# nolint end

#' A plot, or a layer, whose data's columns are named for their aesthetics
#' @param ... For a plot, the columns; for a layer, its other arguments.
#' @param geom A function.
#' @param data A data frame.
#' @noRd
gg_frame <- function(...) {
  data <- data.frame(...)
  ggplot2::ggplot(data, gg_mapping(data))
}

gg_layer <- function(geom, data, ...) geom(gg_mapping(data), data, inherit.aes = FALSE, ...)

gg_mapping <- function(data) {
  do.call(ggplot2::aes, lapply(stats::setNames(nm = setdiff(names(data), "panel")), as.name))
}

#' @param x A mixture.
#' @param class An integer vector.
#' @param panels A list from `curve_panels()` or `gate_panels()`.
#' @inheritParams plot.nnmix_mixture
#' @noRd
gg_class <- function(x, class) factor(class_legend(x)[class], class_legend(x))

gg_colours <- function(x) {
  colours <- stats::setNames(class_colours(x$k), class_legend(x))
  ggplot2::scale_colour_manual(NULL, values = colours, aesthetics = c("colour", "fill"))
}

gg_curves <- function(x, panels) {
  if (length(panels) == 0) {
    return(gg_densities(x))
  }
  alone <- length(panels) == 1
  labels <- unique(vapply(panels, `[[`, "", "label"))
  # Facets share one kind of axis, so there labels and dates are numbers, which the title explains.
  titles <- vapply(
    panels,
    function(panel) {
      named <- panel$axis$labels
      paste0(
        if (length(labels) > 1) paste(panel$label, "by "),
        panel$variable,
        if (any(as.character(named) != seq_along(named))) {
          paste0("\n", listed(paste(seq_along(named), "=", named), "", 4))
        }
      )
    },
    ""
  )
  place <- if (alone) identity else as.double
  stacked <- function(part) {
    pieces <- Map(
      function(panel, title) {
        piece <- part(panel)
        cbind(piece, panel = factor(rep(title, nrow(piece)), titles))
      },
      panels,
      titles
    )
    do.call(rbind, unname(pieces))
  }
  on_grid <- function(panel, ...) data.frame(x = rep(place(panel$axis$at), x$k), ...)
  classes <- function(panel) gg_class(x, rep(seq_len(x$k), each = length(panel$axis$at)))
  curves <- stacked(function(panel) {
    on_grid(panel, y = unlist(panel$curves), colour = classes(panel))
  })
  points <- if (!is.null(panels[[1]]$observed)) {
    stacked(function(panel) {
      data.frame(x = place(panel$axis$data), y = panel$observed, colour = gg_class(x, panel$class))
    })
  }
  joins <- if (!all(vapply(panels, function(panel) is.null(panel$joins), NA))) {
    stacked(function(panel) {
      ends <- panel$joins %||% matrix(0L, 0, 2)
      across <- place(panel$axis$data)
      data.frame(
        x = across[ends[, 1]],
        y = panel$observed[ends[, 1]],
        xend = across[ends[, 2]],
        yend = panel$observed[ends[, 2]],
        colour = gg_class(x, panel$class[ends[, 1]])
      )
    })
  }
  bands <- if (!is.null(panels[[1]]$bands[[1]])) {
    stacked(function(panel) {
      limits <- unname(do.call(rbind, panel$bands))
      on_grid(panel, ymin = limits[, 1], ymax = limits[, 2], fill = classes(panel))
    })
  }
  axis <- panels[[1]]$axis
  ggplot2::ggplot(curves, gg_mapping(curves)) +
    list(
      if (!is.null(points)) gg_layer(ggplot2::geom_point, points, alpha = 0.3, size = 0.9),
      if (!is.null(bands)) gg_layer(ggplot2::geom_ribbon, bands, alpha = 0.25),
      ggplot2::geom_line(linewidth = 1),
      if (!is.null(joins)) gg_layer(ggplot2::geom_segment, joins, alpha = 0.25, linewidth = 0.3),
      if (!alone) ggplot2::facet_wrap("panel", scales = "free_x"),
      if (alone && !is.null(axis$labels)) {
        ggplot2::scale_x_continuous(breaks = axis$at, labels = axis$labels)
      },
      gg_colours(x),
      ggplot2::labs(
        x = if (alone) panels[[1]]$variable,
        y = if (length(labels) == 1) labels else "Probability"
      )
    )
}

gg_gate <- function(x, variables) {
  if (!is.null(x$gate)) {
    return(gg_curves(x, gate_panels(x, variables)) + ggplot2::coord_cartesian(ylim = 0:1))
  }
  gg_frame(x = factor(seq_len(x$k)), y = x$shares, fill = gg_class(x, seq_len(x$k))) +
    ggplot2::geom_col() +
    gg_colours(x) +
    ggplot2::labs(x = "Class", y = "Share (there is no gate)")
}

gg_posterior <- function(x) {
  posterior <- classify_groups(x, training_rows(x))$posterior
  class <- gg_class(x, col(posterior)[posterior > 0.05])
  gg_frame(x = posterior[posterior > 0.05], fill = class, panel = class) +
    ggplot2::geom_histogram(breaks = 0:20 / 20, show.legend = FALSE) +
    ggplot2::facet_wrap("panel") +
    gg_colours(x) +
    ggplot2::labs(
      x = "Posterior probability (above 0.05)",
      y = if (x$reader$grouped) "Groups" else "Rows"
    )
}

gg_densities <- function(x) {
  panel <- density_panel(x)
  if (is.null(panel)) {
    return(gg_posterior(x))
  }
  bars <- data.frame(
    xmin = utils::head(panel$breaks, -1),
    xmax = panel$breaks[-1],
    ymin = 0,
    ymax = panel$heights
  )
  gg_frame(x = panel$at, y = c(panel$densities), colour = gg_class(x, col(panel$densities))) +
    gg_layer(ggplot2::geom_rect, bars, fill = "grey80", colour = "white") +
    ggplot2::geom_line(linewidth = 1) +
    gg_layer(
      ggplot2::geom_line,
      data.frame(x = panel$at, y = rowSums(panel$densities)),
      linetype = 2
    ) +
    gg_colours(x) +
    ggplot2::labs(x = x$reader$name, y = "Density")
}
