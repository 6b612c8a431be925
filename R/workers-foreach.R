#' Run jobs on the registered foreach backend
#'
#' foreach hands results back only when all are in, so a worker that can see the checkpoint folder
#' saves its own. A job whose worker died comes back as `NULL`, and is tried once more.
#' @inheritParams execute_jobs
#' @param backend An environment from `new_backend()`.
#' @param files A character vector: each job's checkpoint file. Or `NULL`.
#' @noRd
run_on_foreach <- function(backend, task, data, jobs, deliver, files) {
  if (!requireNamespace("foreach", quietly = TRUE)) {
    abort("`workers = \"foreach\"` needs the foreach package. Install it, and register a backend.")
  }
  orders <- lapply(seq_along(jobs), function(i) {
    list(position = i, job = jobs[[i]], file = files[i])
  })
  for (attempt in 1:2) {
    replies <- Filter(
      is.list,
      foreach_replies(list(task = task, data = data, work = foreach_work), orders)
    )
    for (build in unique(lapply(replies, `[[`, "build"))) {
      if (!is.null(build)) check_worker_build(build, "A foreach worker", backend)
    }
    replies <- Filter(function(reply) !is.null(reply[["position"]]), replies)
    for (reply in replies) {
      deliver(reply$position, reply$result)
    }
    done <- vapply(replies, `[[`, 0L, "position")
    orders <- Filter(function(order) !order$position %in% done, orders)
    if (length(orders) == 0) {
      return(invisible())
    }
  }
  for (order in orders) {
    deliver(order$position, worker_lost("Its foreach worker died twice."))
  }
}

#' @param request A list: what every job needs. The backend sends it to a worker once.
#' @param orders A list with an entry for each job.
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

#' What a foreach worker does with one job
#' @param request,order Lists.
#' @noRd
foreach_work <- function(request, order) {
  result <- run_one_job(request$task, request$data, order$job)
  if (!is.null(order$file) && dir.exists(dirname(order$file)) && !inherits(result, "error")) {
    # The caller saves it again, and reports any failure then.
    try(save_atomically(result, order$file), silent = TRUE)
  }
  list(position = order$position, result = result, build = build_signature())
}

#' @inheritParams execute_jobs
#' @param job A list.
#' @noRd
run_one_job <- function(task, data, job) {
  tryCatch(execute_jobs(task, data, list(job), 1L)[[1]], error = identity)
}

#' @param cause A string.
#' @noRd
worker_lost <- function(cause) new_condition("The job was lost. ", cause, kind = "worker_lost")
