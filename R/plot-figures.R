# The numbers behind the plots of effects, for plot() and autoplot() alike.
#
# A `figure` has `panels`, a list with each one's `title`, `ylab`, limits and `ticks`; the `series`,
# a vector of colours named as the legend has them; perhaps a `note`; and data frames of what is
# drawn, in which `panel` and `series` are positions in those two.

# More panels than this are too small to read.
most_panels <- 12

#' A mixture's curves, with its data where they do not flatten them
#' @param object A mixture, or a result of `bootstrap_mixture()`.
#' @param variables A character vector, or `NULL`.
#' @param part A string: `"expert"` or `"gate"`.
#' @param level A number: the coverage of a bootstrap's bands.
#' @return A figure, or `NULL` if there are no predictors.
#' @noRd
model_figure <- function(object, variables, part = "expert", level = 0.95) {
  subject <- new_subject(object, part = part)
  if (part == "expert") {
    subject$variables <- Filter(function(one) !identical(one$parts, "gate"), subject$variables)
  }
  chosen <- chosen_variables(subject, variables)
  if (length(chosen) == 0) {
    return(NULL)
  }
  alone <- length(subject$variables) == 1 && is.null(subject$rows$offset)
  # A few far rows would leave the rest of a curve in a corner.
  tail <- if (alone || nrow(subject$frame) < 200) 0 else 0.01
  grids <- variable_grids(subject, chosen, 50, tail = tail)
  sample <- even_sample(subject, formals(partial_dependence)$max_rows)
  curves <- function(subject, names) {
    table <- dependence_curves(subject, chosen[names], grids[names], sample, level)
    table[!is.na(table$class) | all(is.na(table$class)), ]
  }
  shown <- names(chosen)
  room <- max(most_panels %/% max(length(subject$outcomes), 1), 1)
  if (is.null(variables) && length(shown) > room) {
    shown <- widest_terms(curves(replace(subject, "refits", NULL), shown), room)
  }
  figure <- curve_figure(curves(subject, shown), Inf)
  figure$note <- omission_note(length(shown), length(chosen), "whose curves move most")
  if (part == "gate") {
    figure$panels <- lapply(figure$panels, replace, "ylim", list(0:1))
  }
  if (part == "gate" || is.null(subject$rows)) figure else with_points(figure, subject, alone)
}

#' @param shown,all Integers: how many predictors are drawn, and how many there are.
#' @param why A string: which those are.
#' @noRd
omission_note <- function(shown, all, why) {
  if (shown < all) {
    paste0("The ", shown, " of ", all, " predictors ", why, ". Choose others with `variables`.")
  }
}

#' The terms whose curves span the most, in their own order
#' @param table A result of `partial_dependence()`.
#' @param count An integer.
#' @noRd
widest_terms <- function(table, count) {
  terms <- unique(table$term)
  span <- function(one) {
    curves <- split(one$estimate, paste(one$class, one$outcome))
    max(vapply(curves, function(curve) diff(range(curve)), 0))
  }
  spans <- vapply(split(table, factor(table$term, terms)), span, 0)
  terms[rank(-spans, ties.method = "first") <= count]
}

#' The colours of a table's classes, named for the legend, and each row's place among them
#' @param table A data frame with `class`, and perhaps `reference`.
#' @noRd
table_series <- function(table) {
  shares <- attr(table, "about")$shares
  if (!is.null(table$reference)) {
    names <- paste("Class", table$class, "- class", table$reference)
    colours <- stats::setNames(class_colours(length(unique(names))), unique(names))
    return(list(colours = colours, row = match(names, names(colours))))
  }
  classes <- sort(unique(table$class), na.last = TRUE)
  colours <- class_colours(max(length(shares), 1))[classes]
  colours[is.na(classes)] <- if (is.null(shares)) class_colours(1) else "grey30"
  names(colours) <- ifelse(is.na(classes), "Whole mixture", class_legend(shares)[classes])
  list(colours = colours, row = match(table$class, classes))
}

#' Refuse a result that has lost what its plot needs
#' @param table A data frame.
#' @param columns A character vector.
#' @noRd
check_drawable <- function(table, columns = character()) {
  absent <- setdiff(c("term", "class", "estimate", columns), names(table))
  if (length(absent) > 0 || is.null(attr(table, "about")) || !any(is.finite(table$estimate))) {
    abort("The table has lost columns or rows that its plot needs. Plot the whole result.")
  }
}

