#' The rows to keep under an `na.action`
#' @param parts A named list of vectors, matrices and data frames with the same rows.
#' @param rows An integer vector: the rows in question.
#' @param na_action A function or its name; `NULL` means R's option, with a warning if rows go.
#' @param fillable A logical vector, recycled over `parts`: those whose gaps `na.pass()` keeps, for
#'   a blueprint to fill. Gaps in the others are then treated as under `NULL`.
#' @return The rows kept, with what `na_action` reports as the attribute `omitted`.
#' @noRd
complete_rows <- function(parts, rows, na_action, fillable = FALSE) {
  if (any(fillable) && keeps_gaps(na_action)) {
    return(complete_rows(parts[!fillable], rows, NULL))
  }
  columns <- do.call(
    c,
    unname(Map(
      function(part, name) {
        if (is.data.frame(part)) as.list(part) else stats::setNames(list(part), name)
      },
      parts,
      names(parts)
    ))
  )
  gaps <- lapply(columns, function(column) {
    if (anyNA(column)) !stats::complete.cases(column)[rows]
  })
  gaps <- Filter(any, gaps)
  if (length(gaps) == 0) {
    return(rows)
  }
  empty <- names(Filter(all, gaps))
  if (length(empty) > 0) {
    abort(
      "Column ",
      listed(unique(empty)),
      " has only missing values. Leave it out, or fill it in."
    )
  }
  incomplete <- Reduce(`|`, gaps)
  cause <- paste0(
    counted(sum(incomplete), "row has", "rows have"),
    " missing values, in ",
    listed(unique(names(gaps))),
    " (first in row ",
    rows[incomplete][1],
    ")"
  )
  action <- with_context(
    match.fun(na_action %||% getOption("na.action", "na.omit")),
    "`na.action` must be a function"
  )
  kept <- with_context(action(data.frame(row = replace(rows, incomplete, NA))), cause)
  if (anyNA(kept$row) || nrow(kept) == 0) {
    abort(cause, ". Remove those rows, or fill the values in.")
  }
  if (is.null(na_action)) {
    warn(cause, ", and will be left out. Set `na.action` to choose for yourself.", kind = "missing")
  }
  structure(kept$row, omitted = attr(kept, "na.action"))
}
