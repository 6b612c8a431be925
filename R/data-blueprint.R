#' Learn how to turn a data frame into a model matrix
#' @param frame A model frame: the rows to learn from.
#' @param variables A list from `gather_variables()`.
#' @param drop_levels A flag: whether to forget levels that do not occur.
#' @noRd
new_blueprint <- function(frame, variables, drop_levels) {
  terms <- attr(frame, "terms")
  environment(terms) <- baseenv()
  levels <- list()
  for (name in names(frame)) {
    column <- frame[[name]]
    screen_column(column, name)
    if (is.factor(column) && drop_levels) {
      column <- column[, drop = TRUE]
    }
    if (is.factor(column) || is.character(column)) levels[[name]] <- labels_of(column)
  }
  blueprint <- list(
    terms = terms,
    levels = levels,
    constants = variables$constants,
    columns = intersect(all.vars(terms), names(variables$data)),
    kinds = vapply(frame, column_kind, ""),
    contrasts = Filter(Negate(is.null), lapply(frame, attr, "contrasts"))
  )
  blueprint$units <- unlist(lapply(frame, function(column) {
    if (inherits(column, "difftime")) units(column)
  }))
  check_expansion(blueprint, frame)
  kept <- vapply(
    names(blueprint$contrasts),
    function(name) {
      nlevels(frame[[name]]) == length(levels[[name]])
    },
    NA
  )
  blueprint$contrasts <- blueprint$contrasts[kept]
  x <- expand_frame(blueprint, frame[0, , drop = FALSE])
  blueprint$contrasts <- attr(x, "contrasts")
  blueprint$names <- as.character(colnames(x))
  blueprint
}

#' A model frame's matrix, without the intercept
#' @param blueprint A list from `new_blueprint()`.
#' @param frame A model frame.
#' @noRd
expand_frame <- function(blueprint, frame) {
  for (name in names(frame)) {
    kind <- blueprint$kinds[[name]]
    if (is.logical(frame[[name]]) && all(is.na(frame[[name]])) && kind != "TRUE or FALSE") {
      frame[[name]] <- as.double(frame[[name]])
    } else if (column_kind(frame[[name]]) != kind) {
      abort(
        "Column `",
        name,
        "` held ",
        kind,
        " in training, but now holds ",
        if (is.character(frame[[name]])) "text" else column_kind(frame[[name]]),
        "."
      )
    }
    if (name %in% names(blueprint$units) && inherits(frame[[name]], "difftime")) {
      units(frame[[name]]) <- blueprint$units[[name]]
    }
    labels <- blueprint$levels[[name]]
    if (is.null(labels)) {
      next
    }
    codes <- label_codes(frame[[name]], labels, name)
    frame[[name]] <- if (length(labels) > 1) labels[codes + 1L] else as.double(codes)
  }
  # model.matrix() is slow on many rows, and plain numbers need nothing of it.
  plain <- all(vapply(frame, is_plain_double, NA))
  if (plain && length(frame) > 0 && identical(names(frame), blueprint$names)) {
    return(`dimnames<-`(native(cpp_bind_columns(frame)), list(NULL, names(frame))))
  }
  attr(frame, "terms") <- blueprint$terms
  contrasts <- if (length(blueprint$contrasts) > 0) blueprint$contrasts
  x <- with_context(
    stats::model.matrix(blueprint$terms, frame, contrasts),
    "Cannot expand the predictors"
  )
  result <- x[, attr(x, "assign") != 0, drop = FALSE]
  # A formula without predictors gets a column of zeros, since a network must have an input.
  if (ncol(result) == 0) {
    result <- matrix(0, nrow(x), 1)
  }
  dimnames(result) <- list(NULL, colnames(result))
  attr(result, "contrasts") <- attr(x, "contrasts")
  result
}

#' The model matrix of new data. Rows with a missing value keep it.
#' @param blueprint A list from `new_blueprint()`.
#' @param data A data frame.
#' @param name A string: the argument's name.
#' @param expand A function: `expand_frame()` or `expand_predictors()`.
#' @return What `expand` gives, with any offset of the formula as an attribute.
#' @noRd
apply_blueprint <- function(blueprint, data, name, expand = expand_frame) {
  absent <- setdiff(blueprint$columns, names(data))
  if (length(absent) > 0) {
    abort("`", name, "` lacks the column ", listed(absent), ".")
  }
  if (nrow(data) == 0) {
    return(matrix(0, 0, max(length(blueprint$names), 1)))
  }
  check_table_size(nrow(data), length(blueprint$names), 2.5, paste0("`", name, "`"))
  data <- plain_frame(data[blueprint$columns])
  # poly() of several variables mistakes one row for a degree.
  padded <- if (nrow(data) == 1) data[c(1, 1), , drop = FALSE] else data
  frame <- model_frame(blueprint$terms, padded, blueprint$constants)
  if (nrow(data) == 1) {
    frame <- frame[1, , drop = FALSE]
  }
  x <- expand(blueprint, frame)
  attr(x, "offset") <- stats::model.offset(frame)
  x
}
