#' A finished problem's mixture, with its classes in order and all that is reported of its fit
#' @param problem A list from `search_mixtures()`.
#' @param setup A list from `mixture_setup()`.
#' @param asked An integer: the number of classes that was asked for.
#' @noRd
finish_mixture <- function(problem, setup, asked = setup$k) {
  rows <- setup$rows
  mixture <- problem_mixture(problem)
  parts <- class_parts(mixture, rows)
  order <- if (problem$model$named) seq_along(parts) else standard_order(mixture, parts)
  mixture <- reorder_classes(mixture, order)
  classified <- classify_groups(mixture, rows, parts = parts[order])
  mixture <- describe_fit(mixture, problem, classified)
  reported <- list(
    call = setup$call,
    formula = setup$input$formula,
    na.action = setup$input$omitted,
    starts = start_table(problem),
    notes = mixture_notes(mixture, rows, classified, problem, asked)
  )
  mixture[names(reported)] <- reported
  if (problem$model$control$keep_data) {
    mixture[c("rows", "frame")] <- list(rows, setup$input$frame)
  }
  for (kind in setdiff(names(mixture$notes), "aliased")) {
    warn(mixture$notes[[kind]], kind = kind)
  }
  mixture
}

#' @inheritParams finish_mixture
#' @noRd
problem_mixture <- function(problem) {
  if (!is.null(problem$error)) {
    abort("Every start failed. ", conditionMessage(problem$error), kind = "diverged")
  }
  best <- problem$runs[[1]]
  best$state$log_spread <- best$state$log_spread + sum(problem$spread_shift)
  new_mixture(problem$model, best, problem$seed)
}

#' Add to a mixture the figures of its fit
#' @inheritParams mixture_notes
#' @noRd
describe_fit <- function(mixture, problem, classified = classify_groups(mixture, problem$rows)) {
  best <- problem$runs[[1]]
  used <- problem$weights > 0
  sizes <- sum_by_group(frequencies(problem$rows)$rows, problem$index) * problem$weights
  weighted <- if (min(sizes) == 1 && max(sizes) == 1) {
    classified$posterior
  } else {
    classified$posterior * sizes
  }
  figures <- list(
    log_lik = weighted_total(classified$log_lik, problem$weights),
    df = count_parameters(mixture),
    nobs = sum(sizes),
    groups = sum(used),
    sizes = colSums(weighted, na.rm = !all(used)),
    converged = as.logical(best$converged),
    iterations = length(best$trace),
    trace = per_row(best$trace, problem, run_weights(best, problem)),
    held_out = held_out_figures(problem),
    restarts = problem$arguments$restarts
  )
  mixture[names(figures)] <- figures
  mixture
}

#' The core's scores, as log-likelihoods a row on the user's scale
#' @param scores A numeric vector.
#' @param problem A list.
#' @param weights A numeric vector: the groups' weights in those jobs.
#' @noRd
per_row <- function(scores, problem, weights = problem$weights) {
  grouped <- !is.null(problem$rows$group)
  rows <- if (grouped) row_weights(problem$rows) * weights[problem$index] else weights
  if (!is.null(problem$group_folds)) {
    rows <- rows[problem$row_folds > 0]
  }
  scores / sum(rows) - log(problem$model$link_scaling$scale)
}

#' @param problem A list.
#' @return A named numeric vector of log-likelihoods a row, or `NULL` if there was no audit.
#' @noRd
held_out_figures <- function(problem) {
  if (!problem$audited || problem$k > 1) {
    return(problem$held_out)
  }
  score <- best_score(problem)
  c(mixture = score, one_class = score, linear = if (is_exact(problem$model)) score else NA)
}

#' @param problem A finished problem.
#' @noRd
best_score <- function(problem) {
  best <- problem$runs[[1]]
  per_row(best$score, problem, run_weights(best, problem))
}

