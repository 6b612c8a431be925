# The sections of speed.R for mixtures on many cores and on much data.

source(bench_file("tasks.R"))

#' Two classes of curves, in groups with levels of their own
#' @param groups,size Whole numbers: how many groups, and the rows of each.
level_data <- function(groups, size) {
  set.seed(1)
  id <- rep(seq_len(groups), each = size)
  data <- data.frame(
    id,
    time = seq_len(size),
    x1 = runif(length(id), -2, 2),
    x2 = rnorm(length(id))
  )
  curve <- ifelse(id %% 2 == 0, sin(2 * data$x1), data$x2 - data$x1)
  transform(data, y = curve + rnorm(groups)[id] + rnorm(length(id), sd = 0.5))
}

#' The seconds of a call in a new process, and the megabytes that it adds to the peak
#' @param prepare A function that gives a function to time.
#' @param ... Its arguments.
time_apart <- function(prepare, ...) {
  node <- parallel::makeCluster(1)
  on.exit(parallel::stopCluster(node))
  parallel::clusterExport(node, c("bench_file", "level_data"))
  measure <- function(prepare, ...) {
    library(nnmix)
    source(bench_file("workloads.R"))
    call <- prepare(...)
    gc()
    cat("5", file = "/proc/self/clear_refs")
    before <- peak_megabytes()
    c(seconds = seconds(call()), added_mb = peak_megabytes() - before)
  }
  parallel::clusterCall(node, measure, prepare, ...)[[1]]
}

mixture_cores <- function() {
  data <- task_panel()$data
  m <- fit_mixture(y ~ . | id, data, 3, seed = 1)
  calls <- list(
    fit = function(workers) fit_mixture(y ~ . | id, data, 3, seed = 1, workers = workers),
    select = function(workers) select_mixture(y ~ . | id, data, 1:3, seed = 1, workers = workers),
    bootstrap = function(workers) bootstrap_mixture(m, 40, seed = 1, workers = workers)
  )
  gain <- function(call) median(replicate(repeats, seconds(call(1)) / seconds(call(2))))
  cat("The gain from a second thread, on the simulated panel:\n")
  print(sapply(calls, gain), digits = 3)
}

large_mixtures <- function() {
  resamples <- function() {
    data <- linear_data(1e5)$frame
    m <- fit_mixture(y ~ ., data, 4, expert = net_linear(), seed = 1)
    function() bootstrap_mixture(m, times = 200, seed = 1)
  }
  million <- function() {
    data <- level_data(1e5, 10)
    function() fit_mixture(y ~ x1 + x2 | id, data, 2, random = ~1, seed = 1)
  }
  serial <- function(groups, size) {
    data <- level_data(groups, size)
    control <- mixture_control(max_iterations = 10, tolerance = 0, start = data$id %% 2 + 1)
    function() {
      fit_mixture(
        y ~ x1 + x2 | id,
        data,
        2,
        expert = net_linear(),
        random = ~ 1 + time,
        time = time,
        serial = TRUE,
        control = control
      )
    }
  }
  figures <- rbind(
    `200 resamples of 100,000 rows` = time_apart(resamples),
    `networks with random intercepts, a million rows` = time_apart(million),
    `slopes and serial errors, 1,000 groups of 20` = time_apart(serial, 1000, 20),
    `10,000 groups of 20` = time_apart(serial, 10000, 20),
    `1,000 groups of 200` = time_apart(serial, 1000, 200)
  )
  print(figures, digits = 3)
}
