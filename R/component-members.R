# A class that is an ensemble. Its density is the average of its members' densities.

#' The variance of an even mixture of normal distributions
#' @param means,log_spreads Matrices with a column for each distribution.
#' @noRd
pooled_variance <- function(means, log_spreads) {
  rowMeans(exp(2 * log_spreads) + (means - rowMeans(means))^2)
}

#' The part of a class whose expert has members
#' @param mixture A mixture.
#' @param j An integer: the class.
#' @param members A list from `fit_members()`.
#' @param x A matrix, or columns.
#' @return An entry of `class_parts()` with the class's own mean and spread. Its `members` is a list
#'   of the like, one for each.
#' @noRd
ensemble_part <- function(mixture, j, members, x) {
  links <- lapply(members, member_link, x, mixture$experts[[j]]$scaling)
  output <- function(number) do.call(cbind, lapply(links, function(link) link[, number]))
  means <- output(1) * mixture$link_scaling$scale + mixture$link_scaling$center
  log_spreads <- output(2) + mixture$log_spread[j]
  part <- function(mean, log_spread) {
    list(eta = matrix(mean), log_spread = log_spread, varies = TRUE, variance = list())
  }
  each <- lapply(seq_along(members), function(i) part(means[, i], log_spreads[, i]))
  c(part(rowMeans(means), log(pooled_variance(means, log_spreads)) / 2), list(members = each))
}

#' A class's log-density at each row
#' @inheritParams class_terms
#' @noRd
part_log_density <- function(part, mixture, rows) {
  if (is.null(part[["members"]])) {
    return(class_terms(mixture, rows, part, scores = FALSE))
  }
  row_log_sum_exp(log_densities(mixture, rows, part$members)) - log(length(part$members))
}

#' The forecast of independent rows: an atom for each class, or for each of its members
#' @param parts A list from `class_parts()`.
#' @noRd
plain_forecast <- function(parts) {
  atoms <- lapply(parts, function(part) part[["members"]] %||% list(part))
  counts <- lengths(atoms)
  list(
    atoms = do.call(c, atoms),
    class = rep(seq_along(parts), counts),
    weights = as.list(rep(1 / counts, counts))
  )
}
