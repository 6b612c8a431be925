# The section of quality.R for effects, their intervals and importance. docs/effects.md has its figures.

#' A task's true class means and shares at some rows
#'
#' The task's own code is run on those rows, up to the point where it would draw the responses.
#' @param task A list from `tasks`, or one like it.
#' @param x A matrix of predictors.
true_model <- function(task, x) {
  draw <- task$draw
  environment(draw) <- list2env(
    list(
      predictors = function(rows, columns) x,
      draw_task = function(x, mean, share, ...) list(mean = mean, share = share),
      draw_unit_task = function(x, time, mean, share, ...) list(mean = mean, share = t(share))
    ),
    parent = environment(draw)
  )
  truth <- draw(nrow(x) / task$rows)
  truth$share <- truth$share[rep_len(seq_len(nrow(truth$share)), nrow(x)), , drop = FALSE]
  truth
}

#' Each class's average slopes in its population, and which predictors it uses
#' @inheritParams true_model
#' @return A data frame: `term`, `class`, `truth` and `used`.
true_effects <- function(task) {
  data <- task$draw(2e5 / task$rows, 0)$data
  x <- as.matrix(data[grep("^x", names(data))])
  share <- true_model(task, x)$share
  slopes <- lapply(colnames(x), function(term) {
    moved <- function(by) true_model(task, x + by * (col(x) == match(term, colnames(x))))$mean
    slope <- (moved(1e-5) - moved(-1e-5)) / 2e-5
    data.frame(
      term,
      class = seq_len(ncol(share)),
      truth = colSums(slope * share) / colSums(share),
      used = colSums(slope != 0) > 0
    )
  })
  do.call(rbind, slopes)
}

#' One sample's effects and importance, in the true classes' numbering
#' @inheritParams true_model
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

#' @param found A data frame: rows from `sample_effects()`.
#' @param truth A data frame from `true_effects()`.
score_effects <- function(found, truth) {
  found <- merge(found, truth)
  error <- abs(found$estimate - found$truth)
  ranked <- vapply(
    split(found, found[c("seed", "class")]),
    function(one) min(one$estimate.lost[one$used]) > max(one$estimate.lost[!one$used]),
    NA
  )
  data.frame(
    samples = length(unique(found$seed)),
    mean_error = mean(error),
    within_0.1 = mean(error < 0.1),
    largest_error = max(error),
    largest_bias = max(abs(tapply(found$estimate - found$truth, found[c("term", "class")], mean))),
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
    score_effects(found, true_effects(task))
  })
  do.call(rbind, scores)
}
