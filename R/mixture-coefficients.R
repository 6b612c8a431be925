#' A mixture's linear coefficients and their uncertainty
#'
#' `coef()` gives the coefficients of every linear part, on the user's scale: the experts that are
#' [net_linear()] (named `class1:x`, or just `x` if `k = 1`), the `shared` effects, and a linear
#' gate, whose first class is the reference. An aliased column has `NA`. For a network's weights,
#' use [get_weights()] on [get_expert()].
#'
#' `vcov()` inverts the observed information of all the parameters together, so it allows for the
#' classes being unknown. It, and the Wald intervals of `confint()`, need every part to be linear;
#' for networks, use [bootstrap_mixture()].
#'
#' @param object A mixture, from [fit_mixture()].
#' @param parm A character or integer vector: which coefficients. All, if missing.
#' @param level A number between 0 and 1.
#' @inheritParams net_sequential
#' @return A named vector, a covariance matrix, and a matrix of lower and upper limits. `sigma()`
#'   gives each class's spread: a standard deviation, Student's scale, the gamma's coefficient of
#'   variation, or `1 / sqrt(theta)`.
#' @examples
#' m <- fit_mixture(weight ~ Time | Chick, ChickWeight,
#'   k = 2, expert = net_linear(), seed = 1, workers = 1
#' )
#' coef(m)
#' confint(m)
#' sigma(m)
#' @importFrom stats coef
#' @export
coef.nnmix_mixture <- function(object, ...) {
  object <- open_mixture(object)
  table <- coefficient_table(object)
  if (nrow(table) == 0) {
    abort(
      "The mixture has no linear part. ",
      "For a network's weights, use `get_weights(get_expert(m, j))`."
    )
  }
  stats::setNames(table$estimate, table$name)
}

#' @rdname coef.nnmix_mixture
#' @importFrom stats vcov
#' @export
vcov.nnmix_mixture <- function(object, ...) {
  object <- open_mixture(object)
  if (!is_exact(object$model)) {
    abort(
      "`vcov()` needs linear experts and a linear gate. For networks, use `bootstrap_mixture()`."
    )
  }
  blocks <- linear_blocks(object)
  covariance <- invert_information(observed_information(object, blocks, training_rows(object)))
  table <- coefficient_table(object)
  result <- matrix(NA_real_, nrow(table), nrow(table), dimnames = list(table$name, table$name))
  if (!anyNA(covariance$matrix)) {
    # From the coefficients of the standardised columns to those of the user's.
    maps <- lapply(Filter(function(block) !is.null(block$terms), blocks), `[[`, "map")
    map <- matrix(0, nrow(table), ncol(covariance$matrix))
    for (i in seq_along(maps)) {
      at <- function(side) sum(vapply(maps[seq_len(i - 1)], side, 0)) + seq_len(side(maps[[i]]))
      map[at(nrow), at(ncol)] <- maps[[i]]
    }
    moved <- abs(map %*% covariance$flat) / sqrt(rowSums(map^2)) >
      1e-4 * rep(sqrt(colSums(covariance$flat^2)), each = nrow(map))
    unsure <- is.na(table$estimate) | rowSums(moved, na.rm = TRUE) > 0
    result[!unsure, !unsure] <- (map %*% covariance$matrix %*% t(map))[!unsure, !unsure]
  }
  undetermined <- table$name[is.na(diag(result)) & !is.na(table$estimate)]
  if (length(undetermined) > 0) {
    warn("The data do not determine ", listed(undetermined), ", so these have no standard error.")
  }
  result
}

#' @rdname coef.nnmix_mixture
#' @importFrom stats confint
#' @export
confint.nnmix_mixture <- function(object, parm, level = 0.95, ...) {
  tails <- interval_tails(level)
  limits <- stats::coef(object) + outer(sqrt(diag(stats::vcov(object))), stats::qnorm(tails))
  if (missing(parm)) limits else pick_coefficients(limits, parm)
}

#' @rdname coef.nnmix_mixture
#' @importFrom stats sigma
#' @export
sigma.nnmix_mixture <- function(object, ...) {
  object <- open_mixture(object)
  if (is.null(object$log_spread) || object$spread_output) {
    abort("The mixture has no constant spread. For its range at some rows, predict quantiles.")
  }
  stats::setNames(exp(object$log_spread), if (object$k > 1) class_names(object))
}

#' @param level A number.
#' @param limits A matrix with a row for each coefficient.
#' @param parm A character or integer vector.
#' @noRd
interval_tails <- function(level) {
  tails <- (1 + c(-1, 1) * check_number(level, 0, 1, c("lowest", "highest"))) / 2
  stats::setNames(tails, paste(signif(100 * tails, 4), "%"))
}

pick_coefficients <- function(limits, parm) {
  known <- if (is.character(parm)) rownames(limits) else seq_len(nrow(limits))
  if (!all(parm %in% known)) {
    abort("`parm` must be among the coefficients: ", listed(rownames(limits)), ".")
  }
  limits[parm, , drop = FALSE]
}

