#' Learn how to turn a data frame into a model matrix
#' @param frame A model frame: the rows to learn from.
#' @param variables A list from `gather_variables()`.
#' @param drop_levels A flag: whether to forget levels that do not occur.
#' @param fill A flag: whether missing values are to be filled in and marked.
#' @param index A flag: whether factors with very many levels are to become codes.
#' @noRd
new_blueprint <- function(frame, variables, drop_levels, fill = FALSE, index = FALSE) {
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
  blueprint$indexed <- if (index) indexed_factors(blueprint)
  check_expansion(blueprint, frame)
  kept <- vapply(
    names(blueprint$contrasts),
    function(name) {
      nlevels(frame[[name]]) == length(levels[[name]]) && !name %in% names(blueprint$indexed)
    },
    NA
  )
  blueprint$contrasts <- blueprint$contrasts[kept]
  empty <- frame[0, , drop = FALSE]
  x <- expand_frame(blueprint, empty)
  blueprint$contrasts <- attr(x, "contrasts")
  blueprint$pieces <- attr(x, "pieces")
  blueprint$code_positions <- code_positions(blueprint, colnames(x))
  if (fill) {
    blueprint <- learn_fills(blueprint, frame)
  }
  blueprint$names <- as.character(colnames(completed_matrix(x, blueprint, empty)))
  blueprint
}

#' Add the marks of gaps to a model matrix, and put its codes last
#' @param x A matrix: the expansion of `frame`'s terms.
#' @inheritParams expand_frame
#' @noRd
completed_matrix <- function(x, blueprint, frame) {
  codes <- blueprint$code_positions
  if (length(codes) + length(blueprint$marked) == 0) {
    return(x)
  }
  numbers <- x[, setdiff(seq_len(ncol(x)), codes), drop = FALSE]
  if (length(blueprint$marked) > 0) {
    numbers <- with_expected_gaps(cbind(numbers, gap_marks(blueprint, frame)), blueprint$expected)
  }
  if (ncol(numbers) == 0) {
    numbers <- matrix(0, nrow(x), 1, dimnames = list(NULL, "(none)"))
  }
  structure(cbind(numbers, x[, codes, drop = FALSE]), contrasts = attr(x, "contrasts"))
}

#' Whether a formula's `- 1` changes the model. A factor's columns can stand in for an intercept.
#' @param blueprint A list from `new_blueprint()`, or `NULL`.
#' @noRd
drops_intercept <- function(blueprint) {
  if (is.null(blueprint) || attr(blueprint$terms, "intercept") == 1) {
    return(FALSE)
  }
  uses <- attr(blueprint$terms, "factors")
  alone <- if (length(uses) > 0) rowSums(uses[, attr(blueprint$terms, "order") == 1, drop = FALSE])
  levels <- lapply(names(blueprint$kinds)[alone > 0], variable_levels, blueprint = blueprint)
  all(lengths(levels) == 0)
}

#' Say that a model with biases cannot do as `drops_intercept()` asks
#' @param argument A string: the formula's argument.
#' @noRd
warn_intercept_kept <- function(argument) {
  warn(
    "`",
    argument,
    "` removes the intercept, but the network has biases, so it keeps one. Leave out the `- 1` or ",
    "`0 +`, or use `net_linear()`.",
    kind = "intercept"
  )
}

#' One of a model frame's variables, with the kind, units and levels that it had in training
#'
#' Its gaps are filled in, if the blueprint does that.
#' @param blueprint A list from `new_blueprint()`.
#' @param column A vector or matrix.
#' @param name A string: the variable's name.
#' @noRd
conformed_column <- function(blueprint, column, name) {
  kind <- blueprint$kinds[[name]]
  if (is.logical(column) && all(is.na(column)) && kind != "TRUE or FALSE") {
    column <- as.double(column)
  } else if (column_kind(column) != kind) {
    abort(
      "Column `",
      name,
      "` held ",
      kind,
      " in training, but now holds ",
      if (is.character(column)) "text" else column_kind(column),
      "."
    )
  }
  if (name %in% names(blueprint$units) && inherits(column, "difftime")) {
    units(column) <- blueprint$units[[name]]
  }
  labels <- blueprint$levels[[name]]
  if (name %in% names(blueprint$indexed)) {
    column <- index_codes(column, labels, name)
  } else if (!is.null(labels)) {
    codes <- label_codes(column, labels, name)
    column <- if (length(labels) > 1) labels[codes + 1L] else as.double(codes)
  }
  filled_column(column, blueprint$fills[[name]])
}

