#' Which predictors each class relies on
#'
#' The importance of a predictor is the log-likelihood a row that held-out data lose when its values
#' are shuffled. It is near zero, or below, for a predictor that is not used. Predictors that can
#' stand in for each other share their importance.
#'
#' | `part` | Who sees the shuffled values |
#' |---|---|
#' | `"expert"` | One class's mean. They are shuffled among the rows of the same likeliest class. |
#' | `"gate"` | The gate |
#' | `"mixture"` | Every class and the gate |
#' | `"network"` | A plain network |
#'
#' Every figure is a loss of the whole likelihood over all rows, so a small class has small ones. A
#' predictor that is constant within groups is shuffled among the groups.
#'
#' Without `newdata`, the groups are dealt into folds, and each is scored by a refit without it.
#' The refits keep the settings that were chosen, as in [bootstrap_mixture()].
#'
#' A plain network's squared error is taken as a Gaussian likelihood, with the spread of its
#' residuals. Any other loss is used as it is.
#'
#' @inheritParams marginal_effects
#' @param newdata A data frame or matrix of rows that the model has not seen, with their responses.
#'   `NULL` cross-fits the training rows, which a plain network does not keep.
#' @param repeats A whole number: how many shuffles are averaged, at most 100,000.
#' @param folds A whole number: how many folds, without `newdata`.
#' @param seed A whole number that fixes the shuffles and the refits, and leaves R's generator
#'   alone. `NULL` draws one from that generator.
#' @inheritParams fit_many
#' @return A data frame that [plots][plot.nnmix_effects], with the most important predictor of each
#'   part first. It has `term`, `part`, `class` (`NA` except for an expert), `estimate`, and its
#'   `std.error`, `conf.low` and `conf.high` over the held-out groups.
#' @seealso [marginal_effects()], [partial_dependence()]
#' @examples
#' m <- fit_mixture(weight ~ Time + Diet | Chick, ChickWeight,
#'   k = 2, expert = net_linear(), random = ~1, restarts = 4, seed = 1, workers = 1
#' )
#' importance <- permutation_importance(m, seed = 1, workers = 1)
#' importance
#' plot(importance)
#' @export
permutation_importance <- function(
  object,
  newdata = NULL,
  ...,
  variables = NULL,
  repeats = 5,
  folds = 5,
  level = 0.95,
  seed = NULL,
  workers = NULL
) {
  given <- new_row_values("permutation_importance", ...)
  model <- explained_model(object)
  tails <- interval_tails(level)
  backend <- new_backend(workers)
  seed <- resolve_seed(seed)
  settings <- list(
    variables = variables,
    seeds = draw_seeds(check_count(repeats, highest = count_limits$repeats), seed, "resample"),
    folds = check_count(folds, 2),
    seed = seed
  )
  losses <- with_distinct_warnings(
    if (inherits(model, "nnmix_mixture")) {
      mixture_losses(model, newdata, given, settings, backend)
    } else {
      network_losses(object, newdata, given[["y"]], settings, workers)
    }
  )
  estimate <- colSums(losses$lost * losses$frequency) / sum(losses$size * losses$frequency)
  gaps <- losses$lost - outer(losses$size, estimate)
  count <- sum(losses$frequency)
  error <- sqrt(colSums(gaps^2 * losses$frequency) * count / (count - 1)) /
    sum(losses$size * losses$frequency)
  limits <- estimate + outer(error, stats::qt(tails, max(count - 1, 1)))
  table <- cbind(
    losses$labels,
    estimate,
    std.error = error,
    conf.low = unname(limits[, 1]),
    conf.high = unname(limits[, 2])
  )
  table <- table[order(table$part, table$class, -table$estimate, method = "radix"), ]
  as_explanation(table, list(model = model), "importance")
}