#' The curves of a table
#' @param table A result of `partial_dependence()`.
#' @param most A number: at most this many panels.
#' @noRd
curve_figure <- function(table, most = most_panels) {
  about <- attr(table, "about")
  check_drawable(table, about$columns)
  count <- length(unique(table$term))
  shown <- widest_terms(table, max(floor(most / max(length(unique(table$outcome)), 1)), 1))
  table <- table[table$term %in% shown, ]
  series <- table_series(table)
  outcome <- table$outcome %||% rep("", nrow(table))
  key <- paste(match(table$term, shown), outcome)
  curves <- data.frame(
    panel = match(key, unique(key)),
    series = series$row,
    x = 0,
    y = table$estimate,
    low = table$conf.low %||% NA_real_,
    high = table$conf.high %||% NA_real_,
    inside = TRUE
  )
  panels <- list()
  for (at in split(seq_len(nrow(table)), curves$panel)) {
    axis <- about$axes[[table$term[at[1]]]]
    values <- table[[about$columns[[axis$name]]]][at]
    panel <- c(axis_layout(axis, values), list(axis = axis, outcome = outcome[at[1]]))
    panel$ylab <- if (is.null(table$outcome)) {
      about$label
    } else {
      paste0(about$label, ": ", panel$outcome)
    }
    curves$x[at] <- axis_places(axis, values) +
      dodge(series$row[at], series$colours, panel$discrete)
    if (!panel$discrete) {
      support <- axis$support[, paste(table$class[at]), drop = FALSE]
      curves$inside[at] <- as.double(values) >= support[1, ] & as.double(values) <= support[2, ]
    }
    panels <- c(panels, list(panel))
  }
  rug <- lapply(seq_along(panels), function(i) {
    x <- if (!panels[[i]]$discrete) axis_places(panels[[i]]$axis, panels[[i]]$axis$rug)
    x <- as.double(x[x >= panels[[i]]$xlim[1] & x <= panels[[i]]$xlim[2]])
    data.frame(panel = rep(i, length(x)), x = x)
  })
  figure <- list(
    panels = panels,
    series = series$colours,
    label = about$label,
    curves = curves,
    rug = do.call(rbind, rug),
    note = omission_note(length(shown), count, "whose curves move most")
  )
  seen <- curves[curves$inside | !stats::ave(curves$inside, curves$panel, FUN = any), ]
  with_heights(figure, rep(seen$panel, 3), c(seen$y, seen$low, seen$high))
}

#' Give the panels of each outcome one vertical range, so that effects can be compared across them
#' @param figure A figure.
#' @param panel,y Vectors: what that range must hold.
#' @noRd
with_heights <- function(figure, panel, y) {
  outcomes <- vapply(figure$panels, `[[`, "", "outcome")
  figure$panels <- lapply(figure$panels, function(one) {
    one$ylim <- range(one$ylim, y[outcomes[panel] == one$outcome], finite = TRUE)
    one
  })
  figure
}

#' How far each series is moved aside, so that those at one label do not hide each other
#' @param series An integer vector.
#' @param colours A character vector, one a series.
#' @param wanted A flag.
#' @noRd
dodge <- function(series, colours, wanted = TRUE) {
  wanted * 0.6 * (series - (length(colours) + 1) / 2) / length(colours)
}

#' Where a variable's values lie on its axis
#' @param axis A list from `variable_axis()`.
#' @param values A vector.
#' @noRd
axis_places <- function(axis, values) {
  if (is.null(axis$levels)) {
    as.double(transformed(axis$transform, values))
  } else {
    match(values, axis$levels)
  }
}

#' An axis's `title`, `xlim`, whether it is `discrete`, and `ticks` unless it is of plain numbers
#' @inheritParams axis_places
#' @noRd
axis_layout <- function(axis, values) {
  layout <- list(title = axis$name, discrete = !is.null(axis$levels))
  if (layout$discrete) {
    ticks <- stats::setNames(seq_along(axis$levels), axis$levels)
    return(c(layout, list(xlim = range(ticks) + c(-0.5, 0.5), ticks = ticks)))
  }
  layout$xlim <- range(axis_places(axis, values))
  if (!is.null(axis$transform)) {
    layout$title <- paste0(
      axis$name,
      " (",
      sub("(log).*", "\\1", called_name(axis$transform$code)),
      " scale)"
    )
    round <- c(0, outer(c(1, 2, 5), 10^(-9:12)))
    round <- sort(unique(c(round, if (max(values) < 4 * min(values)) pretty(values))))
    round <- round[round >= min(values) & round <= max(values)]
    places <- axis_places(axis, round)
    apart <- function(kept, i) {
      if (places[i] - places[max(kept)] > diff(layout$xlim) / 7) c(kept, i) else kept
    }
    kept <- if (length(round) > 0) Reduce(apart, seq_along(round)[-1], 1L)
    labels <- format(
      round[kept],
      big.mark = ",",
      scientific = FALSE,
      trim = TRUE,
      drop0trailing = TRUE
    )
    layout$ticks <- stats::setNames(places[kept], labels)
  } else if (inherits(values, c("Date", "POSIXt"))) {
    round <- pretty(values, 4)
    layout$ticks <- stats::setNames(as.double(round), attr(round, "labels") %||% format(round))
  }
  layout
}