#' A model frame's matrix, without the intercept
#' @param blueprint A list from `new_blueprint()`.
#' @param frame A model frame.
#' @noRd
expand_frame <- function(blueprint, frame) {
  given <- frame
  for (name in names(frame)) {
    column <- conformed_column(blueprint, frame[[name]], name)
    # Assigning to a data frame is slow, and most columns need no change.
    if (!identical(column, frame[[name]])) frame[[name]] <- column
  }
  # model.matrix() is slow on many rows, and plain numbers need nothing of it.
  plain <- all(vapply(frame, is_plain_double, NA))
  if (plain && length(frame) > 0 && identical(names(frame), blueprint$names)) {
    return(`dimnames<-`(native(cpp_bind_columns(frame)), list(NULL, names(frame))))
  }
  x <- with_context(terms_matrix(blueprint, frame), "Cannot expand the predictors")
  result <- x[, attr(x, "assign") != 0, drop = FALSE]
  # A formula without predictors gets a column of zeros, since a network must have an input.
  if (ncol(result) == 0) {
    result <- matrix(0, nrow(x), 1)
  }
  dimnames(result) <- list(NULL, colnames(result))
  attr(result, "contrasts") <- attr(x, "contrasts")
  attr(result, "pieces") <- attr(x, "pieces")[attr(x, "assign") != 0]
  completed_matrix(result, blueprint, given)
}

#' [stats::model.matrix()] of a blueprint's terms
#'
#' Terms that have `pieces`, as several random terms do, give each piece's own matrix in turn. The
#' attribute `pieces` then numbers the columns, of which only the first can count as the intercept.
#' @param blueprint A list from `new_blueprint()`.
#' @param frame A model frame whose columns are as they were in training.
#' @noRd
terms_matrix <- function(blueprint, frame) {
  attr(frame, "terms") <- blueprint$terms
  each <- lapply(attr(blueprint$terms, "pieces") %||% list(blueprint$terms), function(terms) {
    variables <- vapply(as.list(attr(terms, "variables")), deparse1, "")
    contrasts <- blueprint$contrasts[names(blueprint$contrasts) %in% variables]
    stats::model.matrix(terms, frame, if (length(contrasts) > 0) contrasts)
  })
  if (length(each) == 1) {
    return(each[[1]])
  }
  x <- do.call(cbind, each)
  pieces <- rep(seq_along(each), vapply(each, ncol, 0L))
  contrasts <- do.call(c, lapply(each, attr, "contrasts"))
  structure(
    `colnames<-`(x, make.unique(colnames(x))),
    assign = c(attr(each[[1]], "assign"), pieces[pieces > 1]),
    contrasts = contrasts[!duplicated(names(contrasts))],
    pieces = pieces
  )
}

#' The model matrix of new data. Rows with a missing value keep it, unless the blueprint fills it.
#' @param blueprint A list from `new_blueprint()`.
#' @param data A data frame.
#' @param name A string: the argument's name.
#' @param expand A function: `expand_frame()` or `expand_predictors()`.
#' @param shares A list from `level_shares()`, or `NULL`.
#' @return What `expand` gives, with any offset of the formula as an attribute.
#' @noRd
apply_blueprint <- function(blueprint, data, name, expand = expand_frame, shares = NULL) {
  absent <- setdiff(blueprint$columns, names(data))
  if (length(absent) > 0) {
    abort("`", name, "` lacks the column ", listed(absent), ".")
  }
  if (nrow(data) == 0) {
    return(matrix(0, 0, max(length(blueprint$names), 1)))
  }
  check_table_size(nrow(data), length(blueprint$names), 2.5, paste0("`", name, "`"))
  frame <- blueprint_frame(blueprint, data)
  x <- average_empty_levels(expand(blueprint, frame), blueprint, frame, shares)
  attr(x, "offset") <- stats::model.offset(frame)
  x
}

#' The model frame of new data that have the blueprint's columns
#' @inheritParams apply_blueprint
#' @noRd
blueprint_frame <- function(blueprint, data) {
  data <- plain_frame(data[blueprint$columns])
  # poly() of several variables mistakes one row for a degree.
  padded <- if (nrow(data) == 1) data[c(1, 1), , drop = FALSE] else data
  frame <- model_frame(blueprint$terms, padded, blueprint$constants)
  if (nrow(data) == 1) frame[1, , drop = FALSE] else frame
}
