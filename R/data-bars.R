# What a formula says with `|`. A bare `| id` names the groups. In brackets, `(1 + t | id)` is one
# of lme4's random terms: a list of its `effects` and its `group`, both expressions.

#' Whether some code is a call of one of some functions
#' @param code Any value.
#' @param names A character vector.
#' @noRd
is_call_of <- function(code, names) is.call(code) && deparse1(code[[1]]) %in% names

#' @inheritParams is_call_of
#' @noRd
unbracketed <- function(code) if (is_call_of(code, "(")) unbracketed(code[[2]]) else code

#' Take `| id` off a formula
#' @param formula A two-sided formula.
#' @param mixture A flag: whether it is a mixture's, whose arguments any advice may then name.
#' @return A list: the `formula`, which keeps any random terms, and the `group` or `NULL`.
#' @noRd
split_group <- function(formula, mixture = TRUE) {
  right <- formula[[3]]
  if (is_call_of(formula[[2]], "~") || is_call_of(right, "|") && is_call_of(right[[2]], "|")) {
    abort("`formula` has more than two parts. ", no_instruments, " ", group_spelling)
  }
  if (is_call_of(right, "||")) {
    abort("A term with `||` goes in brackets, as in `y ~ x + (x || id)`.")
  }
  if (!is_call_of(right, "|")) {
    return(list(formula = formula))
  }
  formula[[3]] <- right[[2]]
  list(formula = formula, group = checked_grouping(right[[3]], mixture, bare = TRUE))
}

no_instruments <- "nnmix fits no instrumental variables."
group_spelling <- "After `|` comes the one variable that names the groups, as in `y ~ x | id`."
no_second_part <- paste(
  "In `family_hurdle()` and `family_zero_inflated()` the chance of a zero follows the predictors",
  "before `|`, or with `zero = \"constant\"` none."
)

#' A grouping as nnmix spells it. Other packages' spellings are refused, with ours.
#' @param code An expression: what follows a `|`.
#' @inheritParams split_group
#' @param bare A flag: whether that `|` is outside brackets.
#' @noRd
checked_grouping <- function(code, mixture, bare) {
  code <- unbracketed(code)
  written <- paste0("`| ", deparse1(code), "` ")
  if (is_call_of(code, ":")) {
    return(as.call(c(code[[1]], lapply(as.list(code)[-1], checked_grouping, mixture, bare))))
  }
  if (is_call_of(code, c("^", "%in%"))) {
    abort(
      written,
      "is not nnmix's spelling. For a group for each combination, write `| ",
      gsub("\\^| %in% ", ":", deparse1(code)),
      "`.",
      if (bare && mixture) " To give each a free level, as fixest does, add `fixed_effects = TRUE`."
    )
  }
  if (is_call_of(code, c("/", "*")) || is_call_of(code, "+") && !(bare && mixture)) {
    abort(
      written,
      "names several groupings where one is needed. For a group for each combination, join the ",
      "variables with `:`, as in `| a:b`.",
      if (mixture) " For random effects of each, write `(1 | a) + (1 | b)` or `(1 | a/b)`."
    )
  }
  if (!is.language(code) || "." %in% all.vars(code) || is_call_of(code, c("-", "~"))) {
    abort(written, "names no groups. ", paste(group_spelling, no_second_part, no_instruments))
  }
  if (is_call_of(code, "+")) {
    variables <- all.vars(code)
    dummies <- paste0("factor(", variables[-1], ")", collapse = " + ")
    abort(
      written,
      "has several variables, and one names the groups. For fixed effects of them all, write `y ~ ",
      "x + ",
      dummies,
      " | ",
      variables[1],
      "` with `fixed_effects = TRUE`; for classes that share the others' effects, move those to ",
      "`shared = ~ ",
      dummies,
      "`. ",
      paste(no_second_part, no_instruments)
    )
  }
  code
}

#' The variables that a grouping such as `a:b` joins, as a list of expressions
#' @param group An expression.
#' @noRd
grouping_parts <- function(group) {
  if (!is_call_of(group, ":")) {
    return(list(group))
  }
  do.call(c, lapply(as.list(group)[-1], grouping_parts))
}

