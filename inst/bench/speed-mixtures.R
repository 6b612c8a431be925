# The sections of speed.R for mixtures on many cores and on much data.

source(bench_file("tasks.R"))
source(bench_file("unit-tasks.R"))

#' Where the time of a fit goes
#' @param fit A function that fits on one worker.
#' @return A list: its `total` seconds, and its `stages`. Each of those has the seconds that R spent
#'   `before` it, the `seconds` and `networks` of each job, and the number of the stage with which
#'   they `begin`, which is earlier if they were foreseen.
job_lengths <- function(fit) {
  now <- function() as.double(Sys.time())
  networks <- function(job) {
    max(1, length(job$core$experts) + !is.null(job$core$gate)) * max(1, job$core$members)
  }
  own <- mget(c("run_on_team", "foresee_jobs"), asNamespace("nnmix"))
  put <- function(functions) Map(utils::assignInNamespace, names(functions), functions, "nnmix")
  on.exit(put(own))
  stages <- list()
  foreseen <- list()
  put(list(
    foresee_jobs = function(searches, stage, run) {
      searches <- own$foresee_jobs(searches, stage, run)
      jobs <- searches[[1]]$progress$foreseen[[stage$later]]
      foreseen[[length(foreseen) + 1]] <<- list(jobs = jobs, begin = length(stages) + 1)
      searches
    },
    run_on_team = function(team, task, data, jobs, deliver) {
      ends <- now()
      results <- own$run_on_team(team, task, data, jobs, function(position, result) {
        ends <<- c(ends, now())
        deliver(position, result)
      })
      stages[[length(stages) + 1]] <<- list(jobs = jobs, ends = ends, begin = length(stages) + 1)
      results
    }
  ))
  gc()
  start <- now()
  fit()
  total <- now() - start
  last_ends <- c(start, sapply(stages, function(stage) max(stage$ends)))
  describe <- function(stage, last_end) {
    early <- Find(function(round) identical(round$jobs, stage$jobs), foreseen)
    list(
      before = stage$ends[1] - last_end,
      seconds = diff(stage$ends),
      networks = sapply(stage$jobs, networks),
      begin = min(early$begin, stage$begin)
    )
  }
  list(total = total, stages = Map(describe, stages, last_ends[seq_along(stages)]))
}

#' The speed-up on some cores, if nothing but the lengths of the jobs held it back
#'
#' A stage lasts as long as its work shared evenly, or as its longest job. On threads the networks
#' of a job train side by side; what lies between their steps does not, which this leaves out.
#' Until its stage comes, a foreseen job has one thread. It is taken to keep that from the stages
#' that it meets, which understates the gain on a few cores.
#' @param measured A list from `job_lengths()`.
#' @param cores A number, greater than that of the foreseen jobs.
#' @param threads A flag: whether the cores are threads, not processes.
projected_gain <- function(measured, cores, threads) {
  stages <- measured$stages
  begins <- sapply(stages, `[[`, "begin")
  foreseen <- threads & begins < seq_along(stages)
  ends <- vector("list", length(stages))
  clock <- 0
  for (i in seq_along(stages)) {
    stage <- stages[[i]]
    clock <- clock + stage$before
    for (ahead in which(foreseen & begins == i)) {
      ends[[ahead]] <- clock + stages[[ahead]]$seconds
    }
    free <- cores - sum(unlist(ends) > clock)
    clock <- if (foreseen[i]) {
      clock + max(0, (ends[[i]] - clock) / stage$networks)
    } else {
      clock + max(sum(stage$seconds) / free, stage$seconds / if (threads) stage$networks else 1)
    }
  }
  after <- measured$total - sum(unlist(lapply(stages, `[`, c("before", "seconds"))))
  measured$total / (clock + after)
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
  turns <- 21
  models <- list(
    panel = list(y ~ . | id, task_panel()$data, 3),
    gated = list(y ~ . - id, task_gated()$data, 3, gate = ~ x1 + x2 + x3 + x4 + x5),
    choice = list(y ~ . | id, task_choice()$data, 2, family = "binomial"),
    hidden_classes = list(y ~ . | id, task_hidden_classes()$data, 3, time = quote(time))
  )
  nodes <- parallel::makeCluster(2)
  on.exit(parallel::stopCluster(nodes))
  figures <- sapply(models, function(model) {
    fit <- function(workers) do.call(nnmix::fit_mixture, c(model, seed = 1, workers = workers))
    # What the machine's two cores give to fits that share nothing.
    side_by_side <- function() {
      unlist(parallel::clusterCall(nodes, function(fit) system.time(fit(1))[["elapsed"]], fit))
    }
    fit(2)
    side_by_side()
    one_turn <- function() {
      measured <- job_lengths(function() fit(1))
      one <- seconds(fit(1))
      c(
        measured_on_2 = one / seconds(fit(2)),
        two_separate_fits = sum(one / side_by_side()),
        threads_16 = projected_gain(measured, 16, TRUE),
        threads_64 = projected_gain(measured, 64, TRUE),
        processes_16 = projected_gain(measured, 16, FALSE)
      )
    }
    apply(replicate(turns, one_turn()), 1, median)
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
