#' Data that all workers on a host share
#'
#' Writes the rows to a file and returns a small handle, which [fit()][fit.nnmix_network],
#' [fit_many()], [fit_mixture()], `predict()` and `evaluate()` take in place of `x` and `y`. Workers
#' map the file into memory, so they hold one copy between them, and it may be larger than memory.
#'
#' A new file replaces an old one only once it is complete, and appended rows count only once they
#' are all written. A handle keeps to the rows that the file had when the handle was made. Processes
#' that write to one file take turns, through a hidden lock file beside it. If another program
#' overwrites a file, a call that is using it ends with an error.
#'
#' Each row is stored with a checksum. Rows are verified a block at a time, when a call first reads
#' them, and a damaged one is an error.
#'
#' @param x A numeric matrix or array, rows first. To reopen a file, leave it out or give the path.
#' @param y A numeric vector, matrix or array, or labels (a factor, or a character or logical
#'   vector). `NULL` if there is no response. Appended rows can have only the first piece's labels,
#'   so give that piece a factor with all the levels.
#' @param path A string: the file. The default lasts as long as this R session.
#' @param append A flag: whether to add the rows to the file, if it exists.
#' @param weights A numeric vector of sample weights, or `NULL`.
#' @param group A vector of whole numbers or a factor: the groups of [fit_mixture()]. Or `NULL`.
#'   Across appended pieces, use numbers.
#' @param precision A string: `"single"` or `"double"`, for `x`. Appended rows take the file's.
#' @inheritParams net_sequential
#' @return A handle, of class `nnmix_shared_data`.
#' @examples
#' path <- tempfile()
#' shared_data(as.matrix(iris[1:75, 1:4]), iris$Species[1:75], path)
#' flowers <- shared_data(as.matrix(iris[76:150, 1:4]), iris$Species[76:150], path, append = TRUE)
#' fit(net_mlp(), flowers, seed = 1)
#' shared_data(path = path)
#' @export
shared_data <- function(
  x = NULL,
  y = NULL,
  path = tempfile("nnmix-"),
  append = FALSE,
  ...,
  weights = NULL,
  group = NULL,
  precision = "single"
) {
  refuse_dots("shared_data", ...)
  if (is.null(x) || is_string(x)) {
    if (is.null(x) && missing(path) || !is.null(y %||% weights %||% group)) {
      abort("Give `x` to write a file, or a `path` to reopen one.")
    }
    return(read_shared_header(check_string(x %||% path, name = "path")))
  }
  path <- path.expand(check_string(path))
  append <- check_flag(append)
  lock <- lock_shared_file(path)
  on.exit(release_lock(lock))
  old <- if (append && file.exists(path)) read_shared_header(path)
  piece <- shared_piece(x, y, weights, group, old$layout$labels)
  piece$layout$precision <- old$layout$precision %||% check_choice(precision, c("single", "double"))
  piece$checksums <- old$checksums %||% TRUE
  if (is.null(old)) {
    write_atomically(path, function(connection) {
      header <- shared_header(piece)
      writeBin(header, connection)
      write_records(piece, connection, header, 0)
    })
  } else {
    append_records(piece, old)
  }
  read_shared_header(path)
}

#' Wait for this process's turn to write a shared data file
#' @param path A string: the file, which need not exist.
#' @return A lock, for `release_lock()`.
#' @noRd
lock_shared_file <- function(path) {
  target <- normalizePath(path, mustWork = FALSE)
  seconds <- getOption("nnmix.timeout", 86400)
  take_lock(file.path(dirname(target), paste0(".", basename(target), ".lock")), seconds, path) %||%
    abort(
      "Another process has been writing the shared data file ",
      path,
      " for over ",
      counted(seconds, "second"),
      ". Stop it, or raise `options(nnmix.timeout = )`.",
      kind = "shared_data"
    )
}

