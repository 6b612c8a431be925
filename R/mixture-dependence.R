#' What to say if a linear mixture's rows depend on each other in a way that it could not choose
#' @param mixture A mixture.
#' @param rows A list of rows.
#' @param classified A list from `classify_groups()`.
#' @return A string, or `NULL`.
#' @noRd
dependence_note <- function(mixture, rows, classified) {
  unmodelled <- !is.null(rows$group) &&
    all(linear_experts(mixture$model)) &&
    has_row_terms(mixture) &&
    !(family_of(mixture)$takes_random && mixture$model$control$tune)
  finding <- if (unmodelled) dependence_finding(mixture, rows, classified)
  if (!is.null(finding)) {
    paste(
      finding,
      "So classes may stand in for the groups' own levels, and likelihoods overstate the",
      "evidence. Standard errors allow for it, unless `robust = FALSE`."
    )
  }
}

#' The finding of a score test, or `NULL`
#' @inheritParams dependence_note
#' @noRd
dependence_finding <- function(mixture, rows, classified = classify_groups(mixture, rows)) {
  # The statistic is standard normal with many groups, and has a longer right tail with few.
  threshold <- 3.3
  z <- dependence_statistic(mixture, rows, classified)
  if (z > threshold) {
    paste0(
      "The rows of a group are not independent within its class (score test, z = ",
      format(z, digits = 2),
      "), as this model assumes."
    )
  }
}

#' A score test of independence within groups
#'
#' The score for the variance of a random intercept, at zero, sums the products of the scores of
#' every two rows of a group (Commenges and Jacqmin-Gadda, 1997). It is set against its standard
#' deviation when the rows' signs are independent, which needs no family to be right. With `time`,
#' the products of neighbouring rows alone are tested too.
#' @inheritParams dependence_note
#' @return The largest of the tests' z values.
#' @noRd
dependence_statistic <- function(mixture, rows, classified) {
  index <- classified$index
  weights <- classified$posterior * classified$weights
  # A group that counts twice is no more evidence than one that counts once.
  squared <- weights * classified$weights
  used <- which(row_weights(rows) > 0)
  order <- if (!is.null(rows$time)) used[order(index[used], rows$time[used])]
  follows <- which(diff(index[order]) == 0)
  terms <- lapply(class_parts(mixture, rows), class_terms, mixture = mixture, rows = rows)
  statistics <- lapply(family_of(mixture)$free_outputs, function(line) {
    scores <- matrix(
      vapply(terms, function(one) one[, 1 + line], numeric(length(index))),
      length(index)
    )
    scores <- scores * row_weights(rows)
    scores[!is.finite(scores) | !(weights[index, ] > 0)] <- 0
    # Each class is measured in its own spread, so that a tight one does not drown the rest.
    sizes <- colSums(weights[index, , drop = FALSE] * scores^2) / colSums(weights * tabulate(index))
    scores <- scores / rep(pmax(sqrt(sizes), 1e-300), each = length(index))
    sums <- function(power) sum_by_group(scores^power, index)
    neighbours <- take_rows(scores, order[follows]) * take_rows(scores, order[follows + 1])
    pairs <- index[order[follows]]
    c(
      sum(weights * (sums(1)^2 - sums(2))) / sqrt(2 * abs(sum(squared * (sums(2)^2 - sums(4))))),
      sum(take_rows(weights, pairs) * neighbours) /
        sqrt(sum(take_rows(squared, pairs) * neighbours^2))
    )
  })
  statistics <- unlist(statistics)
  max(statistics[is.finite(statistics)], 0)
}
