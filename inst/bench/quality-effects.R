# The section of quality.R for effects and importance.

#' A task's true class means at some rows
#'
#' The task's own code is run on those rows, up to the point where it would draw the responses.
#' @param task A list from `effect_tasks`.
#' @param x A matrix of predictors.
true_means <- function(task, x) {
  draw <- task$draw
  environment(draw) <- list2env(
    list(
      predictors = function(rows, columns) x,
      draw_task = function(x, mean, ...) mean,
      draw_unit_task = function(x, time, mean, ...) mean
    ),
    parent = environment(draw)
  )
  draw(nrow(x) / task$rows)
}

#' Each class's true average slopes over its own rows, and which predictors it uses
#' @inheritParams true_means
#' @param drawn A list from the task.
#' @return A data frame: `term`, `class`, `truth` and `used`.
true_effects <- function(task, drawn) {
  x <- as.matrix(drawn$data[grep("^x", names(drawn$data))])
  slopes <- lapply(colnames(x), function(term) {
    moved <- function(by) true_means(task, x + by * (col(x) == match(term, colnames(x))))
    slope <- (moved(1e-5) - moved(-1e-5)) / 2e-5
    data.frame(
      term,
      class = seq_len(ncol(slope)),
      truth = c(tapply(slope[cbind(seq_len(nrow(x)), drawn$class)], drawn$class, mean)),
      used = colSums(slope != 0) > 0
    )
  })
  do.call(rbind, slopes)
}

#' One sample's effects and importance, in the true classes' numbering
#' @inheritParams true_means
#' @param seed A whole number: of the data and of the fit.
#' @param times A whole number: how many resamples.
sample_effects <- function(task, seed, times) {
  drawn <- task$draw(task$groups, seed)
  m <- do.call(fit_mixture, c(task$model, list(data = drawn$data, seed = seed, workers = 1)))
  overlap <- t(rowsum(predict(m, type = "posterior"), drawn$class))
  found <- merge(
    marginal_effects(m, times = times, seed = seed, workers = 1),
    permutation_importance(m, seed = seed, workers = 1)[c("term", "class", "estimate")],
    c("term", "class"),
    suffixes = c("", ".lost")
  )
  found$class <- nnmix:::best_matching(overlap)[found$class]
  cbind(found[!is.na(found$class), ], seed)
}

#' Errors against the population's effects, and against those at each sample's own rows
#' @param found A data frame: rows from `sample_effects()`.
#' @inheritParams true_means
score_effects <- function(found, task) {
  own <- lapply(unique(found$seed), function(seed) {
    cbind(true_effects(task, task$draw(task$groups, seed)), seed)
  })
  population <- true_effects(task, task$draw(4e5 / task$rows, 0))
  found <- merge(found, do.call(rbind, own))
  found <- merge(found, population[1:3], c("term", "class"), suffixes = c(".own", ""))
  error <- found$estimate - found$truth
  own_error <- abs(found$estimate - found$truth.own)
  ranked <- vapply(
    split(found, found[c("seed", "class")]),
    function(one) min(one$estimate.lost[one$used]) > max(one$estimate.lost[!one$used]),
    NA
  )
  data.frame(
    mean_error = mean(abs(error)),
    within_0.1 = mean(abs(error) < 0.1),
    largest_error = max(abs(error)),
    largest_bias = max(abs(tapply(error, found[c("term", "class")], mean))),
    own_within_0.1 = mean(own_error < 0.1),
    own_largest_error = max(own_error),
    cover_95 = mean(found$conf.low <= found$truth & found$truth <= found$conf.high),
    ranked = mean(ranked)
  )
}

effect_tasks <- Map(c, tasks, rows = c(panel = 5, gated = 1, choice = 10)[names(tasks)])
effect_tasks$hidden <- list(
  draw = task_hidden_classes,
  groups = 240,
  rows = 8,
  model = list(formula = y ~ . | id, k = 3, time = quote(time))
)

#' @param seeds An integer vector, one a sample.
#' @inheritParams sample_effects
simulated_effects <- function(seeds = 1:10, times = 20) {
  scores <- lapply(effect_tasks, function(task) {
    found <- for_each(seeds, function(seed) sample_effects(task, seed, times))
    score_effects(found, task)
  })
  do.call(rbind, scores)
}
