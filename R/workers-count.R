default_workers <- function() if (in_worker()) 1L else as.integer(parallelly::availableCores())

#' Where and how a call's jobs run
#' @param workers As in `fit_many()`.
#' @param checkpoint A string, or `NULL`.
#' @param timeout A number of seconds.
#' @return An environment, which the runner keeps its notes in.
#' @noRd
new_backend <- function(workers, checkpoint = NULL, timeout = getOption("nnmix.timeout", 86400)) {
  backend <- new.env(parent = emptyenv())
  backend$folder <- check_string(checkpoint, optional = TRUE)
  backend$timeout <- if (identical(timeout, Inf)) Inf else check_number(timeout, 0, open = "lowest")
  if (inherits(workers, "cluster") && length(workers) > 0) {
    backend$kind <- "cluster"
    backend$cluster <- workers
  } else if (identical(workers, "foreach")) {
    backend$kind <- "foreach"
  } else if (is.null(workers) || length(workers) == 1 && is_whole(workers) && workers >= 1) {
    backend$kind <- "threads"
    backend$threads <- workers %||% default_workers()
  } else {
    abort(
      "`workers` must be a number of threads, \"foreach\" or a cluster, not ",
      described(workers),
      "."
    )
  }
  backend
}

#' @param backend An environment from `new_backend()`.
#' @noRd
worker_count <- function(backend) {
  switch(
    backend$kind,
    threads = backend$threads,
    cluster = length(backend$cluster),
    foreach = if (requireNamespace("foreach", quietly = TRUE)) foreach::getDoParWorkers() else 1
  )
}

#' How many of a backend's workers may share this machine's memory
#' @inheritParams worker_count
#' @noRd
local_workers <- function(backend) {
  cores <- if (backend$kind != "threads") parallel::detectCores()
  min(worker_count(backend), cores, na.rm = TRUE)
}
