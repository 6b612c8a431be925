# A cluster's nodes need not share a file system with the caller. One that does not have a shared
# data file is sent a copy, which it keeps for the call.

#' The handles of the files that some data lie in
#' @param data Any value.
#' @noRd
shared_handles <- function(data) {
  if (inherits(data, "nnmix_mapped")) {
    return(Filter(length, list(attr(data, "handle"))))
  }
  if (is.list(data)) unique(do.call(c, unname(lapply(data, shared_handles))))
}

#' @param handle A shared data handle.
#' @noRd
can_reach <- function(handle) is.list(tryCatch(open_shared(handle), error = function(error) NULL))

#' @param nodes A list from `open_nodes()`.
#' @inheritParams shared_handles
#' @noRd
send_shared_files <- function(nodes, data) {
  send <- function(handle) {
    connection <- file(handle$path, "rb", raw = TRUE)
    on.exit(close(connection))
    while (length(piece <- readBin(connection, "raw", 2^24)) > 0) {
      nodes$call_all(node_receive_piece, handle$path, piece)
    }
  }
  for (handle in shared_handles(data)) {
    if (any(unlist(nodes$call_all(node_wants_file, handle)))) send(handle)
  }
}

#' What runs on a node
#' @inheritParams can_reach
#' @param path A string: the file's path on the caller's host.
#' @param piece A raw vector.
#' @noRd
node_wants_file <- function(handle) {
  wanted <- !can_reach(handle)
  node_store$copies[handle$path] <- list(if (wanted) tempfile("nnmix-", tempdir(check = TRUE)))
  wanted
}

node_receive_piece <- function(path, piece) {
  copy <- node_store$copies[[path]]
  if (!is.null(copy)) {
    write_file(copy, "ab", function(connection) writeBin(piece, connection))
  }
  TRUE
}

#' Point some data at this node's copies
#' @inheritParams shared_handles
#' @noRd
with_own_files <- function(data) {
  if (inherits(data, "nnmix_mapped")) {
    attr(data, "handle")$path <- data$path <- node_store$copies[[data$path]] %||% data$path
  } else if (is.list(data)) {
    data[] <- lapply(data, with_own_files)
  }
  data
}