#' A figure with each row's partial residual in place of its rug, unless they would flatten it
#'
#' That is its class's curve plus its residual in that class. With one predictor it is the response.
#' @inheritParams with_heights
#' @param subject A list from `new_subject()`.
#' @param alone A flag: whether there is one predictor.
#' @noRd
with_points <- function(figure, subject, alone) {
  m <- subject$model
  family <- family_of(m)
  observed <- family$observed(subject$rows$y)
  plain <- NCOL(observed) == 1 && is.null(subject$outcomes) && !anyNA(observed)
  if (!plain || !alone && family$discrete || family$labelled && all(observed %in% 0:1)) {
    return(figure)
  }
  class <- max.col(subject$weights[, seq_len(m$k), drop = FALSE], "first")
  fitted <- own_means(subject)
  if (!alone && m$structure$fixed_effects) {
    fitted <- predict_rows(m, subject$rows, subject$rows, "component")
  }
  residuals <- c(observed) - fitted[cbind(seq_along(class), class)]
  points <- lapply(seq_along(figure$panels), function(i) {
    panel <- figure$panels[[i]]
    x <- axis_places(panel$axis, plain_column(subject$frame[[panel$axis$name]], panel$axis$name))
    x <- x + dodge(class, figure$series, panel$discrete)
    y <- if (alone) c(observed) else residuals + curve_heights(figure$curves, i, x, class)
    jitter <- panel$discrete * (draw_uniform(length(x), 1L, "jobs") - 0.5) * 0.4 / m$k
    data.frame(panel = i, series = class, x = x + jitter, y, row = seq_along(x))
  })
  points <- do.call(rbind, points)
  points <- points[is.finite(points$y), ]
  bulk <- stats::quantile(points$y, c(0.005, 0.995), names = FALSE)
  if (!alone && !isTRUE(diff(bulk) <= 2.5 * diff(figure$panels[[1]]$ylim))) {
    return(figure)
  }
  figure$joins <- do.call(
    rbind,
    lapply(split(points, points$panel), joined_points, figure, subject)
  )
  figure[c("points", "rug")] <- list(points, NULL)
  if (!alone) {
    figure$panels <- lapply(figure$panels, replace, "ylab", paste(subject$label, "(partial)"))
  }
  heights <- if (alone) range(points$y) else bulk
  with_heights(figure, c(1, 1), heights)
}

#' @param curves A data frame: a figure's.
#' @param panel An integer.
#' @param x,series Vectors: where to read the curves, and which. Beyond a curve's ends it is `NA`.
#' @noRd
curve_heights <- function(curves, panel, x, series) {
  y <- rep(NA_real_, length(x))
  for (j in unique(series)) {
    curve <- curves[curves$panel == panel & curves$series == j, ]
    y[series == j] <- if (nrow(curve) == 1) {
      curve$y
    } else {
      stats::approx(curve$x, curve$y, x[series == j])$y
    }
  }
  y
}

#' The lines between neighbours within a group, where a panel's variable orders its rows
#'
#' That is `time` or, if there is none, a lone numeric predictor that no group repeats.
#' @param points A data frame: one panel's.
#' @inheritParams with_points
#' @noRd
joined_points <- function(points, figure, subject) {
  if (figure$panels[[points$panel[1]]]$discrete) {
    return(NULL)
  }
  index <- subject$group[points$row]
  order <- order(index, points$x)
  follows <- which(diff(index[order]) == 0)
  orders_rows <- if (is.null(subject$rows$time)) {
    numbers <- Filter(function(variable) is.null(variable$levels), subject$variables)
    length(numbers) == 1 && all(diff(points$x[order])[follows] > 0)
  } else {
    !is.unsorted(subject$rows$time[points$row][order(points$x)])
  }
  if (orders_rows && length(follows) > 0) {
    to <- points[order[follows + 1], ]
    cbind(points[order[follows], c("panel", "series", "x", "y")], xend = to$x, yend = to$y)
  }
}