#' One spelling for the groupings that are the same
#' @inheritParams grouping_parts
#' @noRd
grouping_key <- function(group) toString(sort(vapply(grouping_parts(group), deparse1, "")))

#' Take the random terms out of a formula's right-hand side
#' @param code An expression.
#' @return A list: the `fixed` rest, or `NULL` if there is none, and the terms that are `added` and
#'   that are `removed`, as the user wrote them.
#' @noRd
split_terms <- function(code) {
  inner <- unbracketed(code)
  if (is_call_of(inner, c("|", "||"))) {
    return(list(added = list(inner)))
  }
  if (!is_call_of(inner, c("+", "-"))) {
    return(list(fixed = code))
  }
  sides <- lapply(as.list(inner)[-1], split_terms)
  minus <- is_call_of(inner, "-")
  last <- length(sides)
  if (minus) {
    sides[[last]][c("added", "removed")] <- sides[[last]][c("removed", "added")]
  }
  gather <- function(name) do.call(c, lapply(sides, `[[`, name))
  found <- list(added = gather("added"), removed = gather("removed"))
  rest <- Filter(Negate(is.null), lapply(sides, `[[`, "fixed"))
  if (length(unlist(found)) == 0) {
    return(list(fixed = code))
  }
  whole <- length(rest) == 2 || minus && !is.null(sides[[last]]$fixed)
  c(found, list(fixed = if (whole) as.call(c(inner[[1]], rest)) else rest[1][[1]]))
}

#' Some bars with each nesting spelt out, the finest grouping first: `a/b` is `a:b` and `a`
#' @inheritParams random_terms
#' @noRd
unnested_bars <- function(bars) {
  groupings <- function(code) {
    code <- unbracketed(code)
    if (!is_call_of(code, "/")) {
      return(list(code))
    }
    above <- groupings(code[[2]])
    c(lapply(groupings(code[[3]]), function(one) call(":", above[[1]], one)), above)
  }
  each <- function(bar) lapply(groupings(bar[[3]]), function(group) `[[<-`(bar, 3, group))
  do.call(c, lapply(bars, each))
}

#' The grouping whose groups have a class, if no bare `|` names one
#' @inheritParams random_terms
#' @noRd
implied_unit <- function(bars) if (length(bars) > 0) unbracketed(unnested_bars(bars)[[1]][[3]])

#' The random terms that some bars stand for. `(x || id)` is `(1 | id)` and `(0 + x | id)`.
#' @param bars A list of calls of `|` or `||`.
#' @return A list of random terms, named so that equal terms have equal names.
#' @noRd
random_terms <- function(bars) {
  terms <- lapply(unnested_bars(bars), function(bar) {
    group <- checked_grouping(bar[[3]], mixture = TRUE, bare = FALSE)
    effects <- with_context(
      stats::terms(stats::as.formula(call("~", bar[[2]]))),
      paste0("Cannot read `(", deparse1(bar), ")`")
    )
    intercept <- attr(effects, "intercept")
    term <- function(effects, key) {
      key <- paste(toString(key), grouping_key(group), sep = " | ")
      stats::setNames(list(list(effects = effects, group = group)), key)
    }
    if (is_call_of(bar, "|") || length(labels(effects)) == 0) {
      return(term(bar[[2]], c(intercept, sort(labels(effects)))))
    }
    slopes <- lapply(labels(effects), function(one) term(call("+", 0, str2lang(one)), c(0, one)))
    c(if (intercept == 1) term(1, 1), do.call(c, slopes))
  })
  terms <- do.call(c, terms)
  terms[!duplicated(names(terms))]
}

#' Put a formula's right-hand side together
#' @param fixed An expression.
#' @param bars A list of calls of `|` or `||`.
#' @param group An expression or `NULL`. It is left out where the bars imply it.
#' @noRd
joined_terms <- function(fixed, bars, group) {
  terms <- Reduce(function(sum, bar) call("+", sum, call("(", bar)), bars, fixed)
  implied <- length(bars) > 0 && grouping_key(implied_unit(bars)) == grouping_key(group)
  if (is.null(group) || implied) terms else call("|", terms, group)
}

