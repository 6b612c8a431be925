# How classes are dealt. Each slot (see rows-groups.R) draws its class by the mixture's `shares`, or
# by its `gate`. Whatever goes from the classes' densities to the mixture's is here.

#' The log of each class's chance before any response is seen: rows by classes
#' @param mixture A mixture.
#' @param rows A list of rows.
#' @noRd
log_shares <- function(mixture, rows) {
  if (is.null(mixture$gate)) {
    count <- NROW(rows$x)
    return(`dim<-`(rep.int(log(mixture$shares), rep.int(count, mixture$k)), c(count, mixture$k)))
  }
  log_softmax(link_outputs(mixture$gate, rows$gate))
}

#' The mixture's likelihood of some slots
#' @param densities A matrix of log-densities, slots by classes.
#' @param prior A matrix of log shares, with a row for each slot or one for all.
#' @return A list: each slot's `log_lik` and `posterior`.
#' @noRd
sum_over_classes <- function(densities, prior) {
  found <- cpp_sum_over_classes(densities, prior)
  # The kernel has no answer for a slot that no class can give.
  if (anyNA(found$log_lik)) {
    joint <- densities + rep(prior, each = length(densities) / length(prior))
    found$log_lik <- row_log_sum_exp(joint)
  }
  found
}

#' The E-step, on any rows
#' @inheritParams log_shares
#' @param prior A matrix of log shares, rows by classes, or one row for all.
#' @param parts A list from `class_parts()`.
#' @return A list: each row's slot, as `index`; each slot's `posterior`; and each unit's `weights`
#'   and `log_lik`, whose weighted sum is the `total`.
#' @noRd
classify_groups <- function(
  mixture,
  rows,
  prior = if (is.null(mixture$gate)) t(log(mixture$shares)) else log_shares(mixture, rows),
  parts = class_parts(mixture, rows)
) {
  gate_by_group(rows)
  index <- slot_index(rows)
  if (!is.null(rows$group) && nrow(prior) > 1) {
    prior <- prior[!duplicated(index), , drop = FALSE]
  }
  found <- sum_over_classes(slot_log_densities(mixture, rows, parts), prior)
  weights <- frequencies(rows)$groups
  c(found, list(index = index, weights = weights, total = weighted_total(found$log_lik, weights)))
}

#' Each row's log shares. Those of a group with a past are its posterior from that.
#' @inheritParams log_shares
#' @param past A list of rows with responses, or `NULL`.
#' @noRd
conditional_shares <- function(mixture, rows, past) {
  prior <- log_shares(mixture, rows)
  known <- past_groups(past, rows)
  if (any(!is.na(known))) {
    posterior <- classify_groups(mixture, past)$posterior
    prior[!is.na(known), ] <- log(posterior[known[!is.na(known)], , drop = FALSE])
  }
  prior
}

#' Each row's class probabilities, once its group's responses are seen as well as its past
#' @inheritParams conditional_shares
#' @param prior A matrix from `conditional_shares()`.
#' @noRd
posterior_after <- function(mixture, rows, past, prior) {
  known <- past_groups(past, rows)
  if (has_row_terms(mixture) || all(is.na(known))) {
    classified <- classify_groups(mixture, rows, prior)
    return(classified$posterior[classified$index, , drop = FALSE])
  }
  earlier <- seq_len(NROW(past$x))
  group <- ifelse(is.na(known), max(earlier) + slot_index(rows), known)
  joined <- joined_rows(mixture, past, rows, group)
  parts <- Map(joined_parts, class_parts(mixture, past), class_parts(mixture, rows))
  prior <- rbind(log_shares(mixture, past), log_shares(mixture, rows))
  classified <- classify_groups(mixture, joined, prior, parts)
  classified$posterior[classified$index[-earlier], , drop = FALSE]
}
