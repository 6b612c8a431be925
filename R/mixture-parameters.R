# A linear mixture's parameters are those of `linear_blocks()`, laid end to end.

#' What a block's parameters multiply at each row
#' @param block A list: one of `linear_blocks()`.
#' @param rows A list of rows.
#' @noRd
block_design <- function(block, rows) {
  if (is.null(block$source)) {
    return(matrix(1, NROW(rows$x), block_size(block)))
  }
  x <- read_rows(rows[[block$source]])
  x <- (x - rep(block$scaling$center, each = nrow(x))) / rep(block$scaling$scale, each = nrow(x))
  block$unit * cbind(1, x)[, block$free, drop = FALSE]
}

#' @inheritParams block_design
#' @noRd
block_size <- function(block) {
  if (is.null(block$source)) max(length(block$positions), 1L) else sum(block$free)
}

#' Whether a model is a mixture with an information matrix, and so with standard errors and an AIC
#' @param object An open mixture, or any other value.
#' @noRd
has_information <- function(object) inherits(object, "nnmix_mixture") && is_exact(object$model)

#' The covariance of all of a linear mixture's parameters
#' @param object A mixture.
#' @param robust A flag: whether to cluster it by group.
#' @return The list of `invert_information()`, with the `blocks` and their `score_function()`.
#' @noRd
parameter_covariance <- function(object, robust = FALSE) {
  if (!has_information(object)) {
    abort(
      "`vcov()` needs linear experts and a linear gate. For networks, use `bootstrap_mixture()`."
    )
  }
  blocks <- linear_blocks(object)
  scores <- score_function(object, blocks, training_rows(object))
  covariance <- invert_information(observed_information(object, blocks, scores, check_flag(robust)))
  if (robust && !anyNA(covariance$matrix)) {
    variance <- clustered_score_variance(scores$at(scores$point), object$rows)
    covariance$matrix <- covariance$matrix %*% variance %*% covariance$matrix
  }
  c(covariance, list(blocks = blocks, scores = scores))
}

#' The matrix that takes changes in the parameters to changes in the user's coefficients
#' @param blocks A list from `linear_blocks()`.
#' @noRd
coefficient_map <- function(blocks) {
  maps <- lapply(Filter(function(block) !is.null(block$terms), blocks), `[[`, "map")
  map <- matrix(0, sum(vapply(maps, nrow, 0)), sum(vapply(blocks, block_size, 0)))
  for (i in seq_along(maps)) {
    at <- function(side) sum(vapply(maps[seq_len(i - 1)], side, 0)) + seq_len(side(maps[[i]]))
    map[at(nrow), at(ncol)] <- maps[[i]]
  }
  map
}

#' A mixture with one block's parameters changed
#' @param object A mixture.
#' @inheritParams block_design
#' @param change A numeric vector, one for each of the block's parameters.
#' @noRd
with_block_moved <- function(object, block, change) {
  if (!is.null(block$positions)) {
    return(with_variances_moved(object, block, change))
  }
  j <- block$class
  if (is.null(block$source)) {
    object$shares[j] <- object$shares[j] * exp(change)
    object$shares <- object$shares / sum(object$shares)
    return(object)
  }
  change <- replace(numeric(length(block$free)), block$free, change)
  moved <- function(fit) {
    fit$weights[[2]][block$line] <- fit$weights[[2]][block$line] + change[1]
    fit$weights[[1]][, block$line] <- fit$weights[[1]][, block$line] + change[-1]
    fit
  }
  if (block$source == "shared") {
    object$link_scaling$center <- object$link_scaling$center + block$unit * change[1]
    object$shared <- object$shared + block$unit * change[-1] / block$scaling$scale
  } else if (block$source == "gate") {
    block$line <- j
    object$gate <- moved(object$gate)
  } else {
    classes <- block_classes(block, object)
    object$experts[classes] <- lapply(object$experts[classes], moved)
  }
  object
}

#' @inheritParams with_block_moved
#' @noRd
with_variances_moved <- function(object, block, change) {
  for (j in block_classes(block, object)) {
    part <- class_variance(object, j)
    for (i in seq_along(change)) {
      part <- move_variance(part, object, block$positions[i], change[i])
    }
    if (!is.null(object$log_spread)) {
      object$log_spread[j] <- part$log_spread
    }
    if (!is.null(object$shape)) {
      object$shape[j] <- part$shape
    }
    object$variances[[j]] <- part$variance
  }
  object
}

#' What `move_variance()` reads of a class
#' @param object A mixture.
#' @param j An integer: the class.
#' @noRd
class_variance <- function(object, j) {
  list(log_spread = object$log_spread[j], shape = object$shape[j], variance = object$variances[[j]])
}

#' Every parameter of a linear mixture: its coefficients, then the rest on an unbounded scale
#' @param object A mixture.
#' @return A list: the named `values`, and the square `map` to changes in them from changes in the
#'   blocks' parameters.
#' @noRd
all_parameters <- function(object) {
  blocks <- linear_blocks(object)
  table <- coefficient_table(object)
  others <- lapply(Filter(function(block) is.null(block$terms), blocks), function(block) {
    j <- block_classes(block, object)[1]
    if (is.null(block$positions)) {
      return(stats::setNames(log(object$shares[j] / object$shares[1]), paste0("class", j, ":odds")))
    }
    part <- class_variance(object, j)
    parts <- variance_parts(object$structure, family_of(object))
    name <- parts[[block$positions[1]]]
    values <- switch(name, log_spread = part$log_spread, shape = log(part$shape), NULL) %||%
      part$variance[[name]][block$positions - match(name, parts) + 1]
    stats::setNames(values, make.unique(rep(paste0("class", j, ":", name), length(values))))
  })
  map <- coefficient_map(blocks)[!is.na(table$estimate), , drop = FALSE]
  list(
    values = c(stats::setNames(table$estimate, table$name)[!is.na(table$estimate)], unlist(others)),
    map = rbind(map, diag(ncol(map))[-seq_len(nrow(map)), , drop = FALSE])
  )
}

#' A linear mixture with other parameters
#' @param object A mixture.
#' @param values A numeric vector like that of `all_parameters()`.
#' @noRd
with_parameters <- function(object, values) {
  blocks <- linear_blocks(object)
  present <- all_parameters(object)
  change <- solve(present$map, unname(values - present$values), tol = 0)
  owner <- rep(seq_along(blocks), vapply(blocks, block_size, 0))
  for (i in unique(owner[change != 0])) {
    object <- with_block_moved(object, blocks[[i]], change[owner == i])
  }
  object
}
