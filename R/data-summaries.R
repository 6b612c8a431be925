# A formula's variable can depend on other rows, as `I(age - mean(age))` does. On new data it would
# then depend on what else is being predicted. So its summaries are fixed at their training values.
# Where that is not enough, as in `rank(age)`, new data get a warning.

#' Fix the summaries in the variables of a training frame's terms
#' @param frame A model frame.
#' @param data A data frame: what it was made from.
#' @param env An environment: where the formula's other names are.
#' @return The terms. Their attribute `row_dependent` has the fingerprint of each variable that
#'   still depends on other rows.
#' @noRd
learn_summaries <- function(frame, data, env) {
  terms <- attr(frame, "terms")
  variables <- as.list(attr(terms, "predvars"))[-1]
  for (j in which(vapply(variables, is.call, NA))) {
    learnt <- row_wise_call(variables[[j]], frame[[j]], data, env)
    if (is.null(learnt)) {
      attr(terms, "row_dependent")[names(frame)[j]] <- cpp_fingerprint(as.vector(frame[[j]]))
    } else {
      attr(terms, "predvars")[[j + 1]] <- learnt
    }
  }
  terms
}

#' A call that gives each training row its value, whatever other rows there are
#' @param call A call or a name.
#' @param value A vector or matrix: what it gave for the training rows.
#' @inheritParams learn_summaries
#' @return That call, or `NULL` if none was found.
#' @noRd
row_wise_call <- function(call, value, data, env) {
  data <- data[intersect(names(data), all.vars(call))]
  if (!is.call(call) || ncol(data) == 0) {
    return(call)
  }
  if (has_labelled_columns(value)) {
    env <- list2env(response_functions(), parent = env)
  }
  # Its own warnings were given when the training rows were worked out.
  attempt <- function(code, data) {
    tryCatch(suppressWarnings(eval(code, data, env)), error = function(error) NULL)
  }
  fixed <- with_generator_kept(with_fixed_summaries(call, data, attempt))
  count <- nrow(data)
  # Rows are doubled because poly() of several variables mistakes one row for a degree.
  trials <- list(c(1, 1), c(count, count), round(seq(count, (count + 1) / 2, length.out = 31)))
  for (rows in trials) {
    found <- with_generator_kept(attempt(fixed, data[rows, , drop = FALSE]))
    if (!is.null(found) && !same_values(found, take_rows(value, rows))) {
      return(NULL)
    }
  }
  fixed
}

#' Put its value in the place of each part of a call that sums up the rows
#' @param call A call.
#' @param data A data frame.
#' @param attempt A function of some code and a data frame, which gives its value or `NULL`.
#' @noRd
with_fixed_summaries <- function(call, data, attempt) {
  # The names inside these are not, or not only, the data's.
  opaque <- function(code) {
    deparse1(code[[1]]) %in% c("function", "~", "quote", "with", "local", "{", "<-", "$", "@")
  }
  if (opaque(call)) {
    return(call)
  }
  for (i in which(vapply(as.list(call), is.call, NA))) {
    part <- call[[i]]
    value <- if (any(all.vars(part) %in% names(data))) attempt(part, data)
    if (is.atomic(value) && !is.null(value) && NROW(value) != nrow(data)) {
      call[[i]] <- value
    } else if (!is.null(value)) {
      call[[i]] <- with_fixed_summaries(stats::makepredictcall(value, part), data, attempt)
    }
  }
  with_fixed_codes(call, function(code) attempt(code, data))
}

#' Fix the numbering that a call reads off its rows: a factor's codes, or `Surv()`'s status
#' @param call A call.
#' @param value_of A function of some code, which gives its value in training or `NULL`.
#' @noRd
with_fixed_codes <- function(call, value_of) {
  head <- sub("^survival::", "", deparse1(call[[1]]))
  if (head == "Surv") {
    named <- match.call(function(time, time2, event, type, origin) NULL, call)
    status <- if (is.null(named$event)) "time2" else "event"
    codes <- if (is.null(named$type) || !startsWith(value_of(named$type), "i")) {
      value_of(named[[status]])
    }
    if (is.factor(codes)) {
      return(replace(named, status, list(call("factor", named[[status]], levels(codes)))))
    }
    if (is.numeric(codes) && any(codes == 2, na.rm = TRUE) && all(codes %in% c(1, 2, NA))) {
      return(replace(named, status, list(call("==", named[[status]], 2))))
    }
  }
  coded <- head == "cbind" && !has_labelled_columns(value_of(call))
  if (coded || head %in% c("as.numeric", "as.double", "as.integer")) {
    for (i in Filter(function(i) is.name(call[[i]]), seq_along(call)[-1])) {
      levels <- levels(value_of(call[[i]]))
      if (!is.null(levels)) {
        if (head == "cbind" && !is_string(names(call)[i])) {
          names(call) <- replace(names(call) %||% character(length(call)), i, deparse1(call[[i]]))
        }
        call[[i]] <- call("factor", call[[i]], levels)
      }
    }
  }
  call
}

#' Whether two variables are the same but for rounding
#' @param found,wanted Vectors, factors or matrices.
#' @noRd
same_values <- function(found, wanted) {
  plain <- function(values) {
    if (has_labelled_columns(values)) {
      return(lapply(response_columns(values), plain))
    }
    if (is.factor(values)) as.character(values) else c(unclass(with_limits(values, "")))
  }
  isTRUE(all.equal(plain(found), plain(wanted), 1e-6, check.attributes = FALSE))
}

#' Warn of the variables of new data that depend on which rows came with them
#' @param frame A model frame of new data.
#' @param terms Terms from `learn_summaries()`.
#' @noRd
screen_row_dependence <- function(frame, terms) {
  trained <- attr(terms, "row_dependent")
  for (name in names(trained)) {
    warn_if_row_dependent(name, frame[[name]], trained[[name]])
  }
}

#' @param name A string: the variable, as the user wrote it.
#' @param values A vector or matrix: what it gave for new data.
#' @param trained The fingerprint of its training values, or `NULL` if it depends on one row only.
#' @noRd
warn_if_row_dependent <- function(name, values, trained) {
  if (!is.null(trained) && cpp_fingerprint(as.vector(values)) != trained) {
    warn(
      "`",
      name,
      "` depends on the other rows, and is worked out from the new data alone, so it may not ",
      "mean what it did in training. Make it a column of the data before fitting.",
      kind = "column"
    )
  }
}
