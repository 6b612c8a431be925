# A factor can have a level that no training row has, and of which a model has learnt nothing. Such
# a level is predicted as the average of the others. "Shares" here are a list, named by variable, of
# each level's share of the training weight. It holds only the variables that have an empty level.

#' The levels of one of a blueprint's variables, or `NULL` for numbers and indexed factors
#' @param blueprint A list from `new_blueprint()`.
#' @param name A string.
#' @noRd
variable_levels <- function(blueprint, name) {
  if (blueprint$kinds[[name]] == column_kind(NA)) {
    return(factor(c(FALSE, TRUE)))
  }
  expanded <- length(blueprint$levels[[name]]) > 1 && !name %in% names(blueprint$indexed)
  if (expanded) blueprint$levels[[name]]
}

#' Each row's level, from 1, for the variables of a model frame that have levels
#' @inheritParams variable_levels
#' @param frame A model frame.
#' @param names A character vector: the variables in question.
#' @return A named list of integer vectors.
#' @noRd
level_codes <- function(blueprint, frame, names) {
  codes <- lapply(stats::setNames(nm = names), function(name) {
    levels <- variable_levels(blueprint, name)
    column <- frame[[name]]
    if (!is.null(levels) && NCOL(column) == 1) {
      fill <- if (!is.null(blueprint$fills)) match(blueprint$fills[[name]], as.character(levels))
      filled_column(label_codes(column, levels, name) + 1L, fill)
    }
  })
  Filter(Negate(is.null), codes)
}

#' The shares of the levels after training on some rows
#' @inheritParams level_codes
#' @param weights A numeric vector: the weight that each row of `frame` has in training.
#' @param before The shares after earlier training, or `NULL` if there was none.
#' @return The shares, or `NULL` if no level is empty.
#' @noRd
level_shares <- function(blueprint, frame, weights, before = NULL) {
  labelled <- blueprint$kinds %in% c(column_kind(""), column_kind(NA))
  codes <- level_codes(blueprint, frame, names(before) %||% names(frame)[labelled])
  used <- weights > 0
  shares <- lapply(stats::setNames(nm = names(codes)), function(name) {
    # A zero for each level keeps the empty ones in their place.
    levels <- seq_along(variable_levels(blueprint, name))
    totals <- as.vector(rowsum(c(0 * levels, weights[used]), c(levels, codes[[name]][used])))
    pmax(totals / max(sum(totals), .Machine$double.xmin), before[[name]] %||% 0)
  })
  shares <- Filter(function(share) any(share == 0) && any(share > 0), shares)
  if (length(shares) > 0) shares
}

#' Give the rows that have an empty level the columns of an average level, with a warning
#' @param x A model matrix, or columns: the expansion of `frame`.
#' @inheritParams level_codes
#' @param shares The levels' shares, or `NULL`.
#' @noRd
average_empty_levels <- function(x, blueprint, frame, shares) {
  if (is.null(shares)) {
    return(x)
  }
  force(x)
  codes <- level_codes(blueprint, frame, names(shares))
  rows <- integer()
  for (name in names(codes)) {
    empty <- which(shares[[name]][codes[[name]]] == 0)
    if (length(empty) > 0) {
      labels <- variable_levels(blueprint, name)[unique(codes[[name]][empty])]
      warn(
        "Column `",
        name,
        "` had no training rows with ",
        listed(labels, "\""),
        ". The prediction there is that of an average level.",
        kind = "column"
      )
    }
    rows <- union(rows, empty)
  }
  if (length(rows) > 0) {
    x <- without_columns(x)
    x[rows, ] <- expand_averaged(blueprint, frame[rows, , drop = FALSE], shares)
  }
  x
}

#' `expand_frame()`, with each empty level coded as the mean of the others
#'
#' `model.matrix()` cannot do this, since it ignores the contrasts in a term that lacks a margin.
#' @inheritParams average_empty_levels
#' @noRd
expand_averaged <- function(blueprint, frame, shares) {
  codes <- level_codes(blueprint, frame, names(frame))
  # By variable and term: 1 for contrasts, and 2 for a column for every level.
  uses <- attr(blueprint$terms, "factors")
  if (attr(blueprint$terms, "intercept") == 0) {
    uses[which(uses > 0 & names(frame) %in% names(codes))[1]] <- 2
  }
  columns_of <- function(name, use) {
    if (is.null(codes[[name]])) {
      return(variable_numbers(blueprint, frame, name))
    }
    level <- variable_levels(blueprint, name)
    coding <- if (use == 2) {
      diag(length(level))
    } else {
      contrasts <- list(level = blueprint$contrasts[[name]])
      stats::model.matrix(~level, list(level = level), contrasts)[, -1, drop = FALSE]
    }
    share <- shares[[name]] %||% rep(1, length(level))
    coding[share == 0, ] <- rep(colSums(share * coding) / sum(share), each = sum(share == 0))
    coding[codes[[name]], , drop = FALSE]
  }
  interact <- function(first, second) {
    first[, rep(seq_len(ncol(first)), ncol(second)), drop = FALSE] *
      second[, rep(seq_len(ncol(second)), each = ncol(first)), drop = FALSE]
  }
  terms <- lapply(seq_len(ncol(uses)), function(term) {
    used <- uses[, term] > 0
    Reduce(interact, Map(columns_of, names(frame)[used], uses[used, term]))
  })
  completed_matrix(do.call(cbind, terms), blueprint, frame)
}

#' A variable without levels, as the matrix that `expand_frame()` takes it for
#' @inheritParams level_codes
#' @param name A string.
#' @noRd
variable_numbers <- function(blueprint, frame, name) {
  matrix(as.double(conformed_column(blueprint, frame[[name]], name)), nrow(frame))
}
