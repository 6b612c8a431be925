# Folds, and the loss on the rows that they hold out.

#' Deal rows into folds. A unit, or copies of a row, share one, and each label is spread over all.
#' @param data A list from `training_data()`.
#' @param rows An integer vector: the rows to deal.
#' @param folds An integer: how many.
#' @param seed An integer.
#' @return An integer vector like `rows`, whose attribute `distinct` counts the rows or units.
#' @noRd
deal_folds <- function(data, rows, folds, seed) {
  copies <- row_copies(data, rows, list(format_1 = FALSE)) %||% rows
  first <- which(!duplicated(copies))
  labels <- labels_of(data$y)
  strata <- if (is.null(labels)) 0 * first else label_codes(data$y[rows[first]], labels, "y")
  turns <- order(strata, draw_uniform(length(first), seed, "folds"))
  fold <- replace(first, turns, (seq_along(first) - 1L) %% as.integer(folds) + 1L)
  structure(fold[match(copies, copies[first])], distinct = length(first))
}

#' Blocks of rows whose mean losses are independent, so that their spread gives a standard error
#' @param rows An integer vector.
#' @param group A vector like `rows`, whose groups stay whole. Or `NULL`.
#' @param most An integer: the most blocks.
#' @noRd
scoring_blocks <- function(rows, group, most) split(rows, value_ids(group %||% rows) %% most)

#' A network's predictions for some rows, on the link scale
#' @param source A list from `model_source()`.
#' @param x A matrix, or columns: the predictors of all rows.
#' @param rows An integer vector.
#' @noRd
link_of_rows <- function(source, x, rows) {
  blocks <- unname(split(rows, seq_along(rows) %/% max(1000, 2^20 %/% ncol(x))))
  links <- lapply(blocks, function(rows) {
    native(cpp_session_predict(source, read_rows(x, rows), TRUE))
  })
  do.call(rbind, links)
}

#' A function that scores predictions on the link scale by a job's own loss, without any penalty
#' @param job A list from `new_fit_job()`.
#' @param data A list from `training_data()`.
#' @return A function of a matrix of predictions and an integer vector of their rows. It returns
#'   their mean loss, weighted as in training.
#' @noRd
link_scorer <- function(job, data) {
  fit <- job$fit
  outputs <- as.integer(prod(fit$output_shape))
  unchanged <- layer_dense(net_sequential(), outputs, use_bias = FALSE)$layers
  specification <- job$core$specification
  specification[c("scaling", "shrinkage", "optimizer", "metrics")] <- NULL
  specification$layers <- with_output_activation(unchanged, last_activation(fit))
  specification$input_shape <- outputs
  source <- list(specification = specification, state = list(seed = 0, weights = c(diag(outputs))))
  y <- encode_response(fit, data$y, NROW(data$x), data$y_name)
  weights <- training_weights(fit, data, seq_len(NROW(y)), job$core$plan$class_weights)
  weights <- weights / (job$core$plan$weight_unit %||% 1)
  function(link, rows) {
    scored <- list(
      x = link,
      y = read_rows(y, rows),
      weights = if (length(weights) > 1) weights[rows]
    )
    native(cpp_session_evaluate(source, scored))$loss
  }
}

#' The same, but a network that takes its weights as relative is scored like one that does not
#' @inheritParams link_scorer
#' @noRd
absolute_scorer <- function(job, data) {
  job$core$plan$weight_unit <- NULL
  link_scorer(job, data)
}
