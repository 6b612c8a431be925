# The locks that this process holds. Its id is in each name, since a fork inherits none of them.
held_locks <- new.env(parent = emptyenv())

#' Take a lock that the system releases if this process dies
#' @param path A string: the lock's own file, which is empty and is left in place.
#' @param seconds A number: how long to wait for it.
#' @param shown A string: the path to name in a message.
#' @return A character vector, for `release_lock()`: empty if this process has the lock already.
#'   `NULL` if another process still has it.
#' @noRd
take_lock <- function(path, seconds, shown) {
  dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE)
  path <- file.path(normalizePath(dirname(path), mustWork = FALSE), basename(path))
  name <- paste(Sys.getpid(), path)
  if (!is.null(held_locks[[name]])) {
    return(character())
  }
  deadline <- Sys.time() + seconds
  while (is.null(handle <- cpp_try_lock(enc2native(path)))) {
    if (Sys.time() >= deadline) {
      return(NULL)
    }
    # Processes pause for different times, so that two do not keep giving way to each other.
    Sys.sleep(0.005 + Sys.getpid() %% 101 / 1e4)
  }
  if (inherits(handle, "nnmix_failure")) {
    advice <- if (file.exists(path)) {
      paste("If no other process is using it, delete its lock file", path)
    } else {
      "Check that the disk has room and that the folder can be written to"
    }
    abort("Cannot write ", shown, ": ", handle$error, ". ", advice, ".", kind = "write")
  }
  held_locks[[name]] <- handle
  name
}

#' @param lock What `take_lock()` returned.
#' @noRd
release_lock <- function(lock) {
  for (name in lock) {
    cpp_release_lock(held_locks[[name]])
    rm(list = name, envir = held_locks)
  }
}