#' Check some rows, and say how they will be laid out
#' @inheritParams shared_data
#' @param labels A vector: the file's labels so far, or `NULL`.
#' @noRd
shared_piece <- function(x, y, weights, group, labels) {
  data <- array_data(x, y, NULL)
  rows <- NROW(data$x)
  if (!is.null(labels_of(data$y))) {
    labels <- labels %||% labels_of(data$y)
    data$y <- label_codes(data$y, labels, "y")
  } else {
    labels <- NULL
  }
  if (is.factor(group) || is.character(group)) {
    group <- group_numbers(group)
  }
  extras <- list(y = data$y, weights = check_weights(weights, rows, "weights"), group = group)
  extras <- Filter(Negate(is.null), extras)
  for (name in names(extras)) {
    extras[[name]] <- check_array(extras[[name]], name)
    if (NROW(extras[[name]]) != rows) {
      abort("`x` has ", counted(rows, "row"), ", but `", name, "` has ", NROW(extras[[name]]), ".")
    }
    check_cells(extras[[name]], name)
  }
  layout <- list(x = row_shape(data$x), extras = lapply(extras, row_shape), labels = labels)
  list(x = data$x, extras = extras, rows = rows, layout = layout)
}

#' Numbers for text groups that are the same in every piece of a file
#' @param group A factor or a character vector.
#' @noRd
group_numbers <- function(group) {
  names <- unique(as.character(group))
  numbers <- hash_number(vapply(names, cpp_fingerprint, ""))
  replace(numbers, is.na(names), NA)[match(group, names)]
}

#' The parts of a shared file, as arrays that the core maps when it needs them
#' @param handle A handle.
#' @param y The caller's own `y`, which must be `NULL`.
#' @return A list: `x`, and `y`, `weights` and `group` where the file has them.
#' @noRd
open_shared <- function(handle, y = NULL) {
  if (!is.null(y)) {
    abort("Shared data hold their own response, so leave `y` out, and name the other arguments.")
  }
  # The core holds the file to this header. It is read first, so that no change can slip between.
  header <- if (utils::file_test("-f", handle$path)) {
    readBin(handle$path, "raw", shared_prefix_bytes)
  }
  current <- read_shared_header(handle$path)
  grown <- current$rows > handle$rows
  if (
    !identical(current$stamp, handle$stamp) || !grown && !identical(current$content, handle$content)
  ) {
    abort(
      "The shared data file ",
      handle$path,
      " was replaced after this handle was made. ",
      "Reopen it with `shared_data(path = )`."
    )
  }
  layout <- current$layout
  sizes <- record_sizes(current)
  # What an earlier call verified may have been damaged since.
  cpp_forget_verified(handle$path)
  mapped <- function(shape, offset, width) {
    structure(
      class = "nnmix_mapped",
      handle = handle,
      header = header,
      list(
        path = handle$path,
        dim = as.integer(c(handle$rows, shape)),
        offset = current$start + offset,
        record = sizes$record,
        width = width,
        content = handle$content
      )
    )
  }
  offsets <- sizes$x + 8 * cumsum(c(0, vapply(layout$extras, prod, 0)))
  parts <- Map(
    mapped,
    layout$extras,
    offsets[seq_along(layout$extras)],
    rep(8, length(layout$extras))
  )
  if (!is.null(layout$labels)) {
    parts$y$labels <- layout$labels
  }
  c(list(x = mapped(layout$x, 0, sizes$width)), parts)
}

#' @export
dim.nnmix_mapped <- function(x) x[["dim"]]

#' @export
dim.nnmix_shared_data <- function(x) as.integer(c(x$rows, x$layout$x))

#' @export
print.nnmix_shared_data <- function(x, ...) {
  writeLines(c(
    paste0(
      "Shared data: ",
      counted(x$rows, "row"),
      " of shape ",
      shape_text(x$layout$x),
      " in ",
      x$layout$precision,
      " precision",
      if (length(x$layout$extras) > 0) paste(", with", listed(names(x$layout$extras)))
    ),
    paste("File:", x$path)
  ))
  invisible(x)
}
