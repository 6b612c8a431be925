#' @rdname summary.nnmix_mixture
#' @export
tidy.nnmix_mixture <- function(
  x,
  conf.int = FALSE,
  conf.level = 0.95,
  ...,
  exponentiate = FALSE,
  robust = FALSE
) {
  x <- open_mixture(x, "x")
  table <- coefficient_table(x)[c("part", "class", "term", "estimate")]
  has_errors <- has_information(x) && !is.null(x[["rows"]]) && nrow(table) > 0
  errors <- if (check_flag(robust) || has_errors) {
    sqrt(diag(stats::vcov(x, robust = robust)))
  }
  table$std.error <- unname(errors) %||% rep(NA_real_, nrow(table))
  family <- family_of(x)
  variances <- variance_table(x)[-1]
  classes <- cbind(class_table(x), variances)
  terms <- setdiff(names(classes), c("class", "rows", "expert"))
  parts <- ifelse(terms %in% c(names(family$spread), family$shape), "spread", "constant")
  parts[terms %in% names(variances)] <- "variance"
  parts[terms == "share"] <- "share"
  table <- rbind(
    table,
    data.frame(
      part = rep(parts, each = x$k),
      class = classes$class,
      term = rep(terms, each = x$k),
      estimate = unlist(classes[terms], use.names = FALSE),
      std.error = NA_real_
    )
  )
  table$statistic <- table$estimate / table$std.error
  table$p.value <- 2 * stats::pnorm(-abs(table$statistic))
  if (check_flag(conf.int)) {
    limits <- table$estimate + outer(table$std.error, stats::qnorm(interval_tails(conf.level)))
    table[c("conf.low", "conf.high")] <- list(limits[, 1], limits[, 2])
  }
  if (check_flag(exponentiate)) {
    linear <- table$part %in% c("expert", "shared", "gate")
    columns <- intersect(c("estimate", "conf.low", "conf.high"), names(table))
    table[linear, columns] <- exp(table[linear, columns])
  }
  table
}

#' @rdname bootstrap_mixture
#' @inheritParams summary.nnmix_mixture
#' @param x A result of `bootstrap_mixture()`.
#' @param conf.int A flag: whether to add percentile intervals.
#' @export
tidy.nnmix_bootstrap <- function(x, conf.int = FALSE, conf.level = 0.95, ...) {
  x <- open_bootstrap(x)
  table_of <- function(fit) {
    if (inherits(fit, "nnmix_network")) {
      estimates <- refit_estimates(fit)
      return(data.frame(term = names(estimates), estimate = unname(estimates)))
    }
    fit["rows"] <- list(NULL)
    tidy.nnmix_mixture(fit)[c("part", "class", "term", "estimate")]
  }
  table <- table_of(x$mixture %||% x$network)
  draws <- lapply(x$fits, function(fit) table_of(fit)$estimate)
  table$std.error <- apply(do.call(cbind, draws), 1, stats::sd, na.rm = TRUE)
  if (check_flag(conf.int)) {
    table[c("conf.low", "conf.high")] <- as.data.frame(percentile_limits(draws, conf.level))
  }
  table
}

#' @rdname summary.nnmix_mixture
#' @export
glance.nnmix_mixture <- function(x, ...) {
  x <- open_mixture(x, "x")
  log_lik <- stats::logLik(x)
  exact <- has_information(x)
  data.frame(
    k = x$k,
    logLik = x$log_lik,
    df = x$df,
    AIC = if (exact) stats::AIC(log_lik) else NA_real_,
    BIC = if (exact) stats::BIC(log_lik) else NA_real_,
    held_out = x$held_out[["mixture"]] %||% NA_real_,
    converged = x$converged,
    iterations = x$iterations,
    nobs = x$nobs
  )
}

#' @rdname summary.nnmix_mixture
#' @export
augment.nnmix_mixture <- function(
  x,
  newdata = data,
  ...,
  data = NULL,
  type.predict = "response",
  type.residuals = "response"
) {
  x <- open_mixture(x, "x")
  if ("type" %in% ...names()) {
    abort("`augment()` has no `type`. Use `predict()` for other predictions.")
  }
  check_choice(type.predict, "response")
  if (is.null(x$formula)) {
    abort("`augment()` needs a mixture that was fitted with a formula.")
  }
  data <- check_data_frame(newdata %||% padded_frame(x), "newdata")
  labelled <- !is.null(family_of(x)$columns) && family_of(x)$labelled
  observed <- all(setdiff(all.vars(x$formula), names(x$reader$constants)) %in% names(data))
  data$.fitted <- if (x$structure$fixed_effects && observed && !"given" %in% ...names()) {
    fitted_in_groups(x, newdata, ...)
  } else {
    stats::predict(x, newdata, if (labelled) "class" else "response", ...)
  }
  if (observed) {
    rows_only <- list(...)
    rows_only$given <- NULL
    if (!labelled) {
      data$.resid <- do.call(stats::residuals, c(list(x, type.residuals, newdata), rows_only))
    }
    if (!labelled && type.residuals == "response" && "given" %in% ...names()) {
      # `residuals()` knows nothing of the past, which `.fitted` allows for.
      without_past <- if (x$structure$fixed_effects) fitted_in_groups else stats::predict
      data$.resid <- data$.resid +
        do.call(without_past, c(list(x, newdata), rows_only)) -
        data$.fitted
    }
    if (!labelled && x$reader$grouped) {
      data$.fitted_group <- do.call(fitted_in_groups, c(list(x, newdata), rows_only))
    }
    posterior <- stats::predict(x, newdata, "posterior", ...)
    data$.class <- max.col(posterior, "first")
    data[paste0(".posterior_", seq_len(x$k))] <- as.data.frame(posterior)
  }
  data
}