#' The surfaces of a table, as rectangles
#' @inheritParams curve_figure
#' @noRd
surface_figure <- function(table) {
  about <- attr(table, "about")
  check_drawable(table, about$columns)
  series <- table_series(table)
  titles <- trimws(paste(
    if (length(series$colours) > 1) names(series$colours)[series$row],
    table$outcome
  ))
  titles <- if (length(titles) == 0) rep("", nrow(table)) else titles
  sides <- Map(
    function(axis, column) {
      places <- axis_places(axis, table[[column]])
      at <- sort(unique(places))
      layout <- axis_layout(axis, table[[column]])
      edges <- c(layout$xlim[1], at[-1] - diff(at) / 2, layout$xlim[2])
      c(layout, list(at = at, from = edges[match(places, at)], to = edges[match(places, at) + 1]))
    },
    about$axes,
    about$columns
  )
  cells <- data.frame(
    panel = match(titles, unique(titles)),
    xmin = sides[[1]]$from,
    xmax = sides[[1]]$to,
    ymin = sides[[2]]$from,
    ymax = sides[[2]]$to,
    fill = table$estimate
  )
  list(titles = unique(titles), sides = sides, cells = cells, label = about$label)
}

#' Estimates with their intervals: a panel for each term of some effects, or each part's importance
#' @param table A result of `marginal_effects()` or `permutation_importance()`.
#' @param variables A character vector, or `NULL`.
#' @noRd
interval_figure <- function(table, variables = NULL) {
  effects <- inherits(table, "nnmix_effects")
  check_drawable(table, if (effects) "contrast" else "part")
  terms <- unique(table$term)
  if (!all(variables %in% terms)) {
    abort("`variables` must be among the terms: ", listed(terms), ".")
  }
  size <- if (effects) abs(table$statistic %||% table$estimate) else table$estimate
  size <- tapply(replace(size, is.na(size), -Inf), factor(table$term, terms), max)
  most <- if (effects) max(16 %/% max(length(unique(table$outcome)), 1), 1) else 20
  shown <- variables %||% terms[rank(-size, ties.method = "first") <= most]
  table <- table[table$term %in% shown, ]
  series <- table_series(table)
  if (effects) {
    lone <- stats::ave(match(table$contrast, table$contrast), table$term, FUN = function(x) {
      length(unique(x))
    }) ==
      1
    titles <- paste0(
      table$term,
      ifelse(lone & table$contrast != "slope", paste0(": ", table$contrast), "")
    )
    titles <- paste0(titles, if (!is.null(table$outcome)) paste0(" (", table$outcome, ")"))
    rows <- ifelse(lone, "", table$contrast)
  } else {
    parts <- c(gate = "Gate", mixture = "Whole mixture", network = "")
    titles <- ifelse(is.na(table$class), parts[table$part], names(series$colours)[series$row])
    rows <- table$term
  }
  marks <- data.frame(
    panel = match(titles, unique(titles)),
    series = series$row,
    x = table$estimate,
    y = 0,
    low = table$conf.low %||% NA_real_,
    high = table$conf.high %||% NA_real_
  )
  panels <- list()
  for (at in split(seq_along(titles), marks$panel)) {
    labels <- unique(rows[at])
    marks$y[at] <- -match(rows[at], labels) - dodge(marks$series[at], series$colours, effects)
    spanned <- marks[if (effects) at else TRUE, c("x", "low", "high")]
    panels[[length(panels) + 1]] <- list(
      title = titles[[at[1]]],
      ticks = stats::setNames(-seq_along(labels), labels),
      xlim = range(0, unlist(spanned), finite = TRUE)
    )
  }
  what <- if (is.null(table$reference)) {
    "Average effect on"
  } else {
    "Difference in the average effect on"
  }
  list(
    panels = panels,
    series = series$colours,
    legend = effects,
    marks = marks,
    xlab = if (effects) {
      paste(what, attr(table, "about")$label)
    } else {
      "Held-out log-likelihood lost a row"
    },
    note = if (is.null(variables)) {
      omission_note(
        length(shown),
        length(terms),
        if (effects) "with the clearest effects" else "that matter most"
      )
    }
  )
}
