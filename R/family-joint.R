#' Several responses, each of its own family
#'
#' The responses are independent within a class, so it is the classes that tie them together. With
#' `cbind(a, b, c) ~ 1` and binomial responses this is latent class analysis.
#'
#' Any of a row's responses may be missing, and the row counts with those that it has. Within
#' `cbind()`, factors and text keep their labels, but a `Surv()` is refused. Means, quantile
#' residuals and the distribution function have a column for each response.
#'
#' @param ... Families, one for each column of the response, or one for them all: see [families].
#'   Named ones are matched to the columns by name.
#' @inherit family_zero_inflated return
#' @examples
#' fit_mixture(cbind(mpg, carb, am) ~ 1, mtcars,
#'   k = 2, family = family_joint("gaussian", "poisson", "binomial"),
#'   restarts = 5, seed = 1, workers = 1
#' )
#' @export
family_joint <- function(...) {
  if (...length() == 0) {
    abort("Give `family_joint()` a family for each response.")
  }
  family_value("joint", parts = lapply(list(...), stored_family))
}

#' @param labels `NULL`: any are the parts'.
#' @param parts A list of lists for `family_of()`.
#' @param names A character vector: the response's columns.
#' @param direction A numeric vector from `leading_direction()`.
#' @param coded A logical vector: for each part, whether it takes a factor's codes for its labels.
#' @noRd
joint_family <- function(
  labels,
  parts,
  names = paste0("y", seq_along(parts)),
  direction = NULL,
  coded = !vapply(parts, function(part) is.factor(part$labels), NA)
) {
  members <- stats::setNames(joint_members(lapply(parts, family_of)), names)
  each <- function(of, ...) unlist(unname(Map(of, members, ...)))
  side_by_side <- function(of, ...) do.call(cbind, unname(Map(of, members, ...)))
  prefixed <- function(name, own) if (is.null(own)) name else sub(":$", "", paste0(name, ":", own))
  families <- lapply(members, `[[`, "family")
  new_family(
    paste0("joint (", paste(unique(each(function(m) m$family$name)), collapse = ", "), ")"),
    link = "none",
    loss = "mse",
    core = joint_core(families),
    width = max(each(function(m) m$flag)),
    discrete = all(each(function(m) m$family$discrete)),
    columns = each(function(m, name) prefixed(name, m$family$columns), names),
    output_names = each(
      function(m, name) prefixed(name, m$family$output_names[m$family$free_outputs]),
      names
    ),
    common = each(function(m) m$common),
    independent = c(
      rep(seq_along(members), each(function(m) length(m$family$free_outputs))),
      rep(seq_along(members), each(function(m) length(m$common)))
    ),
    log_spreads = function(variance) variance$constants[each(function(m) m$spread)],
    smooth = all(each(function(m) m$family$smooth)),
    takes_gaps = TRUE,
    takes_labelled_columns = TRUE,
    takes_offset = FALSE,
    find_settings = function(y, context) joint_settings(parts, y, context),
    encode = function(y, name, row_names = NULL) {
      check_joint_columns(y, name, length(parts))
      encoded <- side_by_side(
        function(m, column, name, coded) {
          if (coded && is.factor(column)) {
            column <- as.integer(column)
          }
          own <- m$family$encode(column, name, row_names)
          cbind(replace(own, is.na(own), 0.5), !is.na(column))
        },
        response_columns(y),
        names,
        coded
      )
      encoded[rowSums(encoded[, each(function(m) m$flag), drop = FALSE]) == 0, ] <- NA
      encoded
    },
    decode = function(y, counts) {
      columns <- lapply(members, function(m) m$family$decode(y[, m$own, drop = FALSE], FALSE))
      if (any(vapply(columns, is.factor, NA))) list2DF(columns) else do.call(cbind, columns)
    },
    start = function(y, weights, offset) each(function(m) member_start(m, y, weights)$start),
    units = function(y, weights, offset) each(function(m) member_start(m, y, weights)$units),
    start_constants = function(y, weights) each(function(m) member_start(m, y, weights)$constants),
    report = function(part) {
      each(
        function(m, name) {
          figures <- class_figures(m$family, m$part(part))
          stats::setNames(figures, sprintf("%s:%s", name, names(figures)))
        },
        names
      )
    },
    observed = function(y) side_by_side(function(m) m$family$observed(m$y(y))),
    mean = function(part) side_by_side(function(m) family_mean(m$family, m$part(part))),
    summarize = function(values) {
      gaps <- is.na(values)
      drop(replace(values, gaps, colMeans(values, na.rm = TRUE)[col(values)[gaps]]) %*% direction)
    },
    cdf = NULL,
    quantile = NULL,
    # A draw has every response, but is refitted with the gaps that the data have.
    draw = function(p, seed) {
      side_by_side(
        function(m, seed) {
          drawn <- m$family$draw(family_parameters(m$family, m$part(p$part)), seed)
          cbind(drawn, if (is.null(p$y)) rep(1, nrow(drawn)) else p$y[, m$flag])
        },
        draw_seeds(length(parts), seed, "responses")
      )
    },
    margins = members
  )
}

