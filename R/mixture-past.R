# Forecasts for groups that have a past.

#' The argument `given` of `predict()`, as rows
#' @inheritParams predict.nnmix_mixture
#' @param rows A list of rows: those to be forecast.
#' @noRd
past_rows <- function(object, rows, given) {
  if (!object$reader$grouped) {
    abort("`given` needs a mixture with groups (`| id`).")
  }
  needs <- c("y", "group", "structure")
  past <- if (is.null(object$reader$blueprints) && is.list(given) && !is.object(given)) {
    if (is.null(given[["x"]])) {
      abort("`given` must be a list with `x`, `y` and `group`.")
    }
    mixture_rows(object, given[["x"]], given, needs, "given")
  } else {
    mixture_rows(object, given, list(), needs, "given")
  }
  past$complete <- NULL
  if (length(rows$group) > 0 && length(past$group) > 0 && all(is.na(past_groups(past, rows)))) {
    warn(
      "No group of `newdata`, such as ",
      listed(rows$group[1], "\""),
      ", is in `given`, which has ",
      listed(unique(past$group), "\"", 3),
      ". All are forecast as new."
    )
  }
  past
}

#' Each row's log shares. Those of a group with a past are its posterior from that.
#' @inheritParams predict_rows
#' @noRd
conditional_shares <- function(object, rows, past) {
  prior <- log_shares(object, rows)
  known <- past_groups(past, rows)
  if (any(!is.na(known))) {
    posterior <- classify_groups(object, past)$posterior
    prior[!is.na(known), ] <- log(posterior[known[!is.na(known)], , drop = FALSE])
  }
  prior
}

#' Each row's class probabilities, once its group's responses are seen as well as its past
#' @inheritParams predict_rows
#' @param prior A matrix from `conditional_shares()`.
#' @noRd
posterior_after <- function(object, rows, past, prior) {
  known <- past_groups(past, rows)
  if (!ties_rows(object$structure) || all(is.na(known))) {
    classified <- classify_groups(object, rows, prior)
    return(classified$posterior[classified$index, , drop = FALSE])
  }
  earlier <- seq_len(NROW(past$x))
  joined <- joined_rows(past, rows, ifelse(is.na(known), max(earlier) + group_index(rows), known))
  parts <- Map(joined_parts, class_parts(object, past), class_parts(object, rows))
  prior <- rbind(log_shares(object, past), log_shares(object, rows))
  classified <- classify_groups(object, joined, prior, parts)
  classified$posterior[classified$index[-earlier], , drop = FALSE]
}

abort_without_level <- function() {
  abort(
    "Under `fixed_effects` each group has a level of its own, which only its own rows can tell. ",
    "Give some of them, with their responses, as `given`."
  )
}

#' Under fixed effects, the rows whose group has a past. The attribute `kept` says which they are.
#' @inheritParams predict_rows
#' @noRd
with_known_levels <- function(rows, past) {
  kept <- !is.na(match_ids(rows$group, unique(past$group[row_weights(past) > 0])))
  if (all(kept)) {
    return(structure(rows, kept = kept))
  }
  warn(
    "Under `fixed_effects` a group's forecast needs its past, and `given` has none of ",
    listed(unique(rows$group[!kept]), "\""),
    ". Those forecasts are NA."
  )
  structure(take_mixture_rows(rows, which(kept)), kept = kept)
}
