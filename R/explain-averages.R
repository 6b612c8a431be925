# Every effect and curve is a weighted sum of a model's means at changed rows. A `tally` of such
# sums is an array: cells by targets by versions. The first version is the fit's. The others are its
# refits', or else its derivatives by each parameter. So whatever is linear in the sums can be done
# to all versions at once, and the uncertainty read off at the end.

# Rows are changed and predicted about this many numbers at a time, which bounds the memory.
block_cells <- 1e6

#' A subject with whatever measure of uncertainty is to be had
#' @param subject A list from `new_subject()`.
#' @param robust A flag: whether the delta method clusters by group.
#' @noRd
with_delta_method <- function(subject, robust = FALSE) {
  m <- subject$model
  possible <- has_information(m) && is.null(subject$refits)
  if (check_flag(robust) && !possible) {
    abort("`robust` is for the delta method of linear experts. A bootstrap resamples whole groups.")
  }
  if (possible && (robust || !is.null(m[["rows"]]))) {
    subject$covariance <- parameter_covariance(m, robust)[c("matrix", "flat", "blocks")]
    subject$centres <- lapply(subject$covariance$blocks, level_centre, m)
  }
  subject
}

#' Under fixed effects a class's level follows its slopes, so its curve pivots about its rows' mean
#' @param block A list: one of `linear_blocks()`.
#' @param m A mixture.
#' @return That mean of the block's design, or `NULL`.
#' @noRd
level_centre <- function(block, m) {
  if (!m$structure$fixed_effects || !isTRUE(block$line == 1)) {
    return(NULL)
  }
  classified <- classify_groups(m, m$rows)
  posterior <- classified$posterior[classified$index, block_classes(block, m), drop = FALSE]
  weights <- rowSums(posterior) * total_weights(m$rows)
  colSums(block_design(block, m$rows) * weights) / sum(weights)
}

#' Sum a subject's means over changed rows
#' @inheritParams with_delta_method
#' @param index An integer vector: the rows, with repeats.
#' @param values A named list with a vector like `index` for each variable that changes.
#' @param cell An integer vector like `index`: the sum, from 1, that each goes into.
#' @param factor A numeric vector, recycled along `index`: what each counts for, times its weight.
#' @param weights A matrix like the subject's.
#' @param counts An integer matrix, groups by refits, that reweights each refit's rows. Or `NULL`.
#' @return A tally. A sum is `NA` if a row that counts in it is not estimable.
#' @noRd
tally_means <- function(
  subject,
  index,
  values,
  cell,
  factor = 1,
  weights = subject$weights,
  counts = NULL
) {
  class <- rep(seq_along(subject$classes), each = max(length(subject$outcomes), 1))
  models <- c(list(subject$model), subject$refits)
  blocks <- subject$covariance$blocks
  tally <- array(
    0,
    c(max(cell), length(class), length(models) + sum(vapply(blocks, block_size, 0)))
  )
  factor <- rep_len(factor, length(index))
  size <- max(
    block_cells %/% (ncol(subject$frame) + length(class) + length(subject$model$shared)),
    1
  )
  for (from in seq(1, length(index), size)) {
    at <- from:min(from + size - 1, length(index))
    input <- subject$input(index[at], lapply(values, `[`, at))
    counted <- weights[index[at], class, drop = FALSE] * factor[at]
    cells <- sort(unique(cell[at]))
    if (!is.null(subject$inestimable)) {
      counted[subject$inestimable(input)[seq_along(at), class, drop = FALSE] & counted != 0] <- NA
    }
    sums <- lapply(seq_along(models), function(i) {
      drawn <- if (i > 1 && !is.null(counts)) counts[subject$group[index[at]], i - 1] else 1
      rowsum(subject$means(models[[i]], input) * counted * drawn, cell[at])
    })
    derivatives <- Map(
      function(block, centre) block_derivatives(subject, block, centre, input, counted, cell[at]),
      blocks,
      subject$centres
    )
    tally[cells, , ] <- c(tally[cells, , ]) + unlist(c(sums, derivatives), use.names = FALSE)
  }
  tally
}

