#' @param x A mixture.
#' @noRd
has_curves <- function(x) {
  shape <- x$experts[[1]]$input_shape
  !is.null(x$formula) || length(shape) == 1 && shape <= 50
}

#' The variables behind the experts or the gate, and how to make rows from changed ones
#' @param x A mixture.
#' @param part A string: `"x"` or `"gate"`.
#' @param variables A character vector, or `NULL`.
#' @return A list: `frame`, the `variables` to draw, and `rows(chosen, variable, values)`, which
#'   repeats the chosen training rows with the variable set to each value in turn.
#' @noRd
plot_variables <- function(x, part, variables) {
  rows <- training_rows(x)
  blueprint <- x$reader$blueprints[[part]]
  frame <- if (is.null(blueprint)) {
    stats::setNames(as.data.frame(read_rows(rows[[part]])), column_names(x, part))
  } else {
    x$frame[blueprint$columns]
  }
  known <- names(frame)[vapply(frame, NCOL, 0L) == 1]
  if (!is.null(blueprint)) {
    known <- intersect(known, all.vars(str2expression(labels(blueprint$terms))))
  }
  if (!all(variables %in% known)) {
    abort("`variables` must be among the predictors: ", listed(known), ".")
  }
  list(
    frame = frame,
    variables = variables %||% utils::head(known, 9),
    rows = function(chosen, variable, values) {
      repeated <- rep(chosen, length(values))
      changed <- frame[repeated, , drop = FALSE]
      changed[[variable]] <- rep(values, each = length(chosen))
      result <- list(shared = take_rows(rows$shared, repeated), offset = rows$offset[repeated])
      result[[part]] <- if (is.null(blueprint)) {
        as.matrix(changed)
      } else {
        apply_blueprint(blueprint, changed, "data")
      }
      result
    }
  )
}

#' Where to evaluate a curve, and where that lies on the axis
#' @param column A vector: a predictor.
#' @noRd
variable_axis <- function(column) {
  if (is.factor(column) || is.character(column) || is.logical(column)) {
    values <- sort(unique(column))
    jitter <- (draw_uniform(length(column), 1L, "jobs") - 0.5) / 3
    return(list(
      values = values,
      at = seq_along(values),
      data = match(column, values) + jitter,
      labels = values
    ))
  }
  # A number with few values may be a factor in the formula, so it keeps to those values.
  values <- sort(unique(column))
  if (length(values) > 20) {
    values <- seq(values[1], values[length(values)], length.out = 100)
  }
  list(values = values, at = values, data = column)
}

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

#' Up to `count` rows, spread evenly through some weights
#' @param weights A numeric vector.
#' @param count An integer.
#' @noRd
typical_rows <- function(weights, count) {
  findInterval((seq_len(count) - 0.5) / count * sum(weights), cumsum(weights)) + 1L
}

