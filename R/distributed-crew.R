#' The workers of a distributed fit
#' @param backend An environment from `new_backend()`.
#' @return A list of functions:
#'   * `find_files(files)` turns paths and handles into handles that some worker can open;
#'   * `round(order, count, describe)` has each of `count` shards take a round, and gives their
#'     replies. `describe(j)` is called for a shard that no worker holds;
#'   * `close()`.
#' @noRd
open_crew <- function(backend) {
  switch(
    backend$kind,
    threads = thread_crew(backend),
    foreach = foreach_crew(backend),
    cluster = cluster_crew(backend)
  )
}

thread_crew <- function(backend) {
  store <- new.env(parent = emptyenv())
  list(
    find_files = function(files) chosen_files(files, list(reach_files(files))),
    round = function(order, count, describe) {
      for (j in setdiff(seq_len(count), names(store$shards))) {
        open_shard(store, describe(j))
      }
      lapply(raise_first(run_shards(store, order, backend$threads)), c, worker = "This process")
    },
    close = function() close_shards(store)
  )
}

foreach_crew <- function(backend) {
  list(
    find_files = function(files) chosen_files(files, list(reach_files(files))),
    round = function(order, count, describe) {
      replies <- foreach_replies(
        list(order = order, work = foreach_round),
        lapply(seq_len(count), describe)
      )
      if (!all(vapply(replies, is.list, NA))) {
        abort("A foreach worker died.", kind = "worker_lost")
      }
      lapply(raise_first(replies), function(reply) {
        check_worker_build(reply$build, "A foreach worker", backend)
        c(reply, worker = "The foreach backend")
      })
    },
    close = function() NULL
  )
}

# mirai cannot address a node, so every message goes to all, and a node is known by its own `id`.
cluster_crew <- function(backend) {
  labels <- character() # of the nodes, by id
  reach <- list() # by id: whether the node has each shard's file
  held <- list() # by id, for the live nodes: their shards
  note <- function(replies) {
    raise_first(replies)
    ids <- vapply(replies, `[[`, "", "id", USE.NAMES = FALSE)
    labels[setdiff(ids, names(labels))] <<- names(replies)[!ids %in% names(labels)]
    held <<- stats::setNames(lapply(replies, `[[`, "held"), ids)
    stats::setNames(lapply(replies, `[[`, "value"), ids)
  }
  nodes <- function() {
    if (is.null(backend$nodes)) {
      note(open_nodes(backend)$call_all(node_status))
    }
    backend$nodes
  }
  place <- function(orders) {
    if (is.null(backend$files_sent)) {
      backend$files_sent <- TRUE
      send_shared_files(nodes(), orders[[1]]$data)
      note(nodes()$call_all(node_status))
    }
    note(nodes()$call_each(node_adopt, deal_shards(orders, held, reach)))
  }
  list(
    find_files = function(files) {
      found <- note(nodes()$call_all(node_reach, files))
      reach <<- lapply(found, function(handles) lengths(handles) > 0)
      chosen_files(files, found)
    },
    round = function(order, count, describe) {
      replies <- vector("list", count)
      # Each further turn is paid for by a lost node.
      for (turn in 0:(2 * length(backend$cluster))) {
        order$shards <- which(lengths(replies) == 0)
        homeless <- setdiff(order$shards, unlist(held))
        if (length(homeless) > 0) {
          place(lapply(homeless, describe))
        }
        results <- note(nodes()$call_all(node_round, order))
        for (id in names(results)) {
          own <- raise_first(results[[id]])
          replies[as.integer(names(own))] <- lapply(own, c, worker = labels[[id]])
        }
        if (all(lengths(replies) > 0)) {
          return(replies)
        }
      }
      abort("The cluster's nodes do not answer for their shards.", kind = "worker_lost")
    },
    close = function() release_cluster(backend)
  )
}

#' Give each shard to the live node with the fewest, among those that can reach its rows
#' @param orders A list from `shard_order()`.
#' @param held,reach Lists by node: see `cluster_crew()`.
#' @return A list of orders for each node. Those for files go to all, and name their `owner`.
#' @noRd
deal_shards <- function(orders, held, reach) {
  load <- lengths(held)
  messages <- rep(list(list()), length(held))
  able <- lapply(orders, function(order) {
    Filter(function(i) is.null(order$file) || reach[[names(held)[i]]][order$shard], seq_along(held))
  })
  for (i in order(lengths(able))) {
    shard <- orders[[i]]
    if (length(able[[i]]) == 0) {
      abort(
        "A node was lost, and no other has the file of shard ",
        shard$shard,
        ", ",
        shard$file$path,
        ".",
        kind = "worker_lost"
      )
    }
    node <- able[[i]][which.min(load[able[[i]]])]
    load[node] <- load[node] + 1
    if (!is.null(shard$file)) {
      shard$owner <- names(held)[node]
      node <- seq_along(held)
    }
    messages[node] <- lapply(messages[node], c, list(shard))
  }
  messages
}

#' @param files A list of paths and handles.
#' @param found A list for each worker, from `reach_files()`.
#' @noRd
chosen_files <- function(files, found) {
  lapply(seq_along(files), function(j) {
    handles <- Filter(length, lapply(found, `[[`, j))
    path <- if (is.list(files[[j]])) files[[j]]$path else files[[j]]
    if (length(handles) == 0) {
      abort("No worker can open the shard ", path, ". It is missing, damaged or was replaced.")
    }
    if (length(unique(lapply(handles, `[`, c("rows", "content")))) > 1) {
      abort(
        "The workers have different files at ",
        path,
        ". To use each as a shard, give their ",
        "handles, as from `parallel::clusterCall(cluster, nnmix::shared_data, path)`."
      )
    }
    handles[[1]]
  })
}

#' @param values A list, in which some may be errors.
#' @noRd
raise_first <- function(values) {
  for (value in values) {
    if (inherits(value, "error")) stop(value)
  }
  values
}
