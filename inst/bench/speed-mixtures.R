# The sections of speed.R for mixtures on many cores and on much data.

source(bench_file("tasks.R"))

#' The seconds that a default fit spends on each job, as a list with a vector for each stage
#' @param fit A function that fits on one worker.
job_lengths <- function(fit) {
  stages <- list()
  execute <- nnmix:::execute_jobs
  on.exit(utils::assignInNamespace("execute_jobs", execute, "nnmix"))
  timed <- function(task, data, jobs, threads, deliver) {
    ends <- as.double(Sys.time())
    results <- execute(task, data, jobs, threads, function(position, result) {
      ends <<- c(ends, as.double(Sys.time()))
      deliver(position, result)
    })
    networks <- function(job) {
      max(1, length(job$core$experts) + !is.null(job$core$gate)) * max(1, job$core$members)
    }
    stages <<- c(stages, list(list(seconds = diff(ends), networks = sapply(jobs, networks))))
    results
  }
  utils::assignInNamespace("execute_jobs", timed, "nnmix")
  list(total = seconds(fit()), stages = stages)
}

#' The speed-up on some cores, if nothing but the lengths of the jobs held it back
#'
#' A stage lasts as long as its work shared evenly, or as its longest job. On threads the networks
#' of a job train side by side; its E-steps do not, which this leaves out.
#' @param measured A list from `job_lengths()`.
#' @param cores A number.
#' @param threads A flag: whether the cores are threads, not processes.
projected_gain <- function(measured, cores, threads) {
  stage_time <- function(stage) {
    max(sum(stage$seconds) / cores, stage$seconds / if (threads) stage$networks else 1)
  }
  in_r <- measured$total - sum(unlist(lapply(measured$stages, `[[`, "seconds")))
  measured$total / (in_r + sum(sapply(measured$stages, stage_time)))
}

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
  panel <- task_panel(240)$data
  gated <- task_gated(1200)$data
  fits <- list(
    panel = function(workers) fit_mixture(y ~ . | id, panel, 3, seed = 1, workers = workers),
    gated = function(workers) {
      gate <- ~ x1 + x2 + x3 + x4 + x5
      fit_mixture(y ~ . - id, gated, 3, gate = gate, seed = 1, workers = workers)
    }
  )
  figures <- sapply(fits, function(fit) {
    times <- race(function() fit(1), function() fit(2))
    measured <- job_lengths(function() fit(1))
    gains <- function(threads) {
      sapply(c(`2` = 2, `16` = 16, `64` = 64), projected_gain, measured = measured, threads)
    }
    c(measured_on_2 = times[1] / times[2], threads = gains(TRUE), processes = gains(FALSE))
  })
  cat("A default mixture's speed-up, measured and worked out from its jobs' lengths:\n")
  print(t(figures), digits = 3)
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