#' @inheritParams plot.nnmix_mixture
#' @param refits A list of mixtures, for bands.
#' @noRd
plot_curves <- function(x, variables, ..., refits = NULL, level = 0.95) {
  if (!has_curves(x)) {
    abort("Images and wide matrices have no curves to draw. Try `type = \"posterior\"`.")
  }
  rows <- training_rows(x)
  source <- plot_variables(x, "x", variables)
  classified <- classify_groups(x, rows)
  posterior <- classified$posterior[classified$index, , drop = FALSE]
  if (length(source$variables) == 0) {
    return(plot_densities(x, rows, ...))
  }
  class <- max.col(posterior, "first")
  colours <- class_colours(x$k)
  observed <- if (has_labels(x$family)) rows$y / rowSums(rows$y) else rows$y
  lines <- if (x$family == "multinomial") seq_along(x$labels) else 1
  panels <- utils::head(
    expand.grid(line = lines, variable = source$variables, stringsAsFactors = FALSE),
    max(12, length(lines))
  )
  averaged <- if (ncol(source$frame) == 1 && is.null(rows$shared %||% rows$offset)) {
    1
  } else if (is.null(refits)) {
    200
  } else {
    50
  }
  with_panels(
    nrow(panels),
    for (i in seq_len(nrow(panels))) {
      line <- panels$line[i]
      axis <- variable_axis(source$frame[[panels$variable[i]]])
      label <- if (length(lines) > 1) paste0("P(", x$labels[line], ")") else x$reader$name
      open_panel(
        axis,
        observed[, line],
        list(
          pch = 16,
          cex = if (nrow(panels) > 1) 0.5 else 0.8,
          xlab = panels$variable[i],
          ylab = label,
          col = grDevices::adjustcolor(colours, if (length(class) > 1000) 0.2 else 0.45)[class]
        ),
        ...
      )
      for (j in seq_len(x$k)) {
        grid <- source$rows(
          typical_rows(posterior[, j] * (rows$weights %||% 1), averaged),
          panels$variable[i],
          axis$values
        )
        curve_of <- function(mixture) {
          eta <- class_parts(mixture, grid, j)[[1]]$eta
          colMeans(matrix(inverse_link(x$family, eta)[, line], averaged))
        }
        band <- if (!is.null(refits)) percentile_limits(lapply(refits, curve_of), level)
        draw_curve(axis, curve_of(x), band, colours[j], axis$data[class == j])
      }
      if (i == 1 && x$k > 1) {
        labels <- sprintf("Class %d (%.0f%%)", seq_len(x$k), 100 * x$shares)
        quiet_legend(labels, as.double(axis$data), observed[, line], col = colours, lwd = 2.5)
      }
    }
  )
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

#' For a mixture without predictors
#' @inheritParams plot.nnmix_mixture
#' @param rows A list of rows.
#' @noRd
plot_densities <- function(x, rows, ...) {
  if (has_labels(x$family) || !is.null(rows$shared %||% rows$offset)) {
    return(plot_posterior(x, ...))
  }
  y <- rows$y[, 1]
  discrete <- isTRUE(families[[x$family]]$discrete)
  at <- seq(min(y), max(y), length.out = 300)
  breaks <- pretty(y, 25)
  if (discrete) {
    at <- unique(round(at))
    width <- ceiling(diff(range(y)) / 40)
    breaks <- seq(min(y) - 0.5, max(y) + width, width)
  }
  grid <- list(x = matrix(0, length(at)), y = matrix(at))
  densities <- exp(log_densities(x, grid)) * rep(x$shares, each = length(at))
  weights <- row_weights(rows)
  heights <- tapply(weights, cut(y, breaks, include.lowest = TRUE), sum, default = 0) /
    sum(weights) /
    diff(breaks)
  draw(
    plot,
    list(
      NA,
      xlim = range(breaks),
      ylim = c(0, max(heights, rowSums(densities))),
      xlab = x$reader$name,
      ylab = "Density"
    ),
    ...
  )
  graphics::rect(breaks[-length(breaks)], 0, breaks[-1], heights, col = "grey88", border = "white")
  graphics::matlines(at, densities, col = class_colours(x$k), lty = 1, lwd = 2.5)
  graphics::lines(at, rowSums(densities), lty = 2)
  labels <- sprintf("Class %d (%.0f%%)", seq_len(x$k), 100 * x$shares)
  quiet_legend(labels, at, rowSums(densities), col = class_colours(x$k), lwd = 2.5)
}

#' @inheritParams plot.nnmix_mixture
#' @noRd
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
  source <- plot_variables(x, "gate", variables)
  first <- !duplicated(group_index(x$rows))
  chosen <- typical_rows(first, if (ncol(source$frame) == 1) 1 else 100)
  with_panels(
    length(source$variables),
    for (variable in source$variables) {
      axis <- variable_axis(source$frame[[variable]])
      open_panel(
        axis,
        rep(0, length(first)),
        list(type = "n", ylim = 0:1, xlab = variable, ylab = "Class share"),
        ...
      )
      if (is.null(axis$labels)) {
        graphics::rug(axis$data[first], col = "grey60")
      }
      shares <- exp(log_shares(x, source$rows(chosen, variable, axis$values)))
      curves <- apply(shares, 2, function(share) colMeans(matrix(share, length(chosen))))
      curves <- matrix(curves, ncol = x$k)
      for (j in seq_len(x$k)) {
        draw_curve(axis, curves[, j], NULL, colours[j])
      }
      if (variable == source$variables[1]) {
        quiet_legend(
          paste("Class", seq_len(x$k)),
          as.double(axis$at),
          curves,
          col = colours,
          lwd = 2.5
        )
      }
    }
  )
}
