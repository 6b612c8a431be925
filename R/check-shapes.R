#' Shapes in which one extent may be -1
#' @param shape A numeric vector.
#' @param size A number: how many values there are.
#' @param name,what Strings, for the message.
#' @noRd
check_open_shape <- function(shape, name) {
  shape <- unlist(shape)
  if (
    length(shape) == 0 || !is_whole(shape) || any(shape < 1 & shape != -1) || sum(shape == -1) > 1
  ) {
    abort("`", name, "` must be positive whole numbers, of which one may be -1.")
  }
  as.integer(shape)
}

close_shape <- function(shape, size, what) {
  closed <- replace(shape, shape == -1, size %/% prod(abs(shape)))
  if (prod(closed) != size) {
    abort(what, " cannot put ", counted(size, "value"), " into shape ", shape_text(shape), ".")
  }
  as.integer(closed)
}

shape_text <- function(shape) paste0("(", paste(shape, collapse = ", "), ")")