#' Every linear part's coefficients
#' @param object A mixture.
#' @return A data frame: `part`, `class`, `term`, `name` and `estimate`.
#' @noRd
coefficient_table <- function(object) {
  tables <- lapply(linear_blocks(object), function(block) {
    if (length(block$terms) == 0) {
      return(NULL)
    }
    term <- paste0(block$prefix, block$terms)
    owner <- c(
      if (block$part != "expert") block$part,
      if (object$k > 1 && !is.na(block$class)) paste0("class", block$class)
    )
    data.frame(
      part = block$part,
      class = block$class,
      term = term,
      name = if (length(owner) == 0 || object$k == 1) {
        term
      } else {
        paste0(paste(owner, collapse = ":"), ":", term)
      },
      estimate = block$estimate
    )
  })
  empty <- data.frame(
    part = character(),
    class = integer(),
    term = character(),
    name = character(),
    estimate = numeric()
  )
  do.call(rbind, c(list(empty), tables))
}

#' A mixture's linear parameters, a block for each output that they move
#'
#' In each block, `source` names the predictors, `scaling` and `free` make its standardised design,
#' and `map` takes changes in the coefficients of that design to changes in `estimate`. `line` is
#' the derivative in `class_terms()` that it acts through. Blocks with `terms` come first.
#' @param object A mixture.
#' @noRd
linear_blocks <- function(object) {
  family <- family_of(object)
  means <- max(length(family$columns), 1)
  lines <- c(family$free_outputs, if (object$spread_output) means + 1)
  experts <- lapply(seq_len(object$k), function(j) {
    fit <- object$experts[[j]]
    lapply(if (object$model$experts[[j]]$linear) lines, function(line) {
      level <- if (line > means) {
        list(center = object$log_spread[j], scale = 1)
      } else {
        object$link_scaling
      }
      block <- fit_block(
        fit,
        line,
        column_names(object, "x"),
        object$model$inputs$x$intercept,
        level
      )
      prefix <- if (line > means) {
        "spread:"
      } else if (!is.null(family$columns)) {
        paste0(family$columns[line], ":")
      }
      c(block, list(part = "expert", class = j, source = "x", line = line, prefix = prefix))
    })
  })
  shared <- if (!is.null(object$shared)) {
    free <- !is.na(object$shared)
    scale <- object$model$inputs$shared$scaling$scale
    list(list(
      part = "shared",
      class = NA_integer_,
      source = "shared",
      line = 1,
      terms = names(object$shared),
      estimate = unname(object$shared),
      scaling = list(center = 0 * scale, scale = scale),
      free = c(FALSE, free),
      unit = object$link_scaling$scale,
      map = diag(object$link_scaling$scale / scale, length(scale))[, free, drop = FALSE]
    ))
  }
  gate <- lapply(if (has_linear_gate(object$model)) seq_len(object$k)[-1], function(j) {
    block <- fit_block(
      object$gate,
      j,
      column_names(object, "gate"),
      TRUE,
      list(center = 0, scale = 1)
    )
    c(block, list(part = "gate", class = j, source = "gate"))
  })
  constant <- function(part, j, line = NULL) {
    list(part = part, class = j, line = line, free = TRUE, unit = 1)
  }
  c(
    do.call(c, experts),
    shared,
    gate,
    lapply(if (is.null(object$gate)) seq_len(object$k)[-1], constant, part = "gate"),
    lapply(
      if (has_spread(family) && !object$spread_output) seq_len(object$k),
      constant,
      part = "expert",
      line = 2
    ),
    lapply(seq_along(object$shape), constant, part = "shape")
  )
}

#' One output of a linear fit
#' @param fit A fit.
#' @param line An integer: the output.
#' @param names A character vector: its columns.
#' @param intercept A flag.
#' @param level A list: the `center` and `scale` of that output.
#' @noRd
fit_block <- function(fit, line, names, intercept, level) {
  columns <- nrow(fit$weights[[1]])
  scaling <- fit$scaling %||% list(center = rep(0, columns), scale = rep(1, columns))
  map <- level$scale *
    rbind(c(1, -scaling$center / scaling$scale), cbind(0, diag(1 / scaling$scale, columns)))
  estimate <- drop(map %*% c(fit$weights[[2]][line], fit$weights[[1]][, line]))
  estimate[1] <- estimate[1] + level$center
  estimate[c(FALSE, fit$aliased)] <- NA
  shown <- c(intercept, seq_len(columns) <= length(names))
  free <- c(intercept, !fit$aliased)
  list(
    terms = c(if (intercept) "(Intercept)", names),
    estimate = estimate[shown],
    scaling = scaling,
    free = free,
    unit = level$scale,
    map = map[shown, free, drop = FALSE]
  )
}

#' @param mixture A mixture.
#' @param part A string: `"x"` or `"gate"`.
#' @noRd
column_names <- function(mixture, part) {
  fit <- if (part == "x") mixture$experts[[1]] else mixture$gate
  if (is.null(fit)) {
    return(character())
  }
  mixture$reader$blueprints[[part]]$names %||%
    mixture$reader$columns[[part]] %||%
    paste0("x", seq_len(prod(fit$input_shape)))
}