#' What each group of a mixture's rows loses by each shuffle
#' @param m A mixture.
#' @param given A list from `new_row_values()`.
#' @param settings A list: the `variables`, the shuffles' `seeds`, the `folds` and their `seed`.
#' @param backend An environment from `new_backend()`.
#' @inheritParams permutation_importance
#' @return A list: `lost`, a matrix of groups by the rows of the data frame `labels`, and each
#'   group's `size` and `frequency`.
#' @noRd
mixture_losses <- function(m, newdata, given, settings, backend) {
  table <- mixture_table(m, newdata, given, observed = TRUE)
  subject <- list(variables = mixture_variables(m, table, c("x", "shared", "gate")))
  variables <- some_variables(chosen_variables(subject, settings$variables, matrices = TRUE))
  weights <- frequencies(table$rows)
  index <- unit_index(table$rows)
  if (!any(weights$groups > 0)) {
    abort("`newdata` has no complete row with any weight.")
  }
  scorers <- if (is.null(newdata)) {
    cross_fits(m, settings$folds, settings$seed, backend)
  } else {
    used <- which(weights$groups > 0)
    list(list(mixture = m, groups = used, frequency = weights$groups[used]))
  }
  # A refit's class of a group is known only once that refit has scored it.
  class <- integer(length(weights$groups))
  for (i in seq_along(scorers)) {
    at <- which(index %in% scorers[[i]]$groups)
    scored <- scored_groups(scorers[[i]]$mixture, take_mixture_rows(table$rows, at))
    class[scorers[[i]]$groups] <- max.col(scored$densities + scored$prior, "first")
    scorers[[i]][c("at", "scored")] <- list(at, scored)
  }
  groups <- unlist(lapply(scorers, `[[`, "groups"))
  # Rows that are not scored give no values either.
  class <- class[index] * (weights$rows > 0)
  lost <- lapply(variables, function(variable) {
    each <- lapply(settings$seeds, function(seed) {
      shuffles <- lapply(list(own = class, all = sign(class)), function(strata) {
        donors <- shuffled_rows(strata, if (variable$between) index, seed)
        take_rows(table$frame[[variable$name]], donors)
      })
      do.call(rbind, lapply(scorers, shuffle_losses, table, variable, shuffles))
    })
    Reduce(`+`, each) / length(each)
  })
  parts <- unlist(lapply(lost, colnames), use.names = FALSE)
  list(
    labels = data.frame(
      term = rep(names(variables), vapply(lost, ncol, 0L)),
      part = ifelse(parts %in% c("gate", "mixture"), parts, "expert"),
      class = match(parts, class_names(m$k))
    ),
    lost = unname(do.call(cbind, lost)),
    size = sum_by_group(weights$rows, index)[groups],
    frequency = unlist(lapply(scorers, `[[`, "frequency"))
  )
}

#' @param m A mixture.
#' @param rows A list of rows.
#' @return A list of matrices, groups by classes: their log `densities` and log `prior` shares.
#' @noRd
scored_groups <- function(m, rows) {
  list(
    densities = slot_log_densities(m, rows),
    prior = log_shares(m, rows)[!duplicated(unit_index(rows)), , drop = FALSE]
  )
}

#' For each row, the row whose value it takes
#' @param strata An integer vector: rows trade only within these.
#' @param group An integer vector, if whole groups trade. Or `NULL`.
#' @param seed An integer.
#' @noRd
shuffled_rows <- function(strata, group, seed) {
  rows <- seq_along(strata)
  heads <- if (is.null(group)) rows else which(!duplicated(group))
  donors <- rows
  random <- draw_uniform(length(heads), seed, "resample")
  donors[heads[order(strata[heads])]] <- heads[order(strata[heads], random)]
  if (is.null(group)) donors else donors[match(group, group)]
}

#' What one mixture's groups lose by one shuffle, with a column for each part that reads it
#' @param scorer A list: the `mixture`, the rows `at` which it scores, and how it `scored` them.
#' @param table A list from `mixture_table()`.
#' @param variable A list from `mixture_variables()`.
#' @param shuffles A list of its values, shuffled within their `own` class and over `all`.
#' @noRd
shuffle_losses <- function(scorer, table, variable, shuffles) {
  m <- scorer$mixture
  before <- scorer$scored
  after <- function(values) {
    values <- stats::setNames(list(take_rows(values, scorer$at)), variable$name)
    scored_groups(m, changed_rows(m, table, scorer$at, values, variable$parts))
  }
  lost <- function(densities, prior) {
    own <- sum_over_classes(before$densities, before$prior)
    own$log_lik - sum_over_classes(densities, prior)$log_lik
  }
  columns <- list()
  if (!identical(variable$parts, "gate")) {
    own <- after(shuffles$own)$densities
    columns[class_names(m$k)] <- lapply(seq_len(m$k), function(j) {
      lost(replace(before$densities, col(own) == j, own[, j]), before$prior)
    })
  }
  if (m$k > 1) {
    all <- after(shuffles$all)
    columns$gate <- if ("gate" %in% variable$parts) lost(before$densities, all$prior)
    columns$mixture <- lost(all$densities, all$prior)
  }
  do.call(cbind, columns)
}

