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
    new_gap_model(values, x[, marks, drop = FALSE], total_weights(rows))
  })
  if (any(lengths(models) > 0)) Filter(length, models)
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
#' @noRd
with_filled_gaps <- function(rows, models) {
  present <- names(gap_parts)[c(NROW(rows$x), NROW(rows$gate)) > 0]
  for (name in intersect(names(models), present)) {
    x <- with_expected_gaps(joined_design(rows, gap_parts[[name]]), models[[name]])
    for (part in intersect(gap_parts[[name]], names(Filter(length, rows)))) {
      own <- seq_len(NCOL(rows[[part]]))
      rows[[part]] <- x[, own, drop = FALSE]
      x <- x[, -own, drop = FALSE]
    }
  }
  rows
}
