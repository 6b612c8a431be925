#' Read images and labels in MNIST's file format
#' @param folder A string: a folder with the four files, compressed or not. Debian's
#'   dataset-fashion-mnist package puts them in /usr/share/datasets/fashion-mnist.
#' @param part A string: "train" or "t10k".
#' @param most A number: read no more images than this.
#' @return A list: `x`, a row of values from 0 to 1 for each image, and `y`, labels from 0.
read_mnist <- function(folder, part, most = Inf) {
  read_idx <- function(kind) {
    path <- list.files(folder, paste0("^", part, "-", kind, ".idx"), full.names = TRUE)[1]
    if (is.na(path)) {
      stop("There is no ", part, "-", kind, " file in ", folder, call. = FALSE)
    }
    connection <- gzfile(path, "rb")
    on.exit(close(connection))
    axes <- readBin(connection, "integer", endian = "big") %% 256
    shape <- readBin(connection, "integer", axes, endian = "big")
    count <- min(shape[1], most)
    matrix(as.integer(readBin(connection, "raw", count * prod(shape[-1]))), count, byrow = TRUE)
  }
  list(x = read_idx("images") / 255, y = read_idx("labels")[, 1])
}
