# What a worker does for a distributed fit. A `store` is an environment whose `shards` are the live
# ones, named by number.

#' @param files A list of paths and handles.
#' @return A list with a handle for each that this process can open, and `NULL` for the others. A
#'   handle's attribute `weight` has the `sum` of its weights, and the `rows` that have any.
#' @noRd
reach_files <- function(files) {
  reach <- function(file) {
    handle <- if (is.character(file)) read_shared_header(path.expand(file)) else file
    list(handle = handle, weights = open_shared(handle)$weights)
  }
  weigh <- function(handle, weights) {
    weights <- if (!is.null(weights)) read_rows(weights)
    totals <- if (is.null(weights)) rep(handle$rows, 2) else c(sum(weights), sum(weights > 0))
    structure(handle, weight = stats::setNames(totals, c("sum", "rows")))
  }
  lapply(files, function(file) {
    found <- tryCatch(reach(file), error = function(error) NULL)
    if (!is.null(found)) weigh(found$handle, found$weights)
  })
}

#' @param store An environment.
#' @param order A list: from `shard_order()` to open a shard, or else that of a round.
#' @param threads A number.
#' @noRd
open_shard <- function(store, order) {
  data <- with_own_files(order$data)
  lapply(shared_handles(data), open_shared)
  if (!is.null(order$file)) {
    file <- store$files[order$shard][[1]] %||% order$file
    data <- withCallingHandlers(
      scoring_data(order$reader, file, NULL),
      nnmix_error = function(error) abort("In the shard ", file$path, ": ", conditionMessage(error))
    )
  }
  load_engines(list(order$core))
  store$shards[[as.character(order$shard)]] <- native(cpp_shard_open(order$core, data))
}

run_shards <- function(store, order, threads = 1) {
  shards <- as.list(store$shards)
  shards <- shards[names(shards) %in% (order$shards %||% names(shards))]
  results <- stats::setNames(vector("list", length(shards)), names(shards))
  finished <- function(j, result) results[[j]] <<- result_or_error(result)
  native(cpp_shard_round(
    shards,
    order,
    max(min(threads, length(shards)), 1),
    list(finished = finished)
  ))
  results
}

#' What runs on a cluster's node. Each reply says who gives it, and which shards that node holds.
#' @param value Any value.
#' @param orders A list.
#' @inheritParams reach_files
#' @inheritParams open_shard
#' @noRd
node_status <- function(value = NULL) {
  tryCatch(
    list(value = value, id = node_id(), held = as.integer(names(node_store$shards))),
    error = identity
  )
}

node_id <- function() paste(Sys.info()[["nodename"]], Sys.getpid(), tempdir())

node_reach <- function(files) node_status(node_store$files <- reach_files(files))

node_adopt <- function(orders) {
  node_status(
    for (order in orders) {
      if (identical(order$owner %||% node_id(), node_id())) open_shard(node_store, order)
    }
  )
}

node_round <- function(order) node_status(run_shards(node_store, order))

#' @param request A list with the round's `order`.
#' @param shard A list from `shard_order()`.
#' @noRd
foreach_round <- function(request, shard) {
  store <- new.env(parent = emptyenv())
  on.exit(close_shards(store))
  open_shard(store, shard)
  c(raise_first(run_shards(store, request$order))[[1]], list(build = build_signature()))
}
