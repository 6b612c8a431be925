# A mixture's rows, in training and in prediction alike, are a list:
#   x, gate, shared  model matrices (or the user's array), the last two perhaps NULL
#   y                a matrix from the family's `encode`, or NULL
#   group            each row's group, as the user named it, or NULL
#   weights, offset  numeric vectors, or NULL
# A `reader` is what turns new data into such rows.

#' Read the formula form of `fit_mixture()`
#' @param given A list of its arguments. `weights`, `offset` and `subset` are unevaluated, and
#'   `arguments` is the frame that holds their promises.
#' @param env An environment: the caller's.
#' @return A list: `rows` (with `y` not yet encoded), `reader`, `frame` (the variables of the rows
#'   used), `kept` (their numbers) and `omitted`.
#' @noRd
read_mixture_formula <- function(given, env) {
  formula <- given$formula
  if (!inherits(formula, "formula") || length(formula) != 3) {
    abort("`formula` must have a response, as in `y ~ x` or `y ~ x | id`.")
  }
  data <- if (!is.null(given$data)) check_data_frame(given$data)
  parts <- split_group(formula)
  terms <- mixture_terms(parts, given, data)
  reader <- list(response = formula[[2]], group = parts$group, name = deparse1(formula[[2]]))
  variables <- gather_variables(
    c(reader$response, reader$group, terms),
    data,
    environment(formula) %||% env
  )
  frame <- variables$data
  if (nrow(frame) == 0) {
    abort("The data have no rows.")
  }
  reader$constants <- variables$constants
  extras <- lapply(c(weights = "weights", offset = "offset", subset = "subset"), function(name) {
    in_data <- any(all.vars(given[[name]]) %in% names(data))
    with_context(
      if (in_data) eval(given[[name]], data, env) else given$arguments[[name]],
      paste0("Cannot work out `", name, "`")
    )
  })
  for (name in c("weights", "offset")) {
    if (is.null(extras[[name]])) {
      next
    }
    if (!is.numeric(extras[[name]]) || length(extras[[name]]) != nrow(frame)) {
      abort("`", name, "` must have one number for each of the ", counted(nrow(frame), "row"), ".")
    }
    # New data can supply it only if it came from the columns.
    used <- all.vars(given[[name]])
    from_columns <- length(used) > 0 && all(used %in% names(data))
    reader[[name]] <- if (from_columns) given[[name]] else NA
    if (from_columns) frame[used] <- data[used]
  }
  frames <- lapply(terms, model_frame, frame, reader$constants, TRUE)
  y <- evaluate_response(reader$response, frame, reader$constants, TRUE)
  reader$response <- stats::makepredictcall(y, reader$response)
  group <- if (!is.null(reader$group)) evaluate_column(reader$group, frame, reader$constants)
  gate <- if (is.null(terms$gate)) gate_matrix(given$gate, nrow(frame))
  columns <- c(
    stats::setNames(list(y, group), c(reader$name, deparse1(reader$group))),
    frames,
    extras[1:2]
  )
  kept <- complete_rows(columns, subset_rows(extras$subset, nrow(frame)), given$na.action)

  rows <- list(
    y = take_rows(y, kept),
    group = group[kept],
    weights = extras$weights[kept],
    offset = extras$offset[kept],
    gate = take_rows(gate, kept)
  )
  screen_column(rows$y, reader$name, "response")
  screen_column(rows$group, deparse1(reader$group), "group")
  for (part in names(frames)) {
    used <- take_table_rows(frames[[part]], kept)
    reader$blueprints[[part]] <- new_blueprint(used, variables, TRUE)
    expand <- if (part == "x") expand_predictors else expand_frame
    rows[[part]] <- expand(reader$blueprints[[part]], used)
    check_cells(rows[[part]], "data", highest = .Machine$double.xmax, row_names = kept)
    rows["offset"] <- list(add_offsets(rows$offset, stats::model.offset(used)))
  }
  reader$gate_matrix <- !is.null(gate)
  list(
    rows = rows,
    reader = reader,
    frame = take_table_rows(frame, kept),
    kept = as.vector(kept),
    total = nrow(frame),
    omitted = attr(kept, "omitted"),
    formula = spelt_out(formula, terms$x, reader$group)
  )
}

