#' Check what a call says about how rows vary within a class, and see what it leaves to be chosen
#' @param given A list of the arguments of `fit_mixture()`.
#' @param rows A list of rows.
#' @param reader A list: the mixture's.
#' @param family A list from `new_family()`.
#' @param chooser A string: `"networks"`, `"linear"` or `"none"`, who may choose ever less.
#' @param heap A list from `find_heap()`, or `NULL`.
#' @return A model's `within`: see `plain_structure()`.
#' @noRd
specify_within <- function(given, rows, reader, family, chooser, heap) {
  asked <- function(name) isTRUE(check_flag(given[[name]], optional = TRUE, name = name))
  structure <- plain_structure()
  structure$fixed_effects <- asked("fixed_effects")
  structure$serial <- asked("serial")
  structure$volatility <- if (asked("volatility")) TRUE
  structure$common[check_common(given$common)] <- TRUE
  wants_random <- inherits(given$random, "formula")
  check_within_suits(structure, wants_random, rows, family)

  weights <- row_weights(rows)
  observed <- weights > 0
  group <- term_index(rows)
  repeats <- anyDuplicated(group[observed]) > 0
  gap <- if (repeats && !is.null(rows$time)) typical_gap(rows$time[observed], group[observed])
  check_within_identified(structure, wants_random, repeats, gap, rows, family)
  if (wants_random || ties_rows(structure)) {
    check_weights_count_rows(rows, structure$fixed_effects)
  }
  open <- open_parts(given, rows, family, chooser, repeats, !is.null(gap), heap)

  within <- plain_within()
  curves <- NULL
  if (!is.null(gap)) {
    times <- rows$time[observed]
    within$time <- list(center = min(times), scale = gap)
    curves <- curve_recipe(times, reader$time_name, chooser)
  }
  if (wants_random) {
    within$random <- given_random(given$random, rows, reader, family)
    structure$random <- length(within$random$names)
    structure$terms <- within$random$terms
  } else if ("random" %in% open) {
    recipe <- curves %||% list(from_time = FALSE)
    if (!family$normal_errors) {
      # Each further effect would multiply the nodes of the quadrature.
      recipe$names <- recipe$names[seq_along(recipe$names) == 1]
    }
    recipe[c("intercept", "names")] <- list(TRUE, c("(Intercept)", recipe$names))
    recipe$scaling <- if (recipe$from_time) column_scaling(random_columns(recipe, rows), weights)
    within$random <- recipe
  }
  if (!is.null(rows$dispersion)) {
    within$dispersion <- list(from_time = FALSE, names = reader$blueprints$dispersion$names)
    structure$spread_effects <- ncol(rows$dispersion)
    check_dispersion_rank(rows$dispersion, within$dispersion$names)
  } else if ("dispersion" %in% open) {
    within["dispersion"] <- list(spread_recipe(curves, rows, reader))
  }
  if (!is.null(within$dispersion)) {
    within$dispersion$scaling <- column_scaling(
      dispersion_columns(within$dispersion, rows),
      weights
    )
  }
  if (asked("transform")) {
    within$transform <- given_transform(rows, reader, family, structure, heap)
    structure$transform <- ncol(within$transform$basis)
  } else if ("transform" %in% open) {
    within$transform <- transform_recipe(rows, heap)
  }
  open <- setdiff(open, setdiff(c("dispersion", "transform"), names(Filter(length, within))))
  varies <- length(open) > 0 || chooser == "networks" && !is_plain(structure)
  open <- c(open, if (varies && is.null(given$common)) "common")
  within[c("structure", "open")] <- list(structure, open)
  within
}

#' @param common Any value: the argument.
#' @noRd
check_common <- function(common) {
  parts <- names(plain_structure()$common)
  if (is.null(common) || isFALSE(common)) {
    return(character())
  }
  if (!is.character(common) || !all(common %in% parts)) {
    abort("`common` must be among ", listed(parts, "\""), ", not ", described(common), ".")
  }
  common
}

#' @inheritParams specify_within
#' @param structure A list: what the call's flags ask for.
#' @param wants_random A flag: whether it gives `random` a formula.
#' @noRd
check_within_suits <- function(structure, wants_random, rows, family) {
  asked <- c(random = wants_random, unlist(structure[c("serial", "fixed_effects", "volatility")]))
  if (is.null(rows$group) && any(asked)) {
    abort(listed(names(which(asked))), " needs groups, as in `y ~ x | id`.")
  }
  if (wants_random && structure$fixed_effects) {
    abort("A group's level is either fixed or random. Leave out `random` or `fixed_effects`.")
  }
  if (is.null(rows$group) && !is.null(rows$time)) {
    warn("`time` has no effect without groups. Give them as in `y ~ x | id`.", kind = "unused")
  }
  if (structure$serial && is.null(rows$time)) {
    abort("`serial = TRUE` needs `time`, which places each group's rows.")
  }
  if (is_volatile(structure) && family$normal_errors && !is_gaussian(family)) {
    abort(
      "Under `volatility` a ",
      family$name,
      " response has no mean. Take its log in the formula, or give `transform = TRUE` in place of ",
      "`family`."
    )
  }
  if (!family$normal_errors && any(asked[-1])) {
    abort(
      listed(names(which(asked[-1]))),
      " needs Gaussian errors, which the ",
      family$name,
      " family lacks.",
      if (family$takes_random) " It can have random effects, as in `random = ~1`."
    )
  }
  if (wants_random && !is.null(family$set)) {
    abort("A group's level cancels within each of its sets, so `random` has nothing to act on.")
  }
  if (wants_random && !family$takes_random) {
    abort("The ", family$name, " family has several linear predictors, so it takes no `random`.")
  }
  idle_common <- structure$common[["dispersion"]] && length(family$common) == 0
  if (!has_spread(family) && (!is.null(rows$dispersion) || idle_common)) {
    abort(
      "The ",
      family$name,
      " family has no spread, so it has no `dispersion` to model or share."
    )
  }
}

