# A user's function is called once, on stand-ins that write down what is done to them. The record is
# a plain value: a list of `steps`, which the core's Program runs and differentiates.

#' The steps that a function takes
#' @param fun A function.
#' @param name A string: the argument that it was given as.
#' @param arguments A function that gives the list of `fun`'s arguments. It takes a function of an
#'   integer, which gives that input of the program.
#' @noRd
trace_function <- function(fun, name, arguments) {
  tape <- new.env()
  tape$steps <- list()
  input <- function(number) record_step(tape, "input", list(), number)
  result <- with_context(
    do.call(traceable(fun), arguments(input)),
    paste0("Cannot use `", name, "`")
  )
  if (!is_traced(result)) {
    abort("`", name, "` must give numbers that depend on its arguments.")
  }
  traced_step("bind", result)
  tape$steps
}

#' A traced function's value at each row
#' @param steps A list from `trace_function()`.
#' @param inputs A list of numeric vectors and matrices. A single number stands for every row.
#' @noRd
run_steps <- function(steps, inputs) {
  rows <- if (NROW(inputs[[1]]) == 0) 0L else max(vapply(inputs, NROW, 0L))
  inputs <- lapply(unname(inputs), function(x) as.double(if (length(x) == 1) rep(x, rows) else x))
  as.vector(native(cpp_run_program(steps, inputs, rows)))
}

#' Whether a traced function has no kink or jump in any input but its first
#' @inheritParams run_steps
#' @noRd
is_smooth <- function(steps) {
  moves <- logical()
  for (step in steps) {
    moves <- c(moves, step$operation == "input" && step$value > 1 || any(moves[step$arguments]))
  }
  !any(moves & vapply(steps, `[[`, "", "operation") %in% c("abs", "floor", "less", "equal"))
}

#' @param value Any value.
#' @noRd
is_traced <- function(value) inherits(value, "nnmix_traced")

#' @param tape An environment that holds the `steps` so far.
#' @param operation A string: one of the core's.
#' @param arguments A list of stand-ins and constants.
#' @param value A numeric vector: a constant's numbers, or which input or columns are meant.
#' @return A stand-in for the step's result.
#' @noRd
record_step <- function(tape, operation, arguments, value = numeric()) {
  number_of <- function(argument) {
    if (is_traced(argument)) {
      return(argument$number)
    }
    if (!is.numeric(argument) && !is.logical(argument) || NROW(argument) != 1 || anyNA(argument)) {
      abort(
        "It sees a few rows at a time, so any value besides its arguments must be one number, not ",
        described(argument),
        "."
      )
    }
    record_step(tape, "number", list(), argument)$number
  }
  arguments <- vapply(unname(arguments), number_of, 0)
  step <- list(operation = operation, arguments = arguments, value = as.double(value))
  tape$steps <- c(tape$steps, list(step))
  structure(list(tape = tape, number = length(tape$steps)), class = "nnmix_traced")
}

#' @inheritParams record_step
#' @param ... Stand-ins and constants, at least one of them a stand-in.
#' @noRd
traced_step <- function(operation, ..., value = numeric()) {
  record_step(Find(is_traced, list(...))$tape, operation, list(...), value)
}

#' A function in which every call can take stand-ins
#' @param fun A function.
#' @noRd
traceable <- function(fun) {
  if (is.primitive(fun)) {
    abort("It must be a function written in R.")
  }
  home <- environment(fun)
  syntax <- c(
    "{",
    "(",
    "<-",
    "=",
    "$",
    "function",
    "return",
    "for",
    "switch",
    "missing",
    "invisible"
  )
  called <- called_names(c(as.list(formals(fun)), body(fun)))
  masks <- new.env(parent = home)
  for (name in setdiff(called, c(syntax, "traced_step", "is_traced"))) {
    original <- get0(name, home, "function")
    if (!is.null(original)) masks[[name]] <- traced_syntax[[name]] %||% traced_call(name, original)
  }
  `environment<-`(fun, masks)
}

#' The names of the functions that some code calls
#' @param code A list of expressions.
#' @noRd
called_names <- function(code) {
  calls <- Filter(is.call, code)
  heads <- Filter(is.name, lapply(calls, `[[`, 1))
  inner <- lapply(calls, function(call) called_names(as.list(call)))
  unique(c(vapply(heads, as.character, ""), unlist(inner)))
}

#' What takes a function's place: itself on constants, and on stand-ins its entry in `traced_rules`
#' @param name A string.
#' @param original A function.
#' @noRd
traced_call <- function(name, original) {
  force(name)
  own <- !is.primitive(original) && !isNamespace(environment(original))
  function(...) {
    if (!any(vapply(list(...), is_traced, NA))) {
      return(original(...))
    }
    rule <- if (own) original else traced_rules[[name]]
    if (is.null(rule)) {
      abort(
        "`",
        name,
        "()` is not among the functions that it may apply to its arguments: see `?family_custom`.",
        if (name %in% c("sum", "mean")) " Give a value for each row, and nnmix will add them up.",
        if (name %in% c("max", "min")) paste0(" Use `p", name, "()`.")
      )
    }
    (if (own || !name %in% names(traced_operations)) traceable(rule) else rule)(...)
  }
}

# Calls whose arguments cannot simply be evaluated.
traced_syntax <- list(
  `if` = function(test, yes, no = NULL) {
    if (is_traced(test)) {
      abort("`if` takes one branch for all rows. Use `ifelse()`.")
    }
    if (test) yes else no
  },
  `::` = function(package, name) {
    name <- as.character(substitute(name))
    value <- getExportedValue(as.character(substitute(package)), name)
    if (is.function(value)) traced_call(name, value) else value
  },
  `[` = function(x, i, j, ...) {
    if (!is_traced(x)) {
      return(eval(replace(sys.call(), 1, list(base::`[`)), parent.frame()))
    }
    if (!missing(i) || missing(j) || !is_whole(j) || length(j) == 0 || any(j < 1)) {
      abort("`[` can only pick columns by their numbers, as in `y_pred[, 1]`.")
    }
    traced_step("column", x, value = j)
  }
)