#' The derivatives of some sums by one block's parameters
#'
#' A linear block's parameters all act through one output, so one difference and the chain rule
#' give them all.
#' @inheritParams tally_means
#' @inheritParams level_centre
#' @param centre A numeric vector from `level_centre()`, or `NULL`.
#' @param rows A list of rows.
#' @param counted A matrix, rows by targets: their weights.
#' @return An array: cells by targets by parameters.
#' @noRd
block_derivatives <- function(subject, block, centre, rows, counted, cell) {
  step <- 1e-4
  slopes <- function(block, direction) {
    at <- function(by) subject$means(with_block_moved(subject$model, block, by * direction), rows)
    (at(step) - at(-step)) / (2 * step) * counted
  }
  count <- block_size(block)
  if (is.null(block$source) || !is.null(rows[["set"]])) {
    return(lapply(seq_len(count), function(i) rowsum(slopes(block, seq_len(count) == i), cell)))
  }
  design <- block_design(block, rows)
  design <- (design - rep(centre %||% 0, each = nrow(design), length.out = length(design))) /
    block$unit
  by_output <- slopes(replace(block, "free", list(seq_along(block$free) == 1)), 1)
  sums <- array(0, c(length(unique(cell)), ncol(counted), count))
  for (target in which(colSums(by_output != 0 | is.na(by_output)) > 0)) {
    sums[, target, ] <- rowsum(design * by_output[, target], cell)
  }
  sums
}

#' Each target's total weight, by which its sums become means
#' @inheritParams tally_means
#' @return A matrix, targets by refits and the fit before them; or without `counts` a vector.
#' @noRd
target_totals <- function(subject, weights = subject$weights, counts = NULL) {
  class <- rep(seq_along(subject$classes), each = max(length(subject$outcomes), 1))
  totals <- colSums(weights)
  if (is.null(counts)) {
    return(totals[class])
  }
  drawn <- crossprod(rowsum(weights, subject$group), counts[sort(unique(subject$group)), ])
  cbind(totals, drawn)[class, , drop = FALSE]
}

#' Combine a tally's cells linearly
#' @param tally A tally.
#' @param combination A matrix: new cells by old.
#' @noRd
combine_cells <- function(tally, combination) {
  cells <- matrix(tally, nrow(tally))
  # A missing cell must spoil only the combinations that use it.
  combined <- combination %*% replace(cells, is.na(cells), 0)
  combined[(combination != 0) %*% is.na(cells) > 0] <- NA
  array(combined, c(nrow(combination), dim(tally)[-1]))
}

#' What each row of a flattened tally is
#' @inheritParams tally_means
#' @param cells A data frame with a row for each cell.
#' @noRd
tally_labels <- function(subject, cells) {
  outcomes <- max(length(subject$outcomes), 1)
  labels <- repeated_rows(cells, rep(seq_len(nrow(cells)), outcomes * length(subject$classes)))
  labels$outcome <- rep(subject$outcomes, each = nrow(cells), times = length(subject$classes))
  labels$class <- rep(as.integer(subject$classes), each = nrow(cells) * outcomes)
  labels
}

#' A tally as a matrix with a column for each version
#' @inheritParams combine_cells
#' @noRd
flat_tally <- function(tally) matrix(tally, ncol = dim(tally)[3])

