# Folds, and the loss on the rows that they hold out.

#' Deal rows into folds. A unit, or copies of a row, share one, and each label is spread over all.
#' @param data A list from `training_data()`.
#' @param rows An integer vector: the rows to deal.
#' @param folds An integer: how many.
#' @param seed An integer.
#' @return An integer vector like `rows`, whose attribute `distinct` counts the rows or units.
#' @noRd
network_folds <- function(data, rows, folds, seed) {
  unit <- row_copies(data, rows)
  first <- rows[!duplicated(unit)]
  labels <- labels_of(data$y)
  strata <- if (!is.null(labels)) label_codes(data$y[first], labels, "y")
  fold <- deal_folds(draw_uniform(length(first), seed, "folds"), folds, strata)
  structure(fold[unit], distinct = length(first))
}

#' Blocks of places whose losses are independent, so that their spread gives a standard error
#' @param unit A vector, in which those that stay together share a value.
#' @param most An integer: the most blocks.
#' @noRd
scoring_blocks <- function(unit, most) split(seq_along(unit), value_ids(unit) %% most)

#' The total loss of each block
#' @param blocks A list from `scoring_blocks()`, of places in `rows`.
#' @param link A matrix of predictions.
#' @param rows An integer vector: their rows.
#' @param score A function from `link_scorer()`.
#' @noRd
block_losses <- function(blocks, link, rows, score) {
  vapply(blocks, function(at) length(at) * score(link[at, , drop = FALSE], rows[at]), 0)
}

#' Mean scores a row, with the standard errors of ratios of sums over independent units
#' @param totals A matrix with a row for each unit: its total scores, or `NA` where it has none.
#' @param size A numeric vector: the units' rows.
#' @param frequency A numeric vector: the independent units that each stands for.
#' @return A data frame of `held_out` and `se`, with a row for each column of `totals`.
#' @noRd
held_out_means <- function(totals, size, frequency = 1) {
  known <- !is.na(totals)
  count <- colSums(frequency * known)
  rows <- replace(colSums(size * known), count == 0, NA)
  means <- colSums(totals, na.rm = TRUE) / rows
  squares <- colSums((totals - outer(size, means))^2 / frequency, na.rm = TRUE)
  data.frame(held_out = means, se = sqrt(squares * count / (count - 1)) / rows)
}

#' The same, with the paired `difference` from the best and its `difference_se`
#' @inheritParams held_out_means
#' @param best An integer: a column of `totals`.
#' @noRd
held_out_table <- function(totals, size, best, frequency = 1) {
  behind <- held_out_means(totals - totals[, best], size, frequency)
  names(behind) <- c("difference", "difference_se")
  cbind(held_out_means(totals, size, frequency), behind)
}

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
