#' A linear mixture's scores, as a function of its parameters
#'
#' By Fisher's identity, the score is the responsibility-weighted score of the complete data.
#' @param object A mixture whose parts are all linear.
#' @param blocks A list from `linear_blocks()`.
#' @param rows A list of rows.
#' @return A list: the fitted `point`, each block's `designs`, and `at(point)`, which gives each
#'   row's weighted share of the score: a matrix with a column for each parameter.
#' @noRd
score_function <- function(object, blocks, rows) {
  designs <- lapply(blocks, block_design, rows)
  point <- list(parts = class_parts(object, rows), prior = log_shares(object, rows))
  if (!is_plain(object$structure)) {
    rows$panel <- panel_design(object$model, rows)
  }
  at <- function(point) do.call(cbind, Map(`*`, designs, row_scores(object, blocks, rows, point)))
  list(point = point, designs = designs, at = at)
}

#' The negative Hessian of a linear mixture's log-likelihood, by central differences of its score
#' @inheritParams score_function
#' @param scores A list from `score_function()`.
#' @param robust A flag: whether it must hold even if the model is wrong.
#' @noRd
observed_information <- function(object, blocks, scores, robust = FALSE) {
  smooth <- family_of(object)$smooth
  if (!smooth && !robust) {
    return(score_information(object, scores$at(scores$point)))
  }
  # A step must be small beside the tightest class.
  scale <- object$link_scaling$scale
  log_spreads <- lapply(scores$point$parts, function(part) {
    typical_log_spread(c(list(log_spread = part$log_spread - log(scale)), part$variance))
  })
  # With kinks, it must instead cross those of many rows.
  step <- (if (smooth) 1e-4 else object$nobs^(-1 / 3)) * min(1, exp(unlist(log_spreads)))
  columns <- Map(
    function(block, design) {
      lapply(seq_len(ncol(design)), function(i) {
        moved <- function(by) {
          colSums(scores$at(move_block(object, scores$point, block, i, by * design[, i])))
        }
        (moved(-step) - moved(step)) / (2 * step)
      })
    },
    blocks,
    scores$designs
  )
  information <- matrix(unlist(columns), sum(vapply(scores$designs, ncol, 0L)))
  (information + t(information)) / 2
}

#' Whether each row's share of the score has a meaning of its own, even within a group
#' @inheritParams score_function
#' @noRd
has_row_scores <- function(object) object$k == 1 && has_row_terms(object)

#' The information as the variance of the score, for a density whose kinks leave it no Hessian
#' @inheritParams score_function
#' @param scores A matrix from a `score_function()`.
#' @noRd
score_information <- function(object, scores) {
  rows <- object$rows
  if (has_row_scores(object)) {
    rows$group <- NULL
  }
  counts <- frequencies(rows)$groups
  scores <- sum_by_group(scores, unit_index(rows))
  crossprod(scores[counts > 0, , drop = FALSE] / sqrt(counts[counts > 0]))
}

#' @inheritParams score_function
#' @param point A list: the classes' `parts` and the log shares, `prior`.
#' @param block A list: one of `blocks`.
#' @param i An integer: which of its parameters.
#' @param change A numeric vector, one a row.
#' @noRd
move_block <- function(object, point, block, i, change) {
  if (block$part == "gate") {
    point$prior[, block$class] <- point$prior[, block$class] + change
    point$prior <- log_softmax(point$prior)
    return(point)
  }
  for (j in block_classes(block, object)) {
    part <- point$parts[[j]]
    if (!is.null(block$positions)) {
      part <- move_variance(part, object, block$positions[i], change[1])
    } else if (block$line > ncol(part$eta)) {
      part$log_spread <- part$log_spread + change
    } else {
      part$eta[, block$line] <- part$eta[, block$line] + change
    }
    point$parts[[j]] <- part
  }
  point
}

block_classes <- function(block, object) if (is.na(block$class)) seq_len(object$k) else block$class

#' @param part A list: one entry of `class_parts()`.
#' @param object A mixture.
#' @param position An integer: a place in `variance_parts()`.
#' @param by A number.
#' @noRd
move_variance <- function(part, object, position, by) {
  names <- variance_parts(object$structure, family_of(object))
  name <- names[[position]]
  if (name == "log_spread") {
    part$log_spread <- part$log_spread + by
  } else if (name == "shape") {
    part$shape <- part$shape * exp(by)
  } else {
    at <- position - match(name, names) + 1
    part$variance[[name]][at] <- part$variance[[name]][at] + by
  }
  part
}

#' Each row's derivative of the log-likelihood by each block's output, or by its variances
#' @inheritParams score_function
#' @inheritParams move_block
#' @noRd
row_scores <- function(object, blocks, rows, point) {
  classified <- classify_groups(object, rows, point$prior, point$parts)
  posterior <- classified$posterior[classified$index, , drop = FALSE]
  group_weights <- classified$weights[classified$index]
  weighted <- posterior * group_weights * term_counts(object, rows)
  terms <- lapply(point$parts, class_terms, mixture = object, rows = rows)
  means <- ncol(point$parts[[1]]$eta)
  lapply(blocks, function(block) {
    if (block$part == "gate") {
      once <- (!duplicated(classified$index)) * group_weights
      return(once * (posterior[, block$class] - exp(point$prior[, block$class])))
    }
    columns <- 1 + (block$line %||% (means + block$positions))
    Reduce(
      `+`,
      lapply(block_classes(block, object), function(j) weighted[, j] * terms[[j]][, columns])
    )
  })
}

#' The variance of the score, estimated from its groups' shares of it
#'
#' Rows without groups count as often as their `weights` say. `group_weights` are taken as survey
#' weights, so their squares enter.
#' @param scores A matrix from a `score_function()`.
#' @param rows A list of rows.
#' @noRd
clustered_score_variance <- function(scores, rows) {
  used <- frequencies(rows)$groups > 0
  counts <- (if (is.null(rows$group)) row_weights(rows) else rep(1, length(used)))[used]
  if (sum(counts) < 2) {
    abort("`robust = TRUE` needs at least two groups.")
  }
  scores <- sum_by_group(scores, unit_index(rows))[used, , drop = FALSE]
  crossprod(scores / sqrt(counts)) * sum(counts) / (sum(counts) - 1)
}

#' Invert an information matrix as far as the data allow
#' @param information A symmetric matrix.
#' @return A list: the covariance `matrix`, and a matrix of the `flat` directions.
#' @noRd
invert_information <- function(information) {
  if (!all(is.finite(information))) {
    return(list(matrix = NA))
  }
  size <- sqrt(pmax(diag(information), 1e-6))
  parts <- eigen(information / outer(size, size), symmetric = TRUE)
  flat <- parts$values < 1e-9
  vectors <- parts$vectors / size
  list(
    matrix = vectors[, !flat, drop = FALSE] %*%
      (t(vectors[, !flat, drop = FALSE]) / parts$values[!flat]),
    flat = vectors[, flat, drop = FALSE]
  )
}