#' Each row's group under a grouping such as `a:b`, as a label. It is missing if any part is.
#' @param parts A list of vectors.
#' @noRd
joined_groups <- function(parts) {
  labels <- lapply(parts, function(part) gsub("([:\\])", "\\\\\\1", id_text(part)))
  replace(do.call(paste, c(labels, sep = ":")), Reduce(`|`, lapply(parts, is.na)), NA)
}

#' Speak up about a bare grouping that another package would read as something else
#' @param values A vector: each row's group.
#' @param group An expression: the grouping.
#' @param terms A terms object: the predictors before the `|`.
#' @param zeros A flag: whether pscl would take the same call, and mean predictors of zeros.
#' @noRd
screen_grouping <- function(values, group, terms, zeros = FALSE) {
  if (is.null(group) || is_call_of(group, c("factor", "as.factor", ":"))) {
    return(invisible())
  }
  name <- deparse1(group)
  distinct <- unique(values)
  numeric <- is_double_id(values)
  fractional <- numeric && !is_whole(distinct)
  lone <- length(distinct) > 0.5 * length(values)
  # Identifiers of single rows come in order, or fill most of their range.
  scattered <- numeric && is.unsorted(values) && diff(range(distinct)) > 2 * length(distinct)
  predictor <- numeric && deparse1(group, backtick = TRUE) %in% labels(terms)
  if (fractional || lone && scattered || predictor || zeros && !are_like_units(values)) {
    (if (fractional && lone) abort else warn)(
      "`",
      name,
      "` after `|` names the groups, and makes ",
      counted(length(distinct), "group"),
      " of ",
      counted(length(values), "row"),
      ", but it looks like a ",
      if (numeric) "measurement" else "predictor",
      ". If so, put it before the `|`. ",
      paste(no_second_part, no_instruments),
      " If it does name groups, write `| factor(",
      name,
      ")`.",
      kind = "column"
    )
  }
}

#' Whether groups are many and, if numbers name them, are laid out as units are
#'
#' Their rows then come together or wave by wave, or are more evenly dealt than by chance.
#' @inheritParams screen_grouping
#' @noRd
are_like_units <- function(values) {
  fewest <- 10
  sizes <- tabulate(match(values, unique(values)))
  if (length(sizes) < fewest || !is_double_id(values)) {
    return(length(sizes) >= fewest)
  }
  steps <- diff(rle(as.vector(values))$values)
  length(steps) < length(sizes) || mean(steps > 0) > 0.8 || stats::var(sizes) < mean(sizes) / 2
}

#' Refuse fixest's `id[t]`, which R would take as an index
#' @param group An expression, or `NULL`.
#' @param columns A character vector: the data's names.
#' @noRd
refuse_varying_slopes <- function(group, columns) {
  if (is_call_of(group, c("[", "[[")) && deparse1(group[[2]]) %in% columns) {
    abort(
      "`| ",
      deparse1(group),
      "` is not nnmix's spelling. For slopes that differ between groups, give `fit_mixture()` ",
      "`y ~ x + (",
      paste(all.vars(group)[-1], collapse = " + "),
      " | ",
      deparse1(group[[2]]),
      ")`."
    )
  }
}

#' Refuse a `|` that is neither the last of a formula nor a term of its own
#' @param terms A terms object.
#' @noRd
refuse_stray_bars <- function(terms) {
  covariances <- c("us", "diag", "homdiag", "cs", "ar1", "ou", "toep", "rr")
  stray <- function(term) {
    is_call_of(term, c("|", "||")) ||
      is_call_of(term, covariances) && length(term) > 1 && is_call_of(term[[2]], "|")
  }
  found <- Find(stray, as.list(attr(terms, "variables")))
  if (!is.null(found)) {
    abort(
      "The formula has a `|` among its terms, in `",
      deparse1(found),
      "`. Groups go last and without brackets, as in `y ~ x | id`. In `fit_mixture()`, random ",
      "effects are added as terms of their own, such as `+ (1 + t | id)` or `+ (t || id)`."
    )
  }
}
