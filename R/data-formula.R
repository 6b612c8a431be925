#' Gather what some formulas refer to
#'
#' Nothing returned holds the formula's environment, so a saved fit drags none along.
#' @param expressions A list of formulas or expressions.
#' @param data A data frame, or `NULL`.
#' @param env An environment: where to look for the rest.
#' @return A list: `data`, a data frame of the variables with a value a row, and `constants`, a list
#'   of the other values and of the functions that base R and stats do not supply.
#' @noRd
gather_variables <- function(expressions, data, env) {
  variables <- unique(unlist(lapply(expressions, all.vars)))
  outside <- mget(setdiff(variables, names(data)), env, ifnotfound = list(NULL), inherits = TRUE)
  outside <- Filter(function(value) !is.null(value) && !is.function(value), outside)
  rows <- if (is.null(data)) max(0, vapply(outside, NROW, 0)) else nrow(data)
  if (is.null(data) && rows == 0) {
    abort("`data` is missing, and the formula's variables cannot be found.")
  }
  by_row <- vapply(outside, function(value) rows > 1 && NROW(value) == rows, NA)
  found <- if (is.null(data)) {
    data.frame(row.names = seq_len(rows))
  } else {
    data[intersect(variables, names(data))]
  }
  for (name in names(outside)[by_row]) {
    found[[name]] <- outside[[name]]
  }

  called <- setdiff(unlist(lapply(expressions, all.names)), variables)
  functions <- mget(called, env, "function", ifnotfound = list(NULL), inherits = TRUE)
  usual <- mget(called, asNamespace("stats"), "function", list(NULL), inherits = TRUE)
  special <- vapply(
    called,
    function(name) {
      home <- if (!is.null(functions[[name]])) environment(functions[[name]])
      !is.null(home) &&
        !(identical(functions[[name]], usual[[name]]) &&
          isNamespace(home) &&
          getNamespaceName(home) %in% c("base", "stats"))
    },
    NA
  )
  list(data = found, constants = c(outside[!by_row], functions[special]))
}

#' @param data Any value.
#' @param name A string: the argument's name.
#' @noRd
check_data_frame <- function(data, name = "data") {
  if (is.matrix(data) && !is.null(colnames(data)) || is.list(data)) {
    return(with_context(as.data.frame(data, optional = TRUE), paste0("`", name, "` is no table")))
  }
  abort("`", name, "` must be a data frame, not ", described(data), ".")
}

#' @param constants A named list.
#' @noRd
formula_environment <- function(constants) list2env(constants, parent = asNamespace("stats"))

#' Evaluate a response, a group or an offset
#' @param expression A call or a name.
#' @param data A data frame.
#' @param constants A named list.
#' @noRd
evaluate_column <- function(expression, data, constants) {
  text <- paste0("`", deparse1(expression), "`")
  if (is.name(expression) && !as.character(expression) %in% names(data)) {
    abort("The data have no column ", text, ".")
  }
  value <- with_context(
    eval(expression, data, formula_environment(constants)),
    paste("Cannot work out", text)
  )
  if (NROW(value) != nrow(data)) {
    abort(text, " must have a value for each row of the data.")
  }
  if (inherits(value, "AsIs")) {
    class(value) <- setdiff(class(value), "AsIs")
  }
  value
}

#' The right-hand side of a formula, with any `.` spelt out
#' @param formula A formula.
#' @param data A data frame, or `NULL`.
#' @param except A character vector: columns that `.` leaves out.
#' @noRd
predictor_terms <- function(formula, data, except = character()) {
  columns <- data[setdiff(names(data), setdiff(except, all.vars(formula)))]
  terms <- with_context(
    stats::terms(formula, data = columns, simplify = TRUE),
    "Cannot read the formula"
  )
  if (length(formula) == 3 && deparse1(formula[[2]]) %in% labels(terms)) {
    abort("The response cannot also be a predictor.")
  }
  if (
    any(vapply(
      as.list(attr(terms, "variables")),
      function(term) is.call(term) && identical(term[[1]], quote(`|`)),
      NA
    ))
  ) {
    abort(
      "The formula has a `|` among its terms. ",
      "Groups go last and without brackets, as in `y ~ x | id`."
    )
  }
  # Reading it again forgets the variables that were subtracted.
  terms <- stats::delete.response(stats::terms(stats::formula(terms)))
  environment(terms) <- baseenv()
  terms
}

