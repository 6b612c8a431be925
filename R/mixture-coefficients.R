#' A mixture's linear coefficients and their uncertainty
#'
#' `coef()` gives the coefficients of every linear part, on the user's scale: the experts that are
#' [net_linear()] (named `class1:x`, or just `x` if `k = 1`), the `shared` effects, a linear
#' gate, whose first class is the reference, and those of a `dispersion` formula on the log of the
#' spread (named `spread:x`). An aliased column has `NA`. For a network's weights,
#' use [get_weights()] on [get_expert()].
#'
#' `vcov()` inverts the observed information of all the parameters together, so it allows for the
#' classes being unknown. It, and the Wald intervals of `confint()`, need every part to be linear;
#' for networks, use [bootstrap_mixture()].
#'
#' @param object A mixture, from [fit_mixture()].
#' @param parm A character or integer vector: which coefficients. All, if missing.
#' @param level A number between 0 and 1.
#' @param robust A flag: whether to give errors that are clustered by group (or by row, if there are
#'   no groups). They hold even if a group's rows depend on each other in ways that the model
#'   lacks, but need some dozens of groups. With them, `group_weights` count as survey weights.
#' @inheritParams net_sequential
#' @return A named vector, a covariance matrix, and a matrix of lower and upper limits. `sigma()`
#'   gives each class's spread: a standard deviation, Student's scale, the gamma's coefficient of
#'   variation, the standard deviation of the logs, or one over the root of theta or of the beta's
#'   precision. It is that of the independent noise alone, and where that changes between rows, its
#'   root mean square over the class's rows. For the Weibull it is one over the shape, and for
#'   several responses it is classes by responses.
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
vcov.nnmix_mixture <- function(object, ..., robust = FALSE) {
  object <- open_mixture(object)
  covariance <- parameter_covariance(object, robust)
  table <- coefficient_table(object)
  result <- matrix(NA_real_, nrow(table), nrow(table), dimnames = list(table$name, table$name))
  if (!anyNA(covariance$matrix)) {
    blocks <- covariance$blocks
    sizes <- unlist(lapply(blocks, function(block) if (!is.null(block$map)) rowSums(block$map^2)))
    moved <- abs(coefficient_map(blocks, covariance$flat)) >
      1e-4 * sqrt(outer(as.double(sizes), colSums(covariance$flat^2)))
    sure <- !is.na(table$estimate) & rowSums(moved) == 0
    mapped <- coefficient_map(blocks, t(coefficient_map(blocks, covariance$matrix)))
    result[sure, sure] <- mapped[sure, sure]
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
confint.nnmix_mixture <- function(object, parm, level = 0.95, ..., robust = FALSE) {
  tails <- interval_tails(level)
  errors <- sqrt(diag(stats::vcov(object, robust = robust)))
  limits <- stats::coef(object) + outer(errors, stats::qnorm(tails))
  if (missing(parm)) limits else pick_coefficients(limits, parm)
}

#' @rdname coef.nnmix_mixture
#' @importFrom stats sigma
#' @export
sigma.nnmix_mixture <- function(object, ...) {
  object <- open_mixture(object)
  margins <- Filter(function(margin) has_spread(margin$family), family_of(object)$margins)
  if (length(margins) > 0 && !object$spread_output) {
    spreads <- lapply(seq_len(object$k), function(j) {
      vapply(margins, function(margin) exp(margin$part(typical_part(object, j))$log_spread), 0)
    })
    return(
      if (object$k == 1) {
        spreads[[1]]
      } else {
        `rownames<-`(do.call(rbind, spreads), class_names(object$k))
      }
    )
  }
  if (is.null(object$log_spread) || object$model$spread_output) {
    abort("The mixture has no constant spread. For its range at some rows, predict quantiles.")
  }
  stats::setNames(class_spreads(object), if (object$k > 1) class_names(object$k))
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
  check_entries(parm, max(nrow(limits), count_limits$entries))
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
  blocks <- Filter(function(block) length(block$terms) > 0, linear_blocks(object))
  each <- function(of) {
    unname(unlist(lapply(blocks, function(block) rep_len(of(block), length(block$terms)))))
  }
  owner <- each(function(block) {
    names <- c(
      if (block$part != "expert") block$part,
      if (!is.na(block$class)) paste0("class", block$class)
    )
    if (object$k == 1) "" else paste(sprintf("%s:", names), collapse = "")
  })
  term <- as.character(each(function(block) paste0(block$prefix, block$terms)))
  data.frame(
    part = as.character(each(function(block) block$part)),
    class = as.integer(each(function(block) block$class)),
    term = term,
    name = paste0(owner, term),
    estimate = as.double(each(function(block) block$estimate))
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
