#' Choose the number of classes
#'
#' Cross-validation keeps groups whole, and repeats the starts and the tuning for each fold
#' and each `k`. The choice is the smallest `k` whose held-out log-likelihood is within two standard
#' errors of the best, where the error is that of the paired difference over groups. With
#' `fold_by`, the rows with one value of it are held out together and scored given their groups'
#' other rows, and the errors are taken over those values.
#'
#' For linear experts the table also has BIC and ICL, from fits to all rows. They count the
#' independent units: the groups, where there are any. Networks have neither, since counting weights
#' picks the wrong `k`. If one of the two is the `criterion`, nothing is cross-validated, so each
#' `k` is fitted only once.
#'
#' @inheritParams fit_mixture
#' @param k An integer vector: the candidates.
#' @param ... Further arguments of [fit_mixture()], by name. `expert` must be one network.
#' @param folds A whole number, at least 2.
#' @param criterion A string: `"held_out"`, or for linear experts `"BIC"` or `"ICL"`.
#' @return A list of class `nnmix_selection`, which prints and plots. `$best` is the chosen mixture,
#'   fitted to all rows, which `summary()` describes. `$table` has a row for each candidate: `k`;
#'   `held_out`, the log-likelihood a row, and its `se`; its `difference` from the best, and
#'   `difference_se`; and `classes`, the mean number that survived in the folds. Under BIC or ICL
#'   it has no held-out figures, and `classes` is of the fit to all rows. `$verdict` is as in
#'   [summary()][summary.nnmix_mixture], but from these folds: for the chosen mixture or, if one
#'   class was chosen, for the best of the others.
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
  arguments <- receive(x, y, k, ..., seed = seed)
  eval(quote(refuse_dots("select_mixture", ...)), arguments)
  setup <- mixture_setup(arguments, call, names(match.call(function(...) NULL)), parent.frame())
  exact <- is_exact(setup$model)
  by_value <- !is.null(setup$rows$fold_by)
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
  setup <- with_searched_rows(with_first_crossed(setup, seed), validated = TRUE)
  settings <- list(seed, k, folds, setup$restarts)
  find <- function(setup, backend) {
    with_mixture_runner(backend, setup, settings, function(run) {
      choose_classes(setup, k, folds, criterion, seed, run)
    })
  }
  later <- later_backends(workers, checkpoint, timeout)
  found <- search_within_units(setup, find, backend, later)
  setup <- found$setup
  found$search <- with_debiased_effects(found$search, setup, later)
  asked <- k[found$table$chosen]
  setup$call$k <- asked
  best <- finish_mixture(found$search, with_rows_to_keep(setup), asked)
  selection <- list(
    table = found$table,
    best = best,
    criterion = criterion,
    folds = if (!is.null(found$validated)) max(found$validated$fold),
    by_value = by_value,
    seed = seed
  )
  if (!is.null(found$validated) && max(k) > 1) {
    # A freer class reads other data than a checkpoint's, and is quick.
    backend <- new_backend(workers, timeout = timeout)
    selection$verdict <- selection_verdict(selection, found$validated, setup, backend)
  }
  structure(selection, class = "nnmix_selection")
}

#' @param setup A list from `with_searched_rows()`.
#' @param k An increasing integer vector.
#' @inheritParams select_mixture
#' @param run A function from `with_runner()`.
#' @return A list: the `table`, the chosen `search` on all rows, and what was `validated`.
#' @noRd
choose_classes <- function(setup, k, folds, criterion, seed, run) {
  fit_all_rows <- function(k) {
    models <- lapply(k, with_classes, model = setup$model)
    search_mixtures(
      lapply(models, new_plan, setup$searched$rows, seed, restarts = setup$restarts),
      run
    )
  }
  # The verdict needs one class, even if it is no candidate.
  validated <- if (criterion == "held_out") cross_validate(setup, union(1L, k), folds, seed, run)
  searches <- if (is_exact(setup$model)) fit_all_rows(k)
  criteria <- do.call(rbind, lapply(searches, information_criteria, setup))
  if (is.null(validated)) {
    table <- data.frame(k, classes = vapply(searches, function(own) own$plan$k, 0))
    chosen <- which.min(criteria[[criterion]])
  } else {
    table <- validation_table(validated, k)
    chosen <- which(table$difference >= -2 * table$difference_se)[1]
  }
  table[c(names(criteria), "chosen")] <- c(criteria, list(seq_along(k) == chosen))
  search <- searches[[chosen]] %||% fit_all_rows(k[chosen])[[1]]
  list(table = table, search = search, validated = validated)
}

#' The verdict on the chosen mixture or, if one class was chosen, on the best of the others
#' @param selection A list: all else that `select_mixture()` returns.
#' @param validated A list from `cross_validate()`.
#' @inheritParams choose_classes
#' @param backend An environment from `new_backend()`.
#' @noRd
selection_verdict <- function(selection, validated, setup, backend) {
  table <- selection$table[selection$table$k > 1, ]
  k <- table$k[if (any(table$chosen)) table$chosen else which.max(table$held_out)]
  scores <- list(mixture = validated$scores[, validated$k == k], one_class = validated$scores[, 1])
  freer <- lapply(if (any(table$chosen)) freer_setups(setup), function(freer) {
    with_mixture_runner(backend, freer, selection[c("seed", "folds")], function(run) {
      cross_validate(freer, 1L, selection$folds, selection$seed, run, brief = TRUE)$scores[, 1]
    })
  })
  scores$freer_class <- unlist(freer[which.max(vapply(freer, sum, 0))])
  units <- c(scores, list(rows = validated$size, weights = validated$frequency))
  unit <- if (selection$by_value) "value" else unit_word(setup$model)
  described <- if (any(table$chosen)) open_mixture(selection$best)
  new_verdict(described, k, vapply(scores, sum, 0) / sum(validated$size), units, unit)
}

#' @param search A list from `search_mixtures()`.
#' @param setup A list from `mixture_setup()`.
#' @noRd
information_criteria <- function(search, setup) {
  fitted <- fit_crossed(found_mixture(search), setup$rows, setup$input[["crossed"]])
  mixture <- fitted$mixture
  classified <- classify_groups(mixture, fitted$rows)
  classified$total <- mixture[["crossed"]]$log_lik %||% classified$total
  df <- count_parameters(mixture)
  bic <- -2 * classified$total + df * log(sum(classified$weights))
  # ICL charges for the doubt in giving each group to its likeliest class (Biernacki et al., 2000).
  doubt <- -sum(classified$weights * log(apply(classified$posterior, 1, max)))
  data.frame(logLik = classified$total, df = df, BIC = bic, ICL = bic + 2 * doubt)
}

#' @export
summary.nnmix_selection <- function(object, ...) summary(object$best, ...)

#' @export
print.nnmix_selection <- function(x, ...) {
  units <- if (isTRUE(x$by_value)) "the values of `fold_by`" else "groups"
  heading <- if (is.null(x$folds)) {
    "Information criteria, from fits to all rows"
  } else {
    paste0("Held-out log-likelihood a row, from ", x$folds, " folds of ", units)
  }
  writeLines(c(heading, ""))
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
    paste0("Chosen: k = ", x$table$k[x$table$chosen], ", ", rule, ". It is `$best`."),
    verdict_lines(x$verdict),
    if (is.null(x$folds) && x$best$k > 1) "`summary()` gives a verdict on its classes.",
    strwrap(x$best$notes[names(x$best$notes) == "dependence"])
  ))
  invisible(x)
}
