#' Successes and failures
#' @param labels A vector: what users call a failure and a success. `NULL` for numbers.
#' @param proportions A flag: whether users give shares of successes, with the trials as weights.
#' @noRd
binomial_family <- function(labels, proportions = FALSE) {
  label_family(
    "binomial",
    loss = "bce",
    find_labels = function(y, experts) if (NCOL(y) == 1 && !is.numeric(y)) used_labels(y),
    find_settings = function(y, weights) {
      shares <- !is.null(weights) && is.numeric(y) && NCOL(y) == 1 && any(y > 0 & y < 1)
      if (isTRUE(shares)) list(proportions = TRUE)
    },
    prepare = function(rows, name) if (proportions) weights_as_trials(rows, name) else rows,
    encode = function(y, name, row_names = NULL) encode_binomial(y, labels, name, row_names),
    decode = function(y, counts) {
      if (counts) {
        return(if (proportions) y[, 1] / rowSums(y) else y)
      }
      if (is.null(labels)) y[, 1] else labels[y[, 1] + 1]
    },
    start = function(y, weights, offset) {
      totals <- colSums(y * weights)
      log((totals[1] + 0.5) / (totals[2] + 0.5)) - sum(weights * offset) / sum(weights)
    },
    observed = function(y) y[, 1, drop = FALSE] / rowSums(y),
    likeliest = function(mean) (labels %||% 0:1)[1 + (mean > 0.5)],
    cdf = function(y, p, ...) stats::pbinom(y, p$trials, p$mean, ...),
    quantile = function(u, p) stats::qbinom(u, p$trials, p$mean),
    draw = function(p, seed) {
      successes <- stats::qbinom(draw_uniform(nrow(p$eta), seed, "responses"), p$trials, p$mean)
      cbind(successes, p$trials - successes, deparse.level = 0)
    }
  )
}

#' Turn proportions and their weights into successes and failures, as `glm()` reads them
#' @param rows A list of rows.
#' @param name A string: what to call the response.
#' @noRd
weights_as_trials <- function(rows, name) {
  trials <- as.vector(rows$weights) %||%
    abort("`", name, "` holds proportions, so give each row's number of trials as `weights`.")
  shares <- response_matrix(rows$y, name, "binomial", 1)
  check_response(shares, name, "binomial", NULL, "proportions from 0 to 1", 0, 1, FALSE)
  check_label_counts(matrix(trials), "weights", "binomial", NULL)
  successes <- round(shares * trials)
  rounded <- which(abs(successes - shares * trials) > 1e-3)
  if (length(rounded) > 0) {
    warn(
      "`",
      name,
      "` times `weights` is not a whole number of successes in row ",
      rounded[1],
      ", and is rounded.",
      kind = "family"
    )
  }
  rows$y <- cbind(successes, trials - successes)
  rows$weights <- NULL
  rows
}

#' A count for each label. The first is a linear expert's reference.
#' @param labels A vector.
#' @noRd
multinomial_family <- function(labels) {
  label_family(
    "multinomial",
    loss = "cce",
    columns = as.character(labels),
    free_outputs = seq_along(labels)[-1],
    takes_offset = FALSE,
    find_labels = multinomial_labels,
    encode = function(y, name, row_names = NULL) encode_multinomial(y, labels, name, row_names),
    decode = function(y, counts) {
      if (counts) `colnames<-`(y, labels) else labels[max.col(y, "first")]
    },
    start = function(y, weights, offset) {
      totals <- colSums(y * weights)
      log((totals + 0.5) / (totals[1] + 0.5))
    },
    observed = function(y) y / rowSums(y),
    summarize = function(values) drop(values %*% seq_along(labels)),
    likeliest = function(mean) labels[max.col(mean, "first")],
    cdf = NULL,
    quantile = NULL,
    draw = draw_label_counts,
    # Any fixed order of the labels gives uniform values under the right model.
    uniform_residual = function(y, mean, uniform) {
      label <- max.col(y, "first")
      if (all(rowSums(y) == 1)) {
        rowSums(mean * ((col(mean) < label) + uniform * (col(mean) == label)))
      }
    }
  )
}

