# The gaps in a mixture's linear parts: see data-expected.R.

# The parts whose columns stand side by side in one regression.
gap_parts <- list(expert = c("x", "shared"), gate = "gate")

#' A gap model for each regression whose predictors have gaps, as a named list. Or `NULL`.
#' @param rows A list of rows.
#' @param reader A list: the mixture's.
#' @param frame A data frame: the rows' variables.
#' @param linear A logical vector: whether each of `gap_parts` is linear.
#' @noRd
learn_gap_models <- function(rows, reader, frame, linear) {
  models <- lapply(gap_parts[linear], function(parts) {
    blueprints <- reader$blueprints[intersect(parts, names(reader$blueprints))]
    marks <- sprintf("is.na(%s)", unlist(lapply(blueprints, `[[`, "marked")))
    if (length(marks) == 0) {
      return(NULL)
    }
    x <- joined_design(rows, parts)
    with_gaps <- lapply(Filter(function(one) length(one$names) > 0, blueprints), function(one) {
      one[c("fills", "marked")] <- NULL
      apply_blueprint(one, frame, "data")
    })
    with_gaps <- do.call(cbind, with_gaps)
    columns <- intersect(colnames(with_gaps), colnames(x))
    gaps <- is.na(with_gaps[, columns, drop = FALSE])
    values <- replace(x[, columns, drop = FALSE], gaps, NA)
    # A wide design would make too large a model.
    if ("x" %in% parts && anyDuplicated(rows$group) && ncol(values) <= 50) {
      values <- cbind(values, other_rows_means(values, rows$group))
    }
    new_gap_model(values, x[, marks, drop = FALSE], total_weights(rows))
  })
  if (any(lengths(models) > 0)) Filter(length, models)
}

#' Each column's mean over the other rows of a group, or `NA` if they have no value
#'
#' A gap that was filled from its own row alone would lose its group's level, and that loss would
#' pass for a change within the group.
#' @param x A matrix with named columns and `NA` in its gaps.
#' @param group A vector: each row's group.
#' @noRd
other_rows_means <- function(x, group) {
  index <- match(group, unique(group))
  others <- function(values) take_rows(as.matrix(sum_by_group(values, index)), index) - values
  counts <- others(0 + !is.na(x))
  means <- replace(others(replace(x, is.na(x), 0)) / counts, counts == 0, NA)
  `colnames<-`(means, sprintf("others(%s)", colnames(x)))
}

#' A design with those means beside it, if its gap model reads them and the groups are known
#' @param x A matrix from `joined_design()`.
#' @param model A list from `new_gap_model()`.
#' @inheritParams other_rows_means
#' @noRd
with_other_rows <- function(x, model, group) {
  own <- intersect(model$columns, colnames(x))
  if (is.null(group) || !all(sprintf("others(%s)", own) %in% model$columns)) {
    return(x)
  }
  means <- other_rows_means(replace(x[, own, drop = FALSE], marked_gaps(x, model, own), NA), group)
  centers <- model$center[match(colnames(means), model$columns)]
  cbind(x, ifelse(is.na(means), centers[col(means)], means))
}

#' @param rows A list of rows.
#' @param parts A character vector: those of its matrices that are wanted, if it has them.
#' @noRd
joined_design <- function(rows, parts) {
  present <- unname(Filter(length, rows[intersect(parts, names(rows))]))
  do.call(cbind, lapply(present, take_rows, TRUE))
}

#' Rows with expected values in their gaps
#' @inheritParams joined_design
#' @param models A list from `learn_gap_models()`, or `NULL`.
#' @param group A vector with each row's group, or `NULL`.
#' @noRd
with_filled_gaps <- function(rows, models, group = rows$group) {
  present <- names(gap_parts)[c(NROW(rows$x), NROW(rows$gate)) > 0]
  for (name in intersect(names(models), present)) {
    x <- with_other_rows(joined_design(rows, gap_parts[[name]]), models[[name]], group)
    x <- with_expected_gaps(x, models[[name]])
    for (part in intersect(gap_parts[[name]], names(Filter(length, rows)))) {
      own <- seq_len(NCOL(rows[[part]]))
      rows[[part]] <- x[, own, drop = FALSE]
      x <- x[, -own, drop = FALSE]
    }
  }
  rows
}