#' Estimates with their errors and limits
#' @inheritParams tally_means
#' @param versions A matrix from `flat_tally()`.
#' @param level A number between 0 and 1.
#' @param percentile A flag: whether a bootstrap's limits are its quantiles, and not symmetric.
#' @return A data frame: `estimate`, and if the uncertainty is known `std.error` and the limits.
#' @noRd
estimate_table <- function(subject, versions, level, percentile = FALSE) {
  tails <- interval_tails(level)
  table <- data.frame(estimate = versions[, 1])
  others <- versions[, -1, drop = FALSE]
  if (!is.null(subject$refits)) {
    table$std.error <- apply(others, 1, stats::sd, na.rm = TRUE)
    reach <- stats::qt(tails, ncol(others) - 1)
    if (!percentile) warn_of_wild_refits(others, table$std.error)
  } else if (!is.null(subject$covariance)) {
    table$std.error <- delta_errors(others, subject$covariance)
    reach <- stats::qnorm(tails)
  } else {
    return(table)
  }
  limits <- if (percentile && !is.null(subject$refits)) {
    percentile_limits(asplit(others, 2), level)
  } else {
    table$estimate + outer(table$std.error, reach)
  }
  cbind(table, conf.low = unname(limits[, 1]), conf.high = unname(limits[, 2]))
}

#' Warn where a few refits make up a standard error
#' @param refits A matrix with a column for each refit.
#' @param errors A numeric vector: the standard deviations of its rows.
#' @noRd
warn_of_wild_refits <- function(refits, errors) {
  most_ratio <- 10
  middle <- apply(refits, 1, stats::IQR, na.rm = TRUE)
  if (any(middle > 0 & errors > most_ratio * middle, na.rm = TRUE)) {
    warn(
      "A few refits lie very far from the rest, and they decide some of the standard errors. A ",
      "class may be too small to pin down its mean. Try `type = \"link\"`, or fewer classes.",
      kind = "wild_refits"
    )
  }
}

#' Standard errors by the delta method: `NA` for what moves in a direction that the data leave open
#' @param gradients A matrix with a column for each parameter.
#' @param covariance A list from `parameter_covariance()`.
#' @noRd
delta_errors <- function(gradients, covariance) {
  if (anyNA(covariance$matrix)) {
    return(rep(NA_real_, nrow(gradients)))
  }
  errors <- sqrt(pmax(rowSums(gradients %*% covariance$matrix * gradients), 0))
  room <- 1e-4 * outer(sqrt(rowSums(gradients^2)), sqrt(colSums(covariance$flat^2)))
  replace(errors, rowSums(abs(gradients %*% covariance$flat) > room) > 0, NA)
}

#' Whether a variable can move each row of a table: the gate's do not move a class's own mean
#' @inheritParams tally_means
#' @param variables A list of the variables that changed.
#' @param class An integer vector.
#' @noRd
can_move <- function(subject, variables, class) {
  gate_only <- vapply(variables, function(variable) identical(variable$parts, "gate"), NA)
  is.na(class) | subject$part == "gate" | !all(gate_only)
}

#' A table as a result, which knows how to be drawn
#' @param table A data frame.
#' @inheritParams tally_means
#' @param kind A string: its class, without the package's name.
#' @param ... Further attributes.
#' @noRd
as_explanation <- function(table, subject, kind, ...) {
  rownames(table) <- NULL
  about <- list(label = subject$label, shares = subject$model[["shares"]], ...)
  structure(
    table,
    class = c(paste0("nnmix_", kind), "nnmix_explanation", "data.frame"),
    about = about
  )
}

#' @export
`[.nnmix_explanation` <- function(x, ...) {
  result <- NextMethod()
  if (is.data.frame(result)) {
    attr(result, "about") <- attr(x, "about")
  }
  result
}

#' The object to explain, bootstrapped if the call asks for that
#' @inheritParams marginal_effects
#' @noRd
with_refits <- function(object, times, seed, workers) {
  if (is.null(times)) {
    return(object)
  }
  if (inherits(object, "nnmix_bootstrap")) {
    abort("`object` is a bootstrap already, so leave out `times`.")
  }
  if (inherits(explained_model(object), "nnmix_network")) {
    abort("A fit keeps no data. Use `bootstrap_mixture(fit, data = )` in place of `times`.")
  }
  bootstrap_mixture(object, times, seed = seed, workers = workers)
}
