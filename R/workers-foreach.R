#' Run jobs on the registered foreach backend
#'
#' Jobs go in a few bundles for each worker: few, because a bundle may cost a fork and a conversion
#' of the data, and more than one, so that uneven jobs balance out. foreach hands results back only
#' when all are in, so a worker that can see the checkpoint folder saves its own. A bundle whose
#' worker died comes back as `NULL`, and its jobs are tried once more, each on its own.
#' @inheritParams run_on_team
#' @param backend An environment from `new_backend()`.
#' @param files A list with each job's `checkpoint_file()`. Or `NULL`.
#' @noRd
run_on_foreach <- function(backend, task, data, jobs, deliver, files) {
  if (!requireNamespace("foreach", quietly = TRUE)) {
    abort("`workers = \"foreach\"` needs the foreach package. Install it, and register a backend.")
  }
  request <- list(task = task, data = data, work = foreach_work)
  waiting <- seq_along(jobs)
  for (bundles in c(4 * foreach::getDoParWorkers(), length(jobs))) {
    orders <- lapply(unname(split(waiting, (seq_along(waiting) - 1) %% bundles)), function(own) {
      list(positions = own, jobs = jobs[own], files = files[own])
    })
    # A lone task would be run in this very process, by a backend that forks.
    if (length(orders) == 1) {
      orders[[2]] <- list(jobs = list())
    }
    replies <- foreach_replies(request, orders)
    for (reply in Filter(function(reply) is.list(reply) && !is.null(reply$positions), replies)) {
      check_worker_build(reply$build, "A foreach worker", backend)
      Map(deliver, reply$positions, reply$results)
      waiting <- setdiff(waiting, reply$positions)
    }
    if (length(waiting) == 0) {
      return(invisible())
    }
  }
  for (position in waiting) {
    deliver(position, worker_lost("Its foreach worker died twice."))
  }
}

#' @param request A list: what every job needs. The backend sends it to a worker once.
#' @param orders A list with an entry for each bundle.
#' @noRd
foreach_replies <- function(request, orders) {
  force(request)
  order <- NULL
  loop <- foreach::foreach(
    order = orders,
    .packages = "nnmix",
    .errorhandling = "pass",
    .options.multicore = list(preschedule = FALSE)
  )
  `%dopar%` <- foreach::`%dopar%`
  withCallingHandlers(
    with_generator_kept(loop %dopar% request$work(request, order)),
    error = function(error) {
      abort(
        "The foreach backend failed: ",
        conditionMessage(error),
        ". If a worker died, restart the ",
        "workers and register them again.",
        kind = "worker_lost"
      )
    },
    warning = function(warning) {
      if (grepl("did not deliver", conditionMessage(warning))) invokeRestart("muffleWarning")
    }
  )
}

#' What a foreach worker does with one bundle
#' @param request,order Lists.
#' @noRd
foreach_work <- function(request, order) {
  results <- run_in_worker(request$task, request$data, order$jobs, function(position, result) {
    file <- order$files[[position]]
    if (!is.null(file) && dir.exists(dirname(file$path)) && !inherits(result, "error")) {
      # The caller saves it again, and reports any failure then.
      try(save_work(result, file), silent = TRUE)
    }
  })
  list(positions = order$positions, results = results, build = build_signature())
}

#' Run jobs on a worker's one thread. A fault of the whole run becomes each job's result.
#' @inheritParams run_on_team
#' @param ... Passed to `execute_jobs()`.
#' @noRd
run_in_worker <- function(task, data, jobs, ...) {
  tryCatch(
    {
      lapply(shared_handles(data), open_shared)
      execute_jobs(task, data, jobs, 1L, ...)
    },
    error = function(error) rep(list(error), length(jobs))
  )
}

#' @param cause A string.
#' @noRd
worker_lost <- function(cause) new_condition("The job was lost. ", cause, kind = "worker_lost")
