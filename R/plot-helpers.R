#' Colours that readers with any colour vision can tell apart
#' @param count An integer.
#' @noRd
class_colours <- function(count) {
  if (count > 7) {
    return(grDevices::hcl.colors(count, "Dark 3"))
  }
  unname(grDevices::palette.colors(8, "Okabe-Ito")[c(6, 7, 4, 8, 2, 3, 1)][seq_len(count)])
}

#' Draw in a grid of panels, and put the layout back
#' @param count An integer: the number of panels. One leaves the user's layout alone.
#' @param code An expression.
#' @noRd
with_panels <- function(count, code) {
  if (count > 1) {
    old <- graphics::par(
      mfrow = rev(grDevices::n2mfrow(count)),
      mar = c(4, 4, 1.5, 1),
      mgp = c(2.4, 0.8, 0)
    )
    on.exit(graphics::par(old))
  }
  code
}

#' Call a plotting function, letting the user's arguments replace ours
#' @param painter A function.
#' @param defaults A list of its arguments.
#' @param ... Named graphical parameters.
#' @noRd
draw <- function(painter, defaults, ...) {
  given <- list(...)
  replaced <- nzchar(names(defaults)) & names(defaults) %in% names(given)
  do.call(painter, c(defaults[!replaced], given))
}
