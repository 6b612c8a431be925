# A sealed file is an uncompressed RDS file, then a tag and a checksum. readRDS() trusts what it
# parses, and one wrong bit can crash it, so the checksum is verified first. It stops before the
# seal, which lets any nnmix read a manifest and refuse a later version.
seal_tag <- charToRaw("NNMIXMD5")
seal_bytes <- length(seal_tag) + 32

#' The checksum of a file's first bytes, which are read in pieces to spare memory
#' @param path A string.
#' @param size A number: how many bytes.
#' @param owner A string that is summed with them, so that the file is valid for that owner alone.
#' @return A raw vector: 32 hexadecimal digits.
#' @noRd
file_checksum <- function(path, size, owner) {
  connection <- file(path, "rb", raw = TRUE)
  on.exit(close(connection))
  pieces <- diff(c(seq(0, size - 1, by = 2^24), size))
  sums <- vapply(pieces, function(bytes) cli::hash_raw_md5(readBin(connection, "raw", bytes)), "")
  charToRaw(cli::hash_md5(paste(c(sums, owner), collapse = " ")))
}

#' The checksum at a file's end, or `NULL` if it has no seal
#' @param path A string: a file that exists.
#' @noRd
stored_checksum <- function(path) {
  if (file.size(path) <= seal_bytes) {
    return(NULL)
  }
  connection <- file(path, "rb", raw = TRUE)
  on.exit(close(connection))
  seek(connection, -seal_bytes, "end")
  if (identical(readBin(connection, "raw", length(seal_tag)), seal_tag)) {
    readBin(connection, "raw", seal_bytes)
  }
}

#' Save a list atomically, with a seal
#' @param value A list.
#' @inheritParams file_checksum
#' @noRd
save_sealed <- function(value, path, owner) {
  write_atomically(path, function(connection) {
    saveRDS(value, connection)
    flush(connection)
    checksum <- file_checksum(summary(connection)$description, seek(connection), owner)
    writeBin(c(seal_tag, checksum), connection)
  })
}

#' A sealed list, or `NULL` if its file is missing, unreadable, damaged or another owner's
#' @inheritParams file_checksum
#' @param or_unsealed A flag: whether a file with no seal is taken on trust.
#' @noRd
read_sealed <- function(path, owner, or_unsealed = FALSE) {
  read <- function() {
    stored <- stored_checksum(path)
    sound <- if (is.null(stored)) {
      or_unsealed
    } else {
      identical(stored, file_checksum(path, file.size(path) - seal_bytes, owner))
    }
    if (sound) readRDS(path)
  }
  saved <- if (file.exists(path)) tryCatch(suppressWarnings(read()), error = function(error) NULL)
  if (is.list(saved)) saved
}
