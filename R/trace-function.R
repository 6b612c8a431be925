# A user's function is called once, on stand-ins that write down what is done to them. The record is
# a plain value: a list of `steps`, which the core's Program runs and differentiates.

#' The steps that a function takes
#' @param fun A function.
#' @param name A string: the argument that it was given as.
#' @param arguments A function that gives the list of `fun`'s arguments. It takes a function of an
#'   integer, which gives that input of the program.
#' @noRd
trace_function <- function(fun, name, arguments) {
  tape <- new_tape()
  input <- function(number) record_step(tape, "input", list(), number)
  result <- with_context(
    without_endless_calls(do.call(traceable(fun), arguments(input)), name),
    paste0("Cannot use `", name, "`")
  )
  if (!is_traced(result)) {
    abort("`", name, "` must give numbers that depend on its arguments.")
  }
  traced_step("bind", result)
  tape$steps()
}

#' A record of steps, which grows in place
#' @return A list: `add(step)`, which gives the step's number; `steps()`; and `rules`, an
#'   environment that keeps the `traced_rules` once they have been made `traceable()`.
#' @noRd
new_tape <- function() {
  # The core holds every step's values for a block of rows, which is a gigabyte at this length.
  most <- 250000
  steps <- list()
  list(
    add = function(step) {
      if (length(steps) >= most) {
        abort("It takes over ", counted(most, "step"), " for each row. Shorten its loops.")
      }
      steps[[length(steps) + 1]] <<- step
      length(steps)
    },
    steps = function() steps,
    rules = new.env()
  )
}

#' Run some tracing, and explain it if R's stack runs out
#' @param code An expression.
#' @inheritParams trace_function
#' @noRd
without_endless_calls <- function(code, name) {
  tryCatch(code, stackOverflowError = function(error) {
    abort(
      "`",
      name,
      "` calls itself without end, or too deeply. `ifelse()` works out both of its branches, so ",
      "it cannot stop a recursion. Use a loop with a fixed number of turns."
    )
  })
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
  moves <- logical(length(steps))
  for (i in seq_along(steps)) {
    step <- steps[[i]]
    moves[i] <- step$operation == "input" && step$value > 1 || any(moves[step$arguments])
  }
  !any(moves & vapply(steps, `[[`, "", "operation") %in% c("abs", "floor", "less", "equal"))
}

#' @param value Any value.
#' @noRd
is_traced <- function(value) inherits(value, "nnmix_traced")

#' @param tape A list from `new_tape()`.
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
  `class<-`(list(tape = tape, number = tape$add(step)), "nnmix_traced")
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
  called <- called_names(c(as.list(formals(fun)), body(fun)))
  masks <- new.env(parent = home)
  for (name in setdiff(c(called, "[<-"), c(plain_syntax, "traced_step", "is_traced"))) {
    original <- get0(name, home, "function")
    if (!is.null(original)) masks[[name]] <- traced_syntax[[name]] %||% traced_call(name, original)
  }
  if (any(called %in% names(steering_arguments))) {
    body(fun) <- with_guarded_steering(body(fun))
  }
  `environment<-`(fun, masks)
}

# Syntax that no function can stand in for. In some, one argument steers the code, and must be the
# same for all rows.
steering_arguments <- list(`for` = 3, `while` = 2, switch = 2, `&&` = 2:3, `||` = 2:3)
plain_syntax <- c(
  names(steering_arguments),
  c("{", "(", "<-", "<<-", "=", "$", "function", "return", "repeat", "break", "next"),
  c("missing", "invisible")
)

#' Code in which each of the `steering_arguments` refuses a stand-in
#' @param code An expression.
#' @noRd
with_guarded_steering <- function(code) {
  if (!is.call(code)) {
    return(code)
  }
  for (i in which(vapply(as.list(code), is.call, NA))) {
    code[[i]] <- with_guarded_steering(code[[i]])
  }
  head <- if (is.name(code[[1]])) as.character(code[[1]]) else ""
  for (i in steering_arguments[[head]]) {
    code[[i]] <- as.call(list(check_steering, code[[i]], head))
  }
  code
}

#' @param value Any value, which is returned unless it is a stand-in.
#' @param syntax A string: what it steers.
#' @noRd
check_steering <- function(value, syntax) {
  if (is_traced(value)) {
    abort(
      "`",
      syntax,
      "` cannot depend on the function's arguments, which stand for all rows at once. ",
      switch(
        syntax,
        `for` = "Write the arithmetic for whole vectors, and give a value for each row.",
        `while` = "Use a loop with a fixed number of turns.",
        "Use `ifelse()`, `&` and `|`."
      )
    )
  }
  value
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
  masked <- NULL
  function(...) {
    tape <- Find(is_traced, list(...))$tape
    if (is.null(tape)) {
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
    if (own) {
      masked <<- masked %||% traceable(rule)
      return(masked(...))
    }
    if (name %in% names(traced_operations)) {
      return(rule(...))
    }
    assign(name, tape$rules[[name]] %||% traceable(rule), tape$rules)(...)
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
  },
  `[<-` = function(x, ..., value) {
    if (is_traced(x) || is_traced(value)) {
      abort("`[<-` cannot change some rows alone. Use `ifelse()`.")
    }
    base::`[<-`(x, ..., value = value)
  }
)