#' @param terms A terms object.
#' @param data A data frame.
#' @param constants A named list.
#' @noRd
model_frame <- function(terms, data, constants) {
  environment(terms) <- formula_environment(constants)
  with_context(
    stats::model.frame(terms, data, na.action = stats::na.pass),
    "Cannot work out the predictors"
  )
}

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
    if (is.character(column)) {
      check_text_column(column, name)
    }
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

#' @param column A vector.
#' @noRd
column_kind <- function(column) {
  if (is.factor(column) || is.character(column)) {
    return("labels")
  }
  if (is.logical(column)) {
    return("TRUE or FALSE")
  }
  if (inherits(column, "Date")) {
    "dates"
  } else if (inherits(column, "POSIXt")) {
    "times"
  } else {
    "numbers"
  }
}

#' Refuse text that would be misread as a factor
#' @param column A character vector.
#' @param name A string.
#' @noRd
check_text_column <- function(column, name) {
  values <- unique(column[!is.na(column)])
  numeric <- grepl("^\\s*[-+]?[0-9.,]*[0-9][0-9.,]*([eE][-+]?[0-9]+)?\\s*%?\\s*$", values)
  if (length(values) > 10 && mean(numeric) > 0.8) {
    abort(
      "Column `",
      name,
      "` is text that looks like numbers, such as ",
      listed(c(utils::head(values[!numeric], 1), values[numeric][1]), "\""),
      ". Convert it to numbers, or use `factor()` if they are labels."
    )
  }
  if (length(values) > 20 && length(values) == length(column)) {
    abort("Column `", name, "` has a different label in every row. Leave it out of the formula.")
  }
}

#' A model frame's matrix, without the intercept
#' @param blueprint A list from `new_blueprint()`.
#' @param frame A model frame.
#' @noRd
expand_frame <- function(blueprint, frame) {
  for (name in names(frame)) {
    kind <- blueprint$kinds[[name]]
    if (all(is.na(frame[[name]])) && is.logical(frame[[name]]) && kind != "TRUE or FALSE") {
      frame[[name]] <- as.double(frame[[name]])
    } else if (column_kind(frame[[name]]) != kind) {
      abort(
        "Column `",
        name,
        "` held ",
        kind,
        " in training, but now holds ",
        column_kind(frame[[name]]),
        "."
      )
    }
    labels <- blueprint$levels[[name]]
    if (is.null(labels)) {
      next
    }
    codes <- label_codes(frame[[name]], labels, name)
    frame[[name]] <- if (length(labels) > 1) labels[codes + 1L] else as.double(codes)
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
#' @return A matrix, with any offset of the formula as an attribute.
#' @noRd
apply_blueprint <- function(blueprint, data, name) {
  absent <- setdiff(blueprint$columns, names(data))
  if (length(absent) > 0) {
    abort("`", name, "` lacks the column ", listed(absent), ".")
  }
  if (nrow(data) == 0) {
    return(matrix(0, 0, max(length(blueprint$names), 1)))
  }
  # poly() of several variables mistakes one row for a degree.
  padded <- if (nrow(data) == 1) data[c(1, 1), , drop = FALSE] else data
  frame <- model_frame(blueprint$terms, padded, blueprint$constants)
  if (nrow(data) == 1) {
    frame <- frame[1, , drop = FALSE]
  }
  x <- expand_frame(blueprint, frame)
  attr(x, "offset") <- stats::model.offset(frame)
  x
}

#' The rows to keep under an `na.action`
#' @param parts A named list of vectors, matrices and data frames with the same rows.
#' @param rows An integer vector: the rows in question.
#' @param na_action A function or its name; `NULL` means R's option, with a warning if rows go.
#' @return The rows kept, with what `na_action` reports as the attribute `omitted`.
#' @noRd
complete_rows <- function(parts, rows, na_action) {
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