#' Each start's fate, and whether it had found the classes that won
#' @param problem A list.
#' @noRd
start_table <- function(problem) {
  starts <- problem$starts
  best <- problem$runs[[1]]$start
  starts$status[starts$status == "alive"] <- "finished"
  starts$status[best] <- "best"
  starts$agrees <- vapply(
    seq_len(nrow(starts)),
    function(i) {
      classes <- problem$classes[i][[1]]
      i == best || !is.null(classes) && adjusted_rand(classes, problem$classes[[best]]) > 0.8
    },
    NA
  )
  whole <- problem$exact & starts$status %in% c("best", "finished")
  starts$score <- ifelse(
    whole,
    per_row(starts$score, problem),
    per_row(starts$score, problem, problem$sample_weights)
  )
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
        "No start kept ",
        asked,
        " classes (",
        paste(names(fates), fates, sep = ": ", collapse = ", "),
        "), so the mixture has ",
        mixture$k,
        if (!is.null(problem$survivors)) {
          paste(": experts", listed(problem$survivors, ""), "of the list")
        },
        if ("lost a class" %in% names(fates)) {
          paste0(
            ". A class needs ",
            smallest_class(problem$model),
            " rows, counted by weight (`min_class_size`)"
          )
        },
        "."
      )
    },
    no_spread = if (
      length(exact) > 0 && mixture$k > 1 && families[[mixture$family]]$link == "identity"
    ) {
      paste0(
        "The rows of class ",
        listed(exact, ""),
        " are fitted exactly, so the likelihood has no maximum. ",
        "Tied responses can cause this."
      )
    },
    not_converged = if (
      is_exact(problem$model) &&
        problem$exact &&
        !mixture$converged &&
        is.null(problem$model$control$max_iterations)
    ) {
      "EM did not converge. The likelihood is very flat, as when `k` is too large."
    },
    separation = if (length(separated) > 0) {
      paste0(
        "There is separation in ",
        listed(separated, ""),
        ": some fitted values are at the edge of ",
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
    names[expert$aliased[seq_along(names)]],
    column_names(mixture, "gate")[mixture$gate$aliased],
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
  mixture$reader$blueprints[[part]]$names %||%
    mixture$reader$columns[[part]] %||%
    paste0("x", seq_len(prod(fit$input_shape)))
}

#' The linear parts whose fitted values have run to the edge of their range
#' @inheritParams mixture_notes
#' @noRd
separated_parts <- function(mixture, rows, classified) {
  linear <- !vapply(mixture$experts, function(fit) is.null(fit$aliased), NA)
  classes <- Filter(
    function(j) {
      mean <- inverse_link(mixture$family, class_parts(mixture, rows, j)[[1]]$eta)
      variance <- if (has_labels(mixture$family)) {
        mean * (1 - mean)
      } else {
        mean / max(mean(mean), 1e-3)
      }
      is_separated(rows$x, variance, classified$posterior[classified$index, j])
    },
    if (isTRUE(families[[mixture$family]]$discrete)) which(linear)
  )
  shares <- if (!is.null(mixture$gate$aliased)) exp(log_shares(mixture, rows))
  gate <- !is.null(shares) && is_separated(rows$gate, shares * (1 - shares), 1)
  c(sprintf("class %d", classes), if (gate) "the gate")
}

#' Whether some direction of the predictors meets only rows whose fitted variance has vanished
#'
#' A steep curve alone is no fault: other rows then still pin every coefficient down.
#' @param x A numeric array.
#' @param variance A matrix with a column for each output.
#' @param weights A numeric vector.
#' @noRd
is_separated <- function(x, variance, weights) {
  if (!any(variance < 1e-8 & weights > 0.5)) {
    return(FALSE)
  }
  design <- qr(cbind(1, read_rows(x)) * sqrt(weights))
  basis <- qr.Q(design)[, seq_len(design$rank), drop = FALSE]
  any(apply(variance, 2, function(column) min(svd(basis * sqrt(column), 0, 0)$d)^2 < 1e-7))
}
