#' Choose the number of classes
#'
#' Cross-validation keeps groups whole, and repeats the starts and the tuning for each fold
#' and each `k`. The choice is the smallest `k` whose held-out log-likelihood is within two standard
#' errors of the best, where the error is that of the paired difference over groups.
#'
#' For linear experts the table also has BIC and ICL, from fits to all rows. For networks it does
#' not, since counting weights picks the wrong `k`.
#'
#' @inheritParams fit_mixture
#' @param k An integer vector: the candidates.
#' @param ... Further arguments of [fit_mixture()], by name. `expert` must be one network.
#' @param folds A whole number, at least 2.
#' @param criterion A string: `"held_out"`, or for linear experts `"BIC"` or `"ICL"`.
#' @return A list of class `nnmix_selection`, which prints and plots. `$best` is the chosen mixture,
#'   fitted to all rows. `$table` has a row for each candidate: `k`; `held_out`, the log-likelihood
#'   a row, and its `se`; its `difference` from the best, and `difference_se`; and `classes`, the
#'   mean number that survived in the folds.
#' @examples
#' choice <- select_mixture(waiting ~ 1, faithful, k = 1:3, restarts = 5, seed = 1, workers = 2)
#' choice
#' plot(choice)
#' @export
select_mixture <- function(
  x = NULL,
  y = NULL,
  k = 1:5,
  ...,
  folds = 5,
  criterion = "held_out",
  seed = NULL,
  workers = NULL,
  checkpoint = NULL,
  timeout = getOption("nnmix.timeout", 86400)
) {
  backend <- new_backend(workers, checkpoint, timeout)
  folds <- check_count(folds, 2)
  criterion <- check_choice(criterion, c("held_out", "BIC", "ICL"))
  # The arguments are those of fit_mixture(), so its formals are made to receive them.
  receive <- function() environment()
  formals(receive) <- formals(fit_mixture)
  call <- match.call(receive, match.call())
  call[intersect(c("folds", "criterion"), names(call))] <- NULL
  arguments <- receive(x, y, k, ...)
  eval(quote(refuse_dots("select_mixture", ...)), arguments)
  setup <- mixture_setup(arguments, call, names(match.call(function(...) NULL)), parent.frame())
  exact <- is_exact(setup$model)
  if (setup$model$named || !is.null(setup$start)) {
    abort("A list of experts, or your own `start`, fixes `k`. Give one `expert` and no `start`.")
  }
  if (!exact && criterion != "held_out") {
    abort(
      criterion,
      " counts weights, which is unreliable for networks. Use `criterion = \"held_out\"`."
    )
  }
  seed <- call_seed(seed, backend)
  k <- sort(unique(setup$k))
  with_mixture_runner(backend, setup, list(seed, k, folds, setup$restarts), function(run) {
    fit_all_rows <- function(k) {
      search_mixtures(
        lapply(k, function(k) {
          new_plan(with_classes(setup$model, k), setup$rows, seed, restarts = setup$restarts)
        }),
        run
      )
    }
    table <- cross_validate(setup, k, folds, seed, run)
    if (exact) {
      searches <- fit_all_rows(k)
      table <- cbind(table, do.call(rbind, lapply(searches, information_criteria, setup)))
    }
    good <- table$difference >= -2 * table$difference_se
    chosen <- if (criterion == "held_out") which(good)[1] else which.min(table[[criterion]])
    setup$call$k <- k[chosen]
    best <- finish_mixture(
      if (exact) searches[[chosen]] else fit_all_rows(k[chosen])[[1]],
      with_rows_to_keep(setup),
      k[chosen]
    )
    table$chosen <- seq_along(k) == chosen
    structure(
      list(table = table, best = best, criterion = criterion, folds = folds, seed = seed),
      class = "nnmix_selection"
    )
  })
}

#' @param setup A list from `mixture_setup()`.
#' @param k An integer vector.
#' @param folds,seed Integers.
#' @param run A function from `with_runner()`.
#' @return The table of `select_mixture()`.
#' @noRd
cross_validate <- function(setup, k, folds, seed, run) {
  weights <- frequencies(setup$rows)
  groups <- which(weights$groups > 0)
  if (length(groups) < folds || length(groups) - ceiling(length(groups) / folds) < max(k)) {
    abort(
      "The data have too few groups (",
      length(groups),
      ") for ",
      folds,
      " `folds` and ",
      max(k),
      " classes."
    )
  }
  fold <- rep_len(seq_len(folds), length(groups))[draw_order(length(groups), seed, "selection")]
  seeds <- draw_seeds(folds, seed, "selection")
  grid <- expand.grid(fold = seq_len(folds), k = k)
  searches <- search_mixtures(
    Map(
      function(held, k) {
        training <- replace(weights$groups, groups[fold == held], 0)
        new_plan(
          with_classes(setup$model, k),
          setup$rows,
          seeds[held],
          training,
          setup$restarts,
          audited = FALSE
        )
      },
      grid$fold,
      grid$k
    ),
    run
  )

  scores <- matrix(0, length(groups), length(k))
  for (i in seq_along(searches)) {
    held <- fold == grid$fold[i]
    rows <- rows_of_groups(searches[[i]]$plan, groups[held])
    classified <- classify_groups(found_mixture(searches[[i]]), rows)
    scores[held, match(grid$k[i], k)] <- classified$log_lik * classified$weights
  }
  frequency <- weights$groups[groups]
  size <- sum_by_group(weights$rows, group_index(setup$rows))[groups] * frequency
  # The standard error of a ratio of sums over groups, each counted as often as it occurs.
  error <- function(scores) {
    gaps <- scores - size * sum(scores) / sum(size)
    sqrt(sum(gaps^2 / frequency) * sum(frequency) / (sum(frequency) - 1)) / sum(size)
  }
  differences <- scores - scores[, which.max(colSums(scores))]
  data.frame(
    k = k,
    held_out = colSums(scores) / sum(size),
    se = apply(scores, 2, error),
    difference = colSums(differences) / sum(size),
    difference_se = apply(differences, 2, error),
    classes = colMeans(matrix(vapply(searches, function(search) search$plan$k, 0L), folds))
  )
}

#' @param search A list from `search_mixtures()`.
#' @param setup A list from `mixture_setup()`.
#' @noRd
information_criteria <- function(search, setup) {
  mixture <- found_mixture(search)
  classified <- classify_groups(mixture, setup$rows)
  df <- count_parameters(mixture)
  bic <- -2 * classified$total + df * log(sum(row_weights(setup$rows)))
  # ICL charges for the doubt in giving each group to its likeliest class (Biernacki et al., 2000).
  doubt <- -sum(classified$weights * log(apply(classified$posterior, 1, max)))
  data.frame(logLik = classified$total, df = df, BIC = bic, ICL = bic + 2 * doubt)
}

#' @export
print.nnmix_selection <- function(x, ...) {
  writeLines(c(paste0("Held-out log-likelihood a row, from ", x$folds, " folds of groups"), ""))
  table <- x$table
  table$chosen <- ifelse(table$chosen, "<-", "")
  print.data.frame(table, digits = 4, row.names = FALSE)
  rule <- if (x$criterion == "held_out") {
    "the smallest within two standard errors of the best"
  } else {
    paste("the lowest", x$criterion)
  }
  writeLines(c(
    "",
    paste0("Chosen: k = ", x$table$k[x$table$chosen], ", ", rule, ". It is `$best`.")
  ))
  invisible(x)
}
