#' A finished problem's mixture, with its classes in order and all that is reported of its fit
#' @param problem A list from `search_mixtures()`.
#' @param setup A list from `mixture_setup()`.
#' @param asked An integer: the number of classes that was asked for.
#' @noRd
finish_mixture <- function(problem, setup, asked = setup$k) {
  if (!is.null(problem$error)) {
    abort("Every start failed. ", conditionMessage(problem$error), kind = "diverged")
  }
  best <- problem$runs[[1]]
  model <- problem$model
  rows <- setup$rows
  mixture <- new_mixture(model, best, problem$seed)
  if (!model$named) mixture <- reorder_classes(mixture, standard_order(mixture, rows))
  classified <- classify_groups(mixture, rows)
  row_weights <- rows$weights %||% rep(1, length(problem$index))
  reported <- list(
    call = setup$call, formula = setup$input$formula, log_lik = classified$total,
    df = count_parameters(mixture), nobs = sum(row_weights), groups = sum(problem$weights > 0),
    sizes = colSums(classified$posterior * sum_by_group(as.vector(row_weights), problem$index)),
    converged = as.logical(best$converged), iterations = length(best$trace),
    trace = per_row(best$trace, problem), held_out = if (!problem$exact) per_row(best$score, problem),
    starts = start_table(problem), na.action = setup$input$omitted, restarts = setup$restarts
  )
  mixture[names(reported)] <- reported
  if (model$control$keep_data) mixture[c("rows", "frame")] <- list(rows, setup$input$frame)
  mixture$notes <- mixture_notes(mixture, rows, classified, problem, asked)
  for (kind in setdiff(names(mixture$notes), "aliased")) warn(mixture$notes[[kind]], kind = kind)
  mixture
}

#' The core's scores, as log-likelihoods a row on the user's scale
#' @param scores A numeric vector.
#' @param problem A list.
#' @param weights A numeric vector: the groups' weights in those jobs.
#' @noRd
per_row <- function(scores, problem, weights = problem$weights) {
  rows <- frequencies(problem$rows)$rows * weights[problem$index]
  if (!is.null(problem$group_folds)) rows <- rows[problem$row_folds > 0]
  scores / sum(rows) - log(problem$model$link_scaling$scale)
}

#' Each start's fate, and whether it had found the classes that won
#' @param problem A list.
#' @noRd
start_table <- function(problem) {
  starts <- problem$starts
  best <- problem$runs[[1]]$start
  starts$status[starts$status == "alive"] <- "finished"
  starts$status[best] <- "best"
  starts$agrees <- vapply(seq_len(nrow(starts)), function(i) {
    classes <- problem$classes[i][[1]]
    i == best || !is.null(classes) && adjusted_rand(classes, problem$classes[[best]]) > 0.8
  }, NA)
  whole <- problem$exact & starts$status %in% c("best", "finished")
  starts$score <- ifelse(whole, per_row(starts$score, problem), per_row(starts$score, problem, problem$sample_weights))
  starts$score[!is.finite(starts$score)] <- NA
  rownames(starts) <- NULL
  starts
}

#' Hubert and Arabie's (1985) agreement between two partitions
#' @param first,second Integer vectors.
#' @noRd
adjusted_rand <- function(first, second) {
  pairs <- function(classes) sum(choose(tabulate(classes), 2))
  apart <- c(pairs(first), pairs(second))
  expected <- prod(apart) / choose(length(first), 2)
  room <- mean(apart) - expected
  if (!isTRUE(room > 0)) 1 else (pairs((first - 1L) * max(second) + second) - expected) / room
}

#' What a reader of the fit must be told
#' @inheritParams finish_mixture
#' @param mixture A mixture.
#' @param rows A list of rows.
#' @param classified A list from `classify_groups()`.
#' @return A character vector, named by kind.
#' @noRd
mixture_notes <- function(mixture, rows, classified, problem, asked) {
  fates <- table(problem$first_attempt$status)
  exact <- which(mixture$log_spread - log(mixture$link_scaling$scale) < log(1e-6))
  separated <- separated_parts(mixture, rows, classified)
  aliased <- aliased_columns(mixture)
  c(
    character(),
    fewer_classes = if (mixture$k < asked) {
      paste0(
        "No start kept ", asked, " classes (", paste(names(fates), fates, sep = ": ", collapse = ", "),
        "), so the mixture has ", mixture$k, "."
      )
    },
    no_spread = if (length(exact) > 0 && mixture$k > 1 && families[[mixture$family]]$link == "identity") {
      paste0(
        "Class ", listed(exact, ""), " fits its rows exactly, so the likelihood has no maximum. ",
        "Tied responses can cause this."
      )
    },
    separation = if (length(separated) > 0) {
      paste0(
        "There is separation in ", listed(separated, ""), ": some fitted values are at the edge of ",
        "their range, so the coefficients grow without bound. The predictions can still be used."
      )
    },
    aliased = if (length(aliased) > 0) {
      paste0("Aliased with other columns, and left out: ", listed(aliased), ".")
    }
  )
}

#' @param mixture A mixture.
#' @noRd
aliased_columns <- function(mixture) {
  expert <- Find(function(fit) !is.null(fit$aliased), mixture$experts)
  names <- column_names(mixture, "x")
  unique(c(
    names[expert$aliased[seq_along(names)]], column_names(mixture, "gate")[mixture$gate$aliased],
    names(which(is.na(mixture$shared)))
  ))
}

#' @param mixture A mixture.
#' @param part A string: `"x"` or `"gate"`.
#' @noRd
column_names <- function(mixture, part) {
  fit <- if (part == "x") mixture$experts[[1]] else mixture$gate
  if (is.null(fit)) {
    return(character())
  }
  mixture$reader$blueprints[[part]]$names %||% mixture$reader$columns[[part]] %||%
    paste0("x", seq_len(prod(fit$input_shape)))
}

#' The linear parts whose fitted values have run to the edge of their range
#' @inheritParams mixture_notes
#' @noRd
separated_parts <- function(mixture, rows, classified) {
  edge <- 20
  spans <- function(eta) if (ncol(eta) == 1) abs(eta) else -log_softmax(eta)
  found <- character()
  if (isTRUE(families[[mixture$family]]$discrete)) {
    parts <- class_parts(mixture, rows)
    for (j in which(!vapply(mixture$experts, function(fit) is.null(fit$aliased), NA))) {
      eta <- parts[[j]]$eta[classified$posterior[classified$index, j] > 0.5, , drop = FALSE]
      if (any((if (has_labels(mixture$family)) spans(eta) else -eta) > edge)) found <- c(found, paste("class", j))
    }
  }
  if (!is.null(mixture$gate$aliased)) {
    # A steep gate is no fault. One that leaves no row in doubt has no finite optimum.
    doubt <- exp(log_shares(mixture, rows))
    if (any(colSums(doubt * (1 - doubt)) < 1e-3)) found <- c(found, "the gate")
  }
  found
}