#' @inheritParams check_within_suits
#' @param repeats A flag: whether some group has several rows.
#' @param gap A number from `typical_gap()`, or `NULL`.
#' @noRd
check_within_identified <- function(structure, wants_random, repeats, gap, rows, family) {
  hidden <- structure$fixed_effects || wants_random && !one_row_shows_effect(family, rows)
  if (!repeats && hidden) {
    abort(
      "Every group has one row, so a group's effect cannot be told from the noise. Leave out `",
      if (wants_random) "random" else "fixed_effects",
      "`, or check the grouping variable."
    )
  }
  if (structure$serial && is.null(gap)) {
    abort("No group has two different values of `time`, so `serial` has nothing to go by.")
  }
}

#' Counts can show an effect on a single row, as more spread than their family allows
#' @inheritParams specify_within
#' @noRd
one_row_shows_effect <- function(family, rows) {
  !has_spread(family) && !(family$labelled && all(family$trials(rows$y) <= 1))
}

#' Weights say how often a row was seen, so under small ones a group shows less than it has
#' @inheritParams specify_within
#' @param fixed_effects A flag. Each group's level then takes up one whole row.
#' @noRd
check_weights_count_rows <- function(rows, fixed_effects) {
  seen <- row_weights(rows) > 0
  mean <- mean(row_weights(rows)[seen])
  if (mean >= 0.9) {
    return(invisible())
  }
  nothing_left <- fixed_effects && mean * sum(seen) <= length(unique(rows$group[seen]))
  (if (nothing_left) abort else warn)(
    "`weights` are frequencies, and these average ",
    signif(mean, 2),
    ", so each group counts for fewer rows than it has, and the variances within groups come ",
    "out wrong. Divide them by their mean, or give `group_weights`.",
    kind = "weights"
  )
}

#' Refuse predictors of the spread that add nothing to its intercept and to each other
#' @param x A numeric matrix.
#' @param names A character vector: its columns'.
#' @noRd
check_dispersion_rank <- function(x, names) {
  factors <- qr(cbind(1, x - rep(colMeans(x), each = nrow(x))))
  if (factors$rank <= ncol(x)) {
    aliased <- names[factors$pivot[-seq_len(factors$rank)] - 1]
    abort(listed(aliased), " in `dispersion` is constant, or repeats other columns. Leave it out.")
  }
}

#' The median of the steps in time within groups, or `NULL` if there are none
#' @param time A numeric vector.
#' @param index An integer vector: each row's group.
#' @noRd
typical_gap <- function(time, index) {
  order <- order(index, time)
  steps <- diff(time[order])[diff(index[order]) == 0]
  if (any(steps > 0)) stats::median(steps[steps > 0])
}

#' The recipe of a transformation that the user asked for
#' @inheritParams specify_within
#' @inheritParams check_within_suits
#' @noRd
given_transform <- function(rows, reader, family, structure, heap) {
  if (!is_gaussian(family)) {
    abort(
      "`transform` makes a response Gaussian, so it cannot go with the ",
      family$name,
      " family."
    )
  }
  if (structure$fixed_effects) {
    abort(
      "Under `fixed_effects` the likelihood leaves out the groups' levels, so it cannot judge a ",
      "`transform`. Use `random = ~1`, or transform the response in the formula."
    )
  }
  transform_recipe(rows, heap) %||%
    abort("`", reader$name, "` has too few distinct values for `transform` to learn from.")
}

#' The recipe of the random design that the user wrote
#' @param formula A one-sided formula.
#' @inheritParams specify_within
#' @noRd
given_random <- function(formula, rows, reader, family) {
  blueprint <- reader$blueprints$random
  intercept <- attr(blueprint$terms %||% stats::terms(formula), "intercept") == 1
  names <- c(if (intercept) "(Intercept)", blueprint$names)
  if (length(names) == 0) {
    abort("`random` has no effects. For none, use `random = FALSE`.")
  }
  if (!family$normal_errors && length(names) > 4) {
    abort(
      "`random` has ",
      length(names),
      " columns, and the ",
      family$name,
      " family takes 4 at most, since its effects are integrated out numerically. Keep the ",
      "ones that differ most between groups."
    )
  }
  if (length(names) > 12) {
    abort("`random` has ", length(names), " columns, and a covariance can be fitted to 12 at most.")
  }
  recipe <- list(intercept = intercept, from_time = FALSE, names = names, scaling = NULL)
  if (!is.null(blueprint)) {
    recipe$scaling <- column_scaling(rows$random, row_weights(rows), intercept)
    # Centring a column mixes it with the intercept, which only its own term allows.
    apart <- blueprint$pieces > 1
    if (any(apart)) {
      uncentred <- column_scaling(rows$random, row_weights(rows), FALSE)
      pick <- function(own, other) ifelse(apart, other, own)
      recipe$scaling <- Map(pick, recipe$scaling, uncentred)
      recipe$terms <- c(if (intercept) 1L, blueprint$pieces)
    }
  }
  recipe
}
