#' Take a term such as `(1 + t | id)` out of a mixture's formula
#' @param formula Any value: the argument.
#' @param random Any value: the argument of that name.
#' @return A list: the `formula`, as `y ~ x | id`, and `random`.
#' @noRd
split_random <- function(formula, random) {
  if (!is.null(random) && !isFALSE(random)) {
    check_one_sided(random, "random")
  }
  if (!inherits(formula, "formula") || length(formula) != 3) {
    return(list(formula = formula, random = random))
  }
  parts <- split_group(formula)
  bars <- list()
  without_bars <- function(term) {
    operator <- if (is.call(term)) deparse1(term[[1]]) else ""
    if (operator == "(" && is.call(term[[2]]) && deparse1(term[[2]][[1]]) %in% c("|", "||")) {
      bars <<- c(bars, term[[2]])
      return(NULL)
    }
    if (!operator %in% c("+", "-") || length(term) != 3) {
      return(term)
    }
    sides <- Filter(Negate(is.null), lapply(as.list(term)[-1], without_bars))
    if (length(sides) == 2 || operator == "-") as.call(c(term[[1]], sides)) else sides[1][[1]]
  }
  fixed <- without_bars(parts$formula[[3]]) %||% 1
  if (length(bars) == 0) {
    return(list(formula = formula, random = random))
  }
  bar <- bars[[1]]
  if (length(bars) > 1 || !identical(parts$group %||% bar[[3]], bar[[3]])) {
    abort("`formula` can have one grouping variable, and one term such as `(1 + t | id)`.")
  }
  if (deparse1(bar[[1]]) == "||") {
    abort("Random effects are always allowed to be correlated. Write `|` in place of `||`.")
  }
  if (!is.null(random)) {
    abort("Give the random effects in `formula` or in `random`, not in both.")
  }
  formula[[3]] <- call("|", fixed, bar[[3]])
  list(formula = formula, random = stats::as.formula(call("~", bar[[2]]), environment(formula)))
}

#' @param formula Any value.
#' @param name A string: the argument's name.
#' @noRd
check_one_sided <- function(formula, name) {
  if (!inherits(formula, "formula") || length(formula) != 2) {
    abort(
      "`",
      name,
      "` must be a one-sided formula, such as `~ age`, not ",
      described(formula),
      "."
    )
  }
  if (is.call(formula[[2]]) && identical(formula[[2]][[1]], quote(`|`))) {
    abort("`", name, "` takes no `|`. The groups go in the main formula, as in `y ~ x | id`.")
  }
}

#' The terms of the experts (`x`), the gate, and the shared, random and spread's effects
#' @param parts A list from `split_group()`.
#' @inheritParams read_mixture_formula
#' @param data A data frame, or `NULL`.
#' @noRd
mixture_terms <- function(parts, given, data) {
  aside <- c(
    all.vars(parts$formula[[2]]),
    all.vars(parts$group),
    unlist(lapply(Filter(is.name, c(given$weights, given$offset, given$group_weights)), all.vars))
  )
  one_sided <- function(formula, name) {
    check_one_sided(formula, name)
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
  for (name in c("gate", "random", "dispersion")) {
    if (inherits(given[[name]], "formula")) terms[[name]] <- one_sided(given[[name]], name)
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

#' Warn of shared effects that give each group a level of its own
#' @param frame A model frame: the shared effects' variables.
#' @param group A vector, or `NULL`.
#' @noRd
warn_of_group_dummies <- function(frame, group) {
  for (name in if (!is.null(group)) names(Filter(is_text, frame))) {
    if (identical(match(frame[[name]], frame[[name]]), match(group, group))) {
      warn(
        "`",
        name,
        "` in `shared` gives each group a level of its own, which a held-out or new group cannot ",
        "have, so its held-out figures mean nothing. Use `fixed_effects = TRUE` instead.",
        kind = "group_dummies"
      )
    }
  }
}
