# What the plots show, for plot() and autoplot() alike.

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

#' Up to `count` rows, spread evenly through some weights
#' @param weights A numeric vector.
#' @param count An integer.
#' @noRd
typical_rows <- function(weights, count) {
  findInterval((seq_len(count) - 0.5) / count * sum(weights), cumsum(weights)) + 1L
}

#' Each class's partial dependence on each predictor
#' @inheritParams plot.nnmix_mixture
#' @param refits A list of mixtures, for bands.
#' @return A list of panels, each with its `variable`, `label`, `axis`, the rows' `observed` values
#'   and `class`, the `joins` between them, and for each class one of `curves` and of `bands`.
#' @noRd
curve_panels <- function(x, variables, refits = NULL, level = 0.95) {
  if (!has_curves(x)) {
    abort("Images and wide matrices have no curves to draw. Try `type = \"posterior\"`.")
  }
  rows <- training_rows(x)
  source <- plot_variables(x, "x", variables)
  classified <- classify_groups(x, rows)
  posterior <- classified$posterior[classified$index, , drop = FALSE]
  family <- family_of(x)
  observed <- family$observed(rows$y)
  lines <- seq_len(ncol(observed))
  plan <- utils::head(
    expand.grid(line = lines, variable = source$variables, stringsAsFactors = FALSE),
    max(12, length(lines))
  )
  alone <- ncol(source$frame) == 1 && is.null(rows$shared %||% rows$offset)
  averaged <- if (alone) {
    1
  } else if (is.null(refits)) {
    200
  } else {
    50
  }
  panel <- function(line, variable) {
    axis <- variable_axis(source$frame[[variable]])
    grids <- lapply(seq_len(x$k), function(j) {
      source$rows(
        typical_rows(posterior[, j] * (rows$weights %||% 1), averaged),
        variable,
        axis$values
      )
    })
    curve_of <- function(mixture, j) {
      part <- class_parts(mixture, grids[[j]], j)[[1]]
      colMeans(matrix(family_mean(family, part)[, line], averaged))
    }
    list(
      variable = variable,
      label = if (length(lines) > 1) paste0("P(", family$columns[line], ")") else x$reader$name,
      axis = axis,
      observed = observed[, line],
      joins = if (is.null(axis$labels)) joined_points(x, variable, axis$data),
      class = max.col(posterior, "first"),
      curves = lapply(seq_len(x$k), curve_of, mixture = x),
      bands = lapply(seq_len(x$k), function(j) {
        if (!is.null(refits)) percentile_limits(lapply(refits, curve_of, j), level)
      })
    )
  }
  Map(panel, plan$line, plan$variable)
}

#' The rows that a line joins: neighbours within a group, where the variable orders its rows
#'
#' That is `time` or, if there is none, a lone numeric predictor that no group repeats.
#' @param x A mixture.
#' @param variable A string.
#' @param values A vector: the variable, at the training rows.
#' @return A matrix with a row for each pair, or `NULL`.
#' @noRd
joined_points <- function(x, variable, values) {
  index <- group_index(x$rows)
  order <- order(index, values)
  follows <- which(diff(index[order]) == 0)
  orders_rows <- if (is.null(x$rows$time)) {
    numeric <- names(Filter(is.numeric, x$frame[x$reader$blueprints$x$columns]))
    identical(numeric, variable) && all(diff(values[order])[follows] > 0)
  } else {
    !is.unsorted(x$rows$time[order(values)])
  }
  if (orders_rows && length(follows) > 0 && !family_of(x)$labelled) {
    cbind(order[follows], order[follows + 1])
  }
}

# The same for the class shares, without rows or bands.
gate_panels <- function(x, variables) {
  source <- plot_variables(x, "gate", variables)
  first <- !duplicated(group_index(x$rows))
  chosen <- typical_rows(first, if (ncol(source$frame) == 1) 1 else 100)
  lapply(source$variables, function(variable) {
    axis <- variable_axis(source$frame[[variable]])
    axis$data <- axis$data[first]
    shares <- exp(log_shares(x, source$rows(chosen, variable, axis$values)))
    curves <- lapply(seq_len(x$k), function(j) colMeans(matrix(shares[, j], length(chosen))))
    list(variable = variable, label = "Class share", axis = axis, curves = curves)
  })
}

#' A mixture without predictors, over a histogram
#' @param x A mixture.
#' @return A list: `breaks` and `heights`, and the classes' `densities` `at` some values. Or `NULL`,
#'   if it has no one density.
#' @noRd
density_panel <- function(x) {
  rows <- training_rows(x)
  if (family_of(x)$labelled || !is.null(rows$shared %||% rows$offset) || !is_plain(x$structure)) {
    return(NULL)
  }
  y <- rows$y[, 1]
  discrete <- family_of(x)$discrete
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
  list(breaks = breaks, heights = as.vector(heights), at = at, densities = densities)
}

# A list: the points `x` and `y`, which should lie on the diagonal, `xlab` and `ylab`.
calibration_points <- function(x) {
  rows <- training_rows(x)
  if (!family_of(x)$labelled) {
    residuals <- sort(pmin(pmax(quantile_residuals(x, rows, x$seed), -10), 10))
    expected <- stats::qnorm(stats::ppoints(length(residuals)))
    return(list(
      x = expected,
      y = residuals,
      xlab = "Normal quantile",
      ylab = "Quantile residual, in sample"
    ))
  }
  predicted <- predict_rows(x, rows, NULL, "response")
  trials <- rep_len(rowSums(rows$y) * (rows$weights %||% 1), length(predicted))
  hits <- (rows$y * (rows$weights %||% 1))[seq_along(predicted)]
  sums <- rowsum(cbind(c(predicted) * trials, hits, trials), ceiling(10 * c(predicted)))
  list(
    x = sums[, 1] / sums[, 3],
    y = sums[, 2] / sums[, 3],
    xlab = "Predicted probability",
    ylab = "Observed share, in sample"
  )
}

class_legend <- function(x) sprintf("Class %d (%.0f%%)", seq_len(x$k), 100 * x$shares)

trace_label <- function(x) {
  paste(
    if (is_exact(x$model) || x$model$control$folds == 1) {
      "Log-likelihood"
    } else {
      "Cross-fitted log-likelihood"
    },
    "a row"
  )
}
