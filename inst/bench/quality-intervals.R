# The section of quality.R for the coverage of default intervals. NNMIX_SAMPLES lowers the samples.

source(system.file("bench", "coverage.R", package = "nnmix"), local = TRUE)

interval_tasks <- list(
  slopes = cover_slopes,
  few_groups = cover_few_groups,
  overdispersed = cover_overdispersed,
  weather = cover_weather,
  gaps = cover_gaps,
  survey = cover_survey,
  confounded = cover_confounded,
  confounded_wide = function(seed) cover_confounded(seed, 500, 10),
  classes_of_rows = cover_classes,
  classes_of_units = function(seed) cover_classes(seed, 5)
)

#' One sample's estimates, whether they are covered, and their widths beside the classical ones
#' @param task A list from one of `interval_tasks`.
sample_intervals <- function(task) {
  m <- fit_task(task)
  table <- tidy(m, conf.int = TRUE)
  at <- match(names(task$truth), table$term)
  if (m$k > 1) {
    slopes <- which(table$term == "x")
    order <- order(-table$estimate[slopes])
    at <- c(slopes[order], which(table$term == "share")[order[1]])
  }
  width <- function(table) table$conf.high[at] - table$conf.low[at]
  data.frame(
    term = names(task$truth),
    error = table$estimate[at] - task$truth,
    covers = table$conf.low[at] < task$truth & task$truth < table$conf.high[at],
    width = width(table) / width(tidy(m, conf.int = TRUE, robust = FALSE))
  )
}

#' @param names A character vector: some of `interval_tasks`.
#' @param most A number: the most samples of each.
interval_coverage <- function(names = NULL, most = as.numeric(Sys.getenv("NNMIX_SAMPLES", 400))) {
  tables <- lapply(if (is.null(names)) names(interval_tasks) else names, function(name) {
    samples <- min(most, if (startsWith(name, "confounded")) 100 else 400)
    draw <- interval_tasks[[name]]
    found <- for_each(seq_len(samples), function(seed) sample_intervals(draw(seed)))
    terms <- lapply(split(found, found$term), function(one) {
      data.frame(
        task = name,
        term = one$term[1],
        samples,
        covers = mean(one$covers %in% TRUE),
        bias = mean(one$error),
        bias_in_sd = mean(one$error) / sd(one$error),
        width = mean(one$width, na.rm = TRUE)
      )
    })
    do.call(rbind, unname(terms))
  })
  do.call(rbind, tables)
}
