# On a node: the data of the call that it is serving.
node_store <- new.env(parent = emptyenv())

#' What runs on a cluster's node
#' @inheritParams run_on_team
#' @param job A list.
#' @noRd
node_keep <- function(task, data) {
  node_store$task <- task
  node_store$data <- with_own_files(data)
  TRUE
}

node_release <- function() {
  close_shards(node_store)
  unlink(unlist(node_store$copies))
  rm(list = ls(node_store), envir = node_store)
  TRUE
}

node_work <- function(job) run_in_worker(node_store$task, node_store$data, list(job))[[1]]

#' @param store An environment whose `shards` are the live ones of a distributed fit.
#' @noRd
close_shards <- function(store) {
  lapply(store$shards, cpp_shard_close)
  store$shards <- NULL
}

#' A function that asks a node for its build. It must not refer to nnmix, which may be missing.
#' @noRd
node_greeting <- function() {
  greet <- function(libraries) {
    found <- requireNamespace("nnmix", quietly = TRUE) ||
      requireNamespace("nnmix", lib.loc = c(.libPaths(), libraries), quietly = TRUE)
    if (found) asNamespace("nnmix")$build_signature()
  }
  environment(greet) <- baseenv()
  greet
}

#' Run jobs on a `parallel` cluster, sending the data to each node once for the whole call
#' @inheritParams run_on_foreach
#' @noRd
run_on_cluster <- function(backend, task, data, jobs, deliver) {
  if (is.null(backend$nodes)) {
    nodes <- open_nodes(backend)
    send_shared_files(nodes, data)
    nodes$call_all(node_keep, task, data)
  }
  backend$nodes$apply(jobs, node_work, deliver)
}

#' Take up a cluster, once each node has shown that it has this nnmix
#' @param backend An environment from `new_backend()`.
#' @return A list of functions, which leave out the nodes that are lost:
#'   * `call_all(work, ...)` runs `work(...)` on every node, and names the values by node;
#'   * `call_each(work, messages)` does so with one of `messages` for each;
#'   * `apply(jobs, work, deliver)` gives each job to the next free node;
#'   * `close(work, ...)` runs a last call, if the cluster is in a state to.
#' @noRd
open_nodes <- function(backend) {
  sockets <- all(vapply(backend$cluster, inherits, NA, c("SOCKnode", "SOCK0node")))
  backend$nodes <- if (sockets) {
    socket_nodes(backend$cluster, backend$timeout)
  } else if (inherits(backend$cluster, "miraiCluster")) {
    mirai_nodes(backend$cluster, backend$timeout)
  } else {
    other_nodes(backend$cluster)
  }
  builds <- backend$nodes$call_all(node_greeting(), .libPaths())
  for (who in names(builds)) {
    check_worker_build(builds[[who]], who, backend)
  }
  if (sockets) {
    send_promptly(lapply(backend$cluster, `[[`, "con"))
    backend$nodes$call_all(send_promptly)
  }
  # An interrupted call may have left its data behind.
  backend$nodes$call_all(node_release)
  backend$nodes
}

#' @param backend An environment from `new_backend()`.
#' @noRd
release_cluster <- function(backend) {
  nodes <- backend$nodes
  backend$nodes <- NULL
  if (!is.null(nodes)) nodes$close(node_release)
}

#' @param cluster A cluster.
#' @noRd
node_names <- function(cluster) {
  hosts <- vapply(
    cluster,
    function(node) {
      host <- if (is.list(node)) node$host
      if (is_string(host)) paste0(" (", host, ")") else ""
    },
    ""
  )
  paste0("Cluster node ", seq_along(cluster), hosts)
}

#' Any other kind of cluster, such as MPI, through parallel's public functions
#'
#' Jobs go in waves, so that results reach the checkpoint as the work goes on.
#' @param cluster A cluster.
#' @return As `open_nodes()`.
#' @noRd
other_nodes <- function(cluster) {
  busy <- FALSE
  guarded <- function(code) {
    busy <<- TRUE
    result <- withCallingHandlers(
      with_context(with_generator_kept(code), "The cluster failed, and must be restarted"),
      nnmix_error = function(error) busy <<- NA
    )
    busy <<- FALSE
    result
  }
  call_all <- function(work, ...) {
    stats::setNames(guarded(parallel::clusterCall(cluster, work, ...)), node_names(cluster))
  }
  list(
    call_all = call_all,
    call_each = function(work, messages) {
      force(messages)
      stats::setNames(guarded(parallel::clusterApply(cluster, messages, work)), node_names(cluster))
    },
    apply = function(jobs, work, deliver) {
      for (wave in split(seq_along(jobs), (seq_along(jobs) - 1) %/% (8 * length(cluster)))) {
        results <- guarded(parallel::clusterApplyLB(cluster, jobs[wave], work))
        for (i in seq_along(wave)) {
          deliver(
            wave[i],
            if (is.list(results[[i]])) results[[i]] else worker_lost("Its node died.")
          )
        }
      }
    },
    close = function(work, ...) {
      if (isTRUE(busy)) {
        warn_restart()
      }
      if (isFALSE(busy)) try(call_all(work, ...), silent = TRUE)
    }
  )
}

#' @param cause A string.
#' @noRd
warn_restart <- function(cause = "The cluster is still busy with abandoned jobs.") {
  warn(cause, " It must be restarted before it is used again.", kind = "cluster")
}