#' Refits of a mixture, each without one fold of its groups
#' @inheritParams mixture_losses
#' @param seed An integer.
#' @return A list with each refit's `mixture`, the `groups` that it has not seen, and their
#'   `frequency`. Copies of a group are held out together, and the first is scored for all.
#' @noRd
cross_fits <- function(m, folds, seed, backend) {
  classified <- classify_groups(m, m$rows)
  setup <- with_searched_rows(m[c("model", "rows")])
  searched <- frequencies(setup$searched$rows)$groups
  source <- setup$searched$source %||% seq_along(searched)
  frequency <- for_own_groups(searched, setup)
  groups <- which(frequency > 0)
  if (length(groups) < folds) {
    abort("The data have ", counted(length(groups), "group"), ", too few for ", folds, " `folds`.")
  }
  # Each class is dealt evenly, so that no refit goes without one.
  class <- max.col(classified$posterior, "first")[groups]
  dealt <- groups[order(class, draw_uniform(length(groups), seed, "folds"))]
  held <- lapply(unname(split(dealt, rep_len(seq_len(folds), length(dealt)))), sort)
  refits <- with_mixture_runner(backend, setup, NULL, function(run) {
    weights <- lapply(held, function(groups) replace(searched, source %in% groups, 0))
    refit_mixtures(m, setup, classified, draw_seeds(folds, seed), weights, run)
  })
  kept <- !vapply(refits, is.null, NA)
  if (!all(kept)) {
    (if (any(kept)) warn else abort)(
      sum(!kept),
      " of the ",
      folds,
      " refits lost a class, so their groups cannot be scored. Give `newdata`, or more `folds`."
    )
  }
  Map(
    function(refit, groups) {
      list(mixture = refit$mixture, groups = groups, frequency = frequency[groups])
    },
    refits[kept],
    held[kept]
  )
}

#' The same for a plain network, whose loss comes for blocks of rows in place of groups
#' @inheritParams mixture_losses
#' @inheritParams permutation_importance
#' @param y The response of a matrix, or `NULL`.
#' @noRd
network_losses <- function(object, newdata, y, settings, workers) {
  fit <- explained_model(object)
  data <- if (inherits(object, "nnmix_bootstrap")) object$data
  crossed <- is.null(newdata)
  newdata <- newdata %||% network_predictors(data)
  subject <- network_subject(fit, newdata)
  variables <- some_variables(chosen_variables(subject, settings$variables, matrices = TRUE))
  y <- y %||% (if (is.null(fit$blueprint) && crossed) data$y) %||% network_response(fit, newdata)
  y <- take_rows(y, subject$used)
  rows <- which(stats::complete.cases(y))
  unit <- value_ids(unit_numbers(fit, newdata)[subject$used[rows]])
  units <- max(unit, 0)
  if (units < settings$folds) {
    what <- if (units < length(rows)) "units" else "rows"
    abort("`newdata` has too few ", what, " with a response to shuffle. Lower `folds`.")
  }
  count <- settings$folds * min(max(20 %/% settings$folds, 1), units %/% settings$folds)
  dealt <- rep_len(seq_len(count), units)[draw_order(units, settings$seed, "folds")]
  blocks <- split(rows, dealt[unit])
  fold <- rep_len(seq_len(settings$folds), count)
  fits <- if (crossed) {
    training <- lapply(seq_len(settings$folds), function(i) subject$used[unlist(blocks[fold != i])])
    refit_networks(fit, data, training, object$options, seed = settings$seed, workers = workers)[
      fold
    ]
  } else {
    rep(list(fit), count)
  }
  frame <- if (!is.null(fit$blueprint)) check_data_frame(newdata, "newdata")
  scores <- function(values) {
    score <- function(fit, at) {
      input <- subject$input(at, lapply(values, take_rows, at))
      if (is.null(frame)) {
        return(evaluate(fit, input, take_rows(y, at))[["loss"]])
      }
      evaluate(fit, with_values(repeated_rows(frame, subject$used[at]), input))[["loss"]]
    }
    unlist(Map(score, fits, blocks)) * lengths(blocks)
  }
  before <- scores(list())
  lost <- vapply(
    names(variables),
    function(name) {
      each <- lapply(settings$seeds, function(seed) {
        donors <- shuffled_rows(integer(nrow(subject$frame)), NULL, seed)
        scores(stats::setNames(list(take_rows(subject$frame[[name]], donors)), name))
      })
      Reduce(`+`, each) / length(each) - before
    },
    before
  )
  if (identical(fit$loss$name, "mean_squared_error")) {
    squares <- Map(
      function(fit, at) (c(take_rows(y, at)) - network_means(fit, subject$input(at)))^2,
      fits,
      blocks
    )
    lost <- lost * NCOL(y) / (2 * mean(unlist(squares)))
  }
  list(
    labels = data.frame(term = names(variables), part = "network", class = NA_integer_),
    lost = unname(lost),
    size = unname(lengths(blocks)),
    frequency = rep(1, count)
  )
}