#' A gate is a regression whose labels are the classes
#' @param k An integer: the number of classes.
#' @noRd
gate_family <- function(k) multinomial_family(seq_len(k))

#' @param name A string.
#' @param ... Further arguments of `new_family()`.
#' @noRd
label_family <- function(name, ...) {
  new_family(
    name,
    link = "logit",
    discrete = TRUE,
    labelled = TRUE,
    trials = rowSums,
    edge_distance = function(mean) mean * (1 - mean),
    ...
  )
}

#' @param y The response, as the user gave it.
#' @param experts A list of networks: a complete one says how many numeric labels there are.
#' @noRd
multinomial_labels <- function(y, experts) {
  if (NCOL(y) > 1) {
    names <- colnames(y)
    return(if (is.null(names)) seq_len(ncol(y)) - 1L else labels_of(factor(names, unique(names))))
  }
  if (!is.numeric(y)) {
    return(used_labels(y))
  }
  complete <- Find(function(expert) !is.null(expert$loss), experts)
  units <- Find(
    function(layer) layer_has(layer, "fully_connected"),
    complete$layers,
    right = TRUE
  )$units
  if (!is.null(units) && all(y %in% (seq_len(units) - 1))) {
    seq_len(units) - 1L
  } else {
    sort(unique(as.vector(y)))
  }
}

used_labels <- function(y) labels_of(if (is.factor(y)) droplevels(y) else y)

#' @param y The response, as the user gave it.
#' @param labels A vector, or `NULL`.
#' @param name A string: what to call the response.
#' @param row_names A vector: what to call each row, or `NULL`.
#' @noRd
encode_binomial <- function(y, labels, name, row_names) {
  if (!is.null(labels) && NCOL(y) == 1) {
    if (length(labels) != 2) {
      abort(
        "`",
        name,
        "` has ",
        counted(length(labels), "label"),
        ", but the binomial family needs two."
      )
    }
    y <- label_codes(y, labels, name)
  }
  y <- response_matrix(y, name, "binomial", 1:2)
  if (ncol(y) == 2) {
    return(check_label_counts(y, name, "binomial", row_names))
  }
  wanted <- "0 or 1, or be `cbind(yes, no)` or proportions with their trials as `weights`,"
  check_response(y, name, "binomial", row_names, wanted, 0, 1, TRUE)
  cbind(y, 1 - y)
}

encode_multinomial <- function(y, labels, name, row_names) {
  if (NCOL(y) == 1) {
    check_table_size(length(y), length(labels), 3, paste0("The labels of `", name, "`"))
    y <- outer(label_codes(y, labels, name), seq_along(labels) - 1L, `==`)
  }
  y <- response_matrix(y, name, "multinomial", length(labels))
  check_label_counts(y, name, "multinomial", row_names)
}

#' @inheritParams check_response
#' @noRd
check_label_counts <- function(y, name, family, row_names) {
  check_response(y, name, family, row_names, "whole counts from 0", 0, .Machine$double.xmax, TRUE)
}

#' Multinomial counts, as a binomial for each label out of the trials that are left
#' @param p A list from `family_parameters()`.
#' @param seed An integer.
#' @noRd
draw_label_counts <- function(p, seed) {
  labels <- ncol(p$mean)
  counts <- matrix(draw_uniform(length(p$mean), seed, "responses"), ncol = labels)
  trials <- p$trials
  left <- 1
  for (label in seq_len(labels)) {
    share <- p$mean[, label]
    counts[, label] <- stats::qbinom(
      counts[, label],
      trials,
      if (label == labels) 1 else pmin(share / pmax(left, 1e-300), 1)
    )
    trials <- trials - counts[, label]
    left <- left - share
  }
  counts
}