#' @param families A list of lists from `new_family()`.
#' @noRd
joint_core <- function(families) {
  part <- function(family) list(family = family$core, columns = family$width)
  list(name = "joint", parts = lapply(unname(families), part))
}

#' Where each family lies in a joint one, as in the core's Joint
#' @inheritParams joint_core
#' @return A list of margins (see `new_family()`), which also have the columns of `y` that are their
#'   `own`, that of their `flag`, their constants' `common`, and which constant is their `spread`.
#' @noRd
joint_members <- function(families) {
  used <- c(y = 0, outputs = 0, constants = 0, columns = 0)
  take <- function(kind, count) {
    used[[kind]] <<- used[[kind]] + count
    used[[kind]] - count + seq_len(count)
  }
  lapply(families, function(family) {
    own <- take("y", family$width)
    flag <- take("y", 1)
    outputs <- take("outputs", length(family$free_outputs))
    spread <- take("constants", has_spread(family))
    constants <- take("constants", length(family$common))
    shape <- take("constants", length(family$shape))
    list(
      family = family,
      columns = take("columns", max(length(family$columns), 1)),
      own = own,
      flag = flag,
      spread = spread,
      common = c(logical(length(spread)), family$common, logical(length(shape))),
      y = function(y) y[, own, drop = FALSE] * ifelse(y[, flag] == 1, 1, NA),
      part = function(part) {
        all <- part_constants(part)
        eta <- matrix(0, nrow(all), family$outputs)
        eta[, family$free_outputs] <- part$eta[, outputs]
        list(
          eta = eta,
          log_spread = if (length(spread) > 0) all[, spread],
          shape = if (length(shape) > 0) pmin(pmax(exp(all[, shape]), 1.5), 200),
          variance = list(constants = all[, constants, drop = FALSE])
        )
      }
    )
  })
}

#' Where a member's outputs `start`, their `units`, and where its `constants` start
#' @param member A list from `joint_members()`.
#' @param y A matrix: the joint response.
#' @param weights A numeric vector.
#' @noRd
member_start <- function(member, y, weights) {
  family <- member$family
  seen <- y[, member$flag] == 1
  y <- y[seen, member$own, drop = FALSE]
  weights <- weights[seen]
  units <- rep_len(family$units(y, weights, 0), family$outputs)
  list(
    start = unname(family$start(y, weights, 0))[family$free_outputs],
    units = units[family$free_outputs],
    constants = c(
      if (has_spread(family)) log(units[1]),
      unname(family$start_constants(y, weights)),
      if (!is.null(family$shape)) log(10)
    )
  )
}

#' @inheritParams joint_family
#' @param y The response, as the user gave it.
#' @param context A list: see `bind_family()`.
#' @noRd
joint_settings <- function(parts, y, context) {
  if (length(parts) == 1) {
    parts <- rep(unname(parts), NCOL(y))
  }
  check_joint_columns(y, context$name, length(parts))
  names <- response_names(as.matrix(y))
  columns <- response_columns(y)
  if (!is.null(names(parts))) {
    if (!setequal(names(parts), names)) {
      abort(
        "Name the families in `family_joint()` as the responses (",
        listed(names),
        "), or not at all."
      )
    }
    parts <- parts[names]
  }
  parts <- lapply(seq_along(parts), function(j) {
    values <- columns[[j]][!is.na(columns[[j]])]
    if (length(unique(values)) < 2) {
      abort("`", names[j], "` is constant or always missing. Leave it out of the response.")
    }
    family <- family_of(parts[[j]])
    if (!is.null(family$margins %||% family$set)) {
      abort(
        "Each part of `family_joint()` is one column, which the ",
        family$name,
        " family is not."
      )
    }
    own <- list(name = names[j], grouped = context$grouped, has_predictors = context$has_predictors)
    bind_family(parts[[j]], values, own)
  })
  coded <- logical(length(parts))
  family <- joint_family(NULL, parts, names, coded = coded)
  direction <- leading_direction(family$observed(family$encode(y, context$name)))
  list(parts = parts, names = names, direction = direction, coded = coded)
}

#' @inheritParams joint_settings
#' @param name A string: what to call the response.
#' @param count An integer: the number of families.
#' @noRd
check_joint_columns <- function(y, name, count) {
  if (NCOL(y) != count) {
    abort(
      "`",
      name,
      "` has ",
      counted(NCOL(y), "column"),
      ", but `family_joint()` has ",
      counted(count, "family", "families"),
      ". Give it one for each column."
    )
  }
}
