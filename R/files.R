#' Write through a connection, and raise an error if any of it fails
#'
#' R reports a full disk by a warning at most, and sometimes only on closing.
#' @param path A string.
#' @param mode A string: as `open` in [file()].
#' @param write A function of the connection.
#' @param shown A string: the path to name in a message.
#' @noRd
write_file <- function(path, mode, write, shown = path) {
  problems <- character()
  note <- function(condition) problems <<- c(problems, conditionMessage(condition))
  attempt <- function(code) {
    withCallingHandlers(tryCatch(code, error = note), warning = function(warning) {
      note(warning)
      invokeRestart("muffleWarning")
    })
  }
  dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE)
  connection <- attempt(file(path, mode, raw = TRUE))
  if (inherits(connection, "connection")) {
    tryCatch(attempt(write(connection)), finally = attempt(close(connection)))
  }
  if (length(problems) > 0) {
    abort(
      "Cannot write ",
      shown,
      ": ",
      problems[1],
      ". Check that the disk has room and that the ",
      "folder can be written to.",
      kind = "write"
    )
  }
  invisible()
}

#' Replace a file only once its successor is complete
#' @param path A string.
#' @param write A function of a binary connection.
#' @param value Any value, to be saved for [readRDS()].
#' @noRd
write_atomically <- function(path, write) {
  partial <- paste0(path, ".", Sys.getpid(), ".partial")
  on.exit(unlink(partial))
  write_file(partial, "wb", write, shown = path)
  if (!suppressWarnings(file.rename(partial, path))) {
    abort("Cannot write ", path, ": it cannot be replaced. Is it a folder?", kind = "write")
  }
  invisible()
}

save_atomically <- function(value, path) {
  write_atomically(path, function(connection) saveRDS(value, connection))
}
