# The file's layout is in docs/formats.md.
shared_magic <- charToRaw("NNMIXDAT")
shared_format <- 2L
shared_prefix_bytes <- 64
shared_rows_at <- 16

#' The first 52 bits of some fingerprints
#' @param digits A character vector.
#' @noRd
hash_number <- function(digits) {
  strtoi(substr(digits, 1, 7), 16) * 2^24 + strtoi(substr(digits, 8, 13), 16)
}

#' @param file A handle or a piece. Its `layout` has `x` and `extras` (shapes), `labels` and
#'   `precision`.
#' @return A list of sizes in bytes: `width` of a value of `x`, `x` with its padding, all of a row's
#'   `values`, and its `record`, with any checksum.
#' @noRd
record_sizes <- function(file) {
  layout <- file$layout
  width <- if (layout$precision == "single") 4 else 8
  x <- ceiling(prod(layout$x) * width / 8) * 8
  values <- x + 8 * sum(vapply(layout$extras, prod, 0))
  list(width = width, x = x, values = values, record = values + 8 * isTRUE(file$checksums))
}

#' The bytes of a header that an append changes
#'
#' A file with checksums has its count twice, since a wrong one would lose rows in silence.
#' @param rows,content Numbers: the count of rows, and their running fingerprint.
#' @param checksums A flag: whether the file has them.
#' @noRd
shared_tally <- function(rows, content, checksums) {
  c(
    writeBin(if (checksums) rep(as.integer(rows), 2) else rows, raw(), endian = "little"),
    writeBin(content, raw(), endian = "little")
  )
}

#' @param piece A list from `shared_piece()`.
#' @param connection A binary connection.
#' @param header A raw vector: the start of the file.
#' @param before A number: the rows that the file has already.
#' @param old A handle.
#' @noRd
shared_header <- function(piece) {
  stamp <- cpp_fingerprint(list(piece$x, piece$extras))
  description <- serialize(list(layout = piece$layout, stamp = stamp), NULL, version = 2)
  description <- c(description, raw(-length(description) %% 64))
  c(
    shared_magic,
    writeBin(c(shared_format, length(description)), raw(), endian = "little"),
    shared_tally(piece$rows, hash_number(stamp), TRUE),
    charToRaw(cpp_fingerprint(description)),
    description
  )
}

write_records <- function(piece, connection, header, before) {
  sizes <- record_sizes(piece)
  as_bytes <- function(values, rows, width) {
    matrix(writeBin(c(t(read_rows(values, rows))), raw(), width, "little"), ncol = length(rows))
  }
  at_once <- max(1, 2^22 %/% sizes$record)
  for (first in seq(1, piece$rows, at_once)) {
    rows <- first:min(first + at_once - 1, piece$rows)
    x <- as_bytes(piece$x, rows, sizes$width)
    padding <- matrix(as.raw(0), sizes$x - nrow(x), length(rows))
    records <- do.call(rbind, c(list(x, padding), lapply(piece$extras, as_bytes, rows, 8)))
    if (piece$checksums) {
      records <- native(cpp_with_checksums(records, header, before + first - 1))
    }
    writeBin(c(records), connection)
  }
}

# The count of rows is raised last, so a failure leaves the file as it was.
append_records <- function(piece, old) {
  if (!identical(piece$layout, old$layout)) {
    abort(
      "The new rows do not match those in ",
      old$path,
      ": they must have the same shapes, and ",
      "labels, weights and groups just where it has them."
    )
  }
  if (old$rows + piece$rows > .Machine$integer.max) {
    abort("A file can hold at most 2^31 - 1 rows.")
  }
  header <- readBin(old$path, "raw", shared_prefix_bytes)
  write_file(old$path, "r+b", function(connection) {
    seek(connection, old$start + old$rows * record_sizes(old)$record, rw = "write")
    write_records(piece, connection, header, old$rows)
  })
  write_file(old$path, "r+b", function(connection) {
    seek(connection, shared_rows_at, rw = "write")
    content <- hash_number(cpp_fingerprint(list(old$content, piece$x, piece$extras)))
    writeBin(shared_tally(old$rows + piece$rows, content, old$checksums), connection)
  })
}

#' @param path A string.
#' @return A handle.
#' @noRd
read_shared_header <- function(path) {
  refuse <- function(...) abort("The shared data file ", path, " ", ..., kind = "shared_data")
  if (!file.exists(path) || dir.exists(path)) {
    refuse("is missing. Every worker must find it at that path.")
  }
  connection <- file(path, "rb", raw = TRUE)
  on.exit(close(connection))
  prefix <- readBin(connection, "raw", shared_prefix_bytes)
  if (!identical(prefix[1:8], shared_magic)) {
    refuse("was not written by `shared_data()`.")
  }
  numbers <- readBin(prefix[9:16], "integer", 2, endian = "little")
  if (isTRUE(numbers[1] > shared_format)) {
    refuse("is from a newer nnmix. Update nnmix.")
  }
  start <- shared_prefix_bytes + numbers[2]
  if (isTRUE(start > file.size(path))) {
    refuse("is truncated. Write it again.")
  }
  description <- if (isTRUE(numbers[2] > 0)) readBin(connection, "raw", numbers[2])
  checksums <- identical(numbers[1], 2L)
  type <- if (checksums) "integer" else "double"
  rows <- unique(as.double(readBin(prefix[shared_rows_at + 1:8], type, 2, endian = "little")))
  if (
    !numbers[1] %in% seq_len(shared_format) ||
      length(rows) != 1 ||
      !is_whole(rows) ||
      rows < 1 ||
      !identical(charToRaw(cpp_fingerprint(description)), prefix[33:64])
  ) {
    refuse("is damaged. Write it again.")
  }
  handle <- c(
    list(
      path = normalizePath(path),
      rows = rows,
      start = start,
      checksums = checksums,
      content = readBin(prefix[shared_rows_at + 9:16], "double", endian = "little")
    ),
    unserialize(description)
  )
  if (start + rows * record_sizes(handle)$record > file.size(path)) {
    refuse("is truncated. Write it again.")
  }
  structure(handle, class = "nnmix_shared_data")
}
