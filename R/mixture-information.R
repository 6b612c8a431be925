#' The negative Hessian of a linear mixture's log-likelihood
#'
#' It is taken by central differences of the exact score, which by Fisher's identity is the
#' responsibility-weighted score of the complete data.
#' @param object A mixture whose parts are all linear.
#' @param blocks A list from `linear_blocks()`.
#' @param rows A list of rows.
#' @noRd
observed_information <- function(object, blocks, rows) {
  designs <- lapply(blocks, function(block) {
    if (is.null(block$source)) {
      return(matrix(1, nrow(rows$y)))
    }
    x <- read_rows(rows[[block$source]])
    x <- (x - rep(block$scaling$center, each = nrow(x))) / rep(block$scaling$scale, each = nrow(x))
    block$unit * cbind(1, x)[, block$free, drop = FALSE]
  })
  start <- list(parts = class_parts(object, rows), prior = log_shares(object, rows))
  score_at <- function(point) {
    slopes <- row_scores(object, blocks, rows, point)
    unlist(Map(function(design, slope) colSums(design * slope), designs, slopes))
  }
  # A step must be small beside the tightest class.
  step <- 1e-4 *
    min(
      1,
      exp(as.double(unlist(lapply(start$parts, `[[`, "log_spread")))) / object$link_scaling$scale
    )
  columns <- Map(
    function(block, design) {
      apply(design, 2, function(column) {
        moved <- function(by) score_at(move_block(object, start, block, by * column))
        (moved(-step) - moved(step)) / (2 * step)
      })
    },
    blocks,
    designs
  )
  information <- matrix(unlist(columns), sum(vapply(designs, ncol, 0L)))
  (information + t(information)) / 2
}

#' @inheritParams observed_information
#' @param point A list: the classes' `parts` and the log shares, `prior`.
#' @param block A list: one of `blocks`.
#' @param change A numeric vector, one a row.
#' @noRd
move_block <- function(object, point, block, change) {
  if (block$part == "gate") {
    point$prior[, block$class] <- point$prior[, block$class] + change
    point$prior <- log_softmax(point$prior)
    return(point)
  }
  for (j in if (is.na(block$class)) seq_len(object$k) else block$class) {
    part <- point$parts[[j]]
    if (block$part == "shape") {
      part$shape <- part$shape * exp(100 * change[1])
    } else if (block$line > ncol(part$eta)) {
      part$log_spread <- part$log_spread + change
    } else {
      part$eta[, block$line] <- part$eta[, block$line] + change
    }
    point$parts[[j]] <- part
  }
  point
}

# Each row's derivative of the log-likelihood by each block's output.
row_scores <- function(object, blocks, rows, point) {
  classified <- classify_groups(object, rows, point$prior, point$parts)
  posterior <- classified$posterior[classified$index, , drop = FALSE]
  weighted <- posterior * as.vector(rows$weights %||% 1)
  terms <- lapply(point$parts, class_terms, mixture = object, rows = rows)
  lapply(blocks, function(block) {
    j <- block$class
    if (block$part == "gate") {
      once <- (!duplicated(classified$index)) * classified$weights[classified$index]
      return(once * (posterior[, j] - exp(point$prior[, j])))
    }
    if (block$part == "shape") {
      # The degrees of freedom are measured in hundreds of log units, since the density's
      # derivative by them is itself a difference and needs long steps.
      at <- function(by) {
        class_terms(object, rows, move_block(object, point, block, by)$parts[[j]])[, 1]
      }
      return(weighted[, j] * (at(1e-4) - at(-1e-4)) / 2e-4)
    }
    classes <- if (is.na(j)) seq_len(object$k) else j
    Reduce(`+`, lapply(classes, function(j) weighted[, j] * terms[[j]][, 1 + block$line]))
  })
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