#' The terms of the experts (`x`), the gate and the shared effects
#' @param parts A list from `split_group()`.
#' @inheritParams read_mixture_formula
#' @param data A data frame, or `NULL`.
#' @noRd
mixture_terms <- function(parts, given, data) {
  aside <- c(
    all.vars(parts$formula[[2]]),
    all.vars(parts$group),
    unlist(lapply(Filter(is.name, c(given$weights, given$offset)), all.vars))
  )
  one_sided <- function(formula, name) {
    if (!inherits(formula, "formula") || length(formula) != 2) {
      abort(
        "`",
        name,
        "` must be a one-sided formula, such as `~ age`, not ",
        described(formula),
        "."
      )
    }
    terms <- predictor_terms(formula, data, aside)
    if (!is.null(attr(terms, "offset"))) {
      abort("`", name, "` cannot have an `offset()`.")
    }
    if (any(all.vars(terms) %in% all.vars(parts$formula[[2]]))) {
      abort("`", name, "` cannot use the response.")
    }
    if (length(labels(terms)) > 0) terms
  }
  terms <- list()
  if (inherits(given$gate, "formula")) {
    terms$gate <- one_sided(given$gate, "gate")
  }
  if (!is.null(given$shared)) {
    terms$shared <- one_sided(given$shared, "shared")
  }
  terms$x <- predictor_terms(parts$formula, data, c(aside, all.vars(terms$shared)))
  both <- intersect(
    intersect(all.vars(terms$x), all.vars(terms$shared)),
    names(data) %||% all.vars(terms$x)
  )
  if (length(both) > 0) {
    abort(listed(both), " cannot be both in `shared` and in the experts' formula. Keep it in one.")
  }
  terms
}

#' The user's formula with any `.` spelt out, and without its environment
#' @param formula A formula.
#' @param terms A terms object.
#' @param group An expression, or `NULL`.
#' @noRd
spelt_out <- function(formula, terms, group) {
  right <- stats::formula(terms)[[2]]
  eval(call("~", formula[[2]], if (is.null(group)) right else call("|", right, group)), globalenv())
}

#' @param subset A logical or integer vector, or `NULL`.
#' @param count A number of rows.
#' @noRd
subset_rows <- function(subset, count) {
  if (is.null(subset)) {
    return(seq_len(count))
  }
  valid <- is.logical(subset) &&
    length(subset) == count ||
    is_whole(subset) && all(abs(subset) <= count) && (all(subset >= 0) || all(subset <= 0))
  if (!valid) {
    abort("`subset` must be a condition on the rows, or row numbers.")
  }
  rows <- seq_len(count)[if (is.logical(subset)) which(subset) else subset]
  if (length(rows) == 0) {
    abort("`subset` leaves no rows.")
  }
  rows
}

#' @param first,second Numeric vectors, or `NULL`.
#' @noRd
add_offsets <- function(first, second) {
  if (is.null(first)) as.vector(second) else first + (second %||% 0)
}

#' @param gate A numeric matrix or vector, or `NULL`.
#' @param count A number of rows.
#' @noRd
gate_matrix <- function(gate, count) {
  if (is.null(gate) || inherits(gate, "formula")) {
    return(NULL)
  }
  if (is.character(gate) || is.factor(gate)) {
    abort("`gate` must be a one-sided formula, such as `~ age`, or a numeric matrix.")
  }
  gate <- as.matrix(check_array(gate, "gate"))
  if (nrow(gate) != count) {
    abort("`gate` must have a row for each of the ", counted(count, "row"), ".")
  }
  check_cells(gate, "gate")
  gate
}

#' Rows from a matrix or array, in training or in prediction
#' @param x An array or a shared data handle.
#' @param given A list: `y`, `group`, `gate`, `weights` and `offset`, each perhaps `NULL`.
#' @param name A string: the name of the argument `x`.
#' @noRd
read_mixture_arrays <- function(x, given, name = "x") {
  if (inherits(x, "nnmix_shared_data")) {
    shared <- open_shared(x, given[["y"]])
    x <- shared$x
    for (part in setdiff(names(shared), "x")) {
      values <- drop(read_rows(shared[[part]]))
      labels <- shared[[part]]$labels
      given[[part]] <- given[[part]] %||% if (is.null(labels)) values else labels[values + 1]
    }
  }
  x <- check_predictors(x, name)
  check_cells(x, name)
  if (inherits(given$gate, "formula")) {
    abort("With a matrix `x`, `gate` must be a matrix too.")
  }
  rows <- lapply(
    c(y = "y", group = "group", weights = "weights", offset = "offset"),
    function(part) {
      values <- given[[part]]
      if (is.data.frame(values)) {
        values <- if (ncol(values) == 1) values[[1]] else check_array(values, part)
      }
      if (!is.null(values) && (!is.atomic(values) || NROW(values) != NROW(x))) {
        abort(
          "`",
          name,
          "` has ",
          counted(NROW(x), "row"),
          ", but `",
          part,
          "` has ",
          NROW(values),
          "."
        )
      }
      if (part != "group") {
        values <- plain_column(values, part)
      }
      if (anyNA(values)) {
        abort(
          "`",
          part,
          "` has a missing value in row ",
          which(!stats::complete.cases(values))[1],
          "."
        )
      }
      values
    }
  )
  c(rows, list(x = x, gate = gate_matrix(given$gate, NROW(x))))
}

#' Check the weights and the offset of some rows
#' @param rows A list of rows.
#' @noRd
check_row_extras <- function(rows) {
  check_weights(rows$weights, NROW(rows$x), "weights")
  if (!is.null(rows$offset)) check_cells(check_array(rows$offset, "offset"), "offset")
}
