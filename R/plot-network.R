#' Draw a fit's history
#'
#' One panel for the loss and one for each metric, with the validation figures dashed.
#'
#' @param x A fit.
#' @param metrics A character vector: which of `"loss"` and the metrics to draw. `NULL` means all.
#' @param ... Graphical parameters for [graphics::matplot()].
#' @return `x`, invisibly.
#' @examples
#' plot(fit(net_mlp(), mpg ~ ., mtcars, batch_size = 8, epochs = 50, validation_split = 0.25))
#' @export
plot.nnmix_network <- function(x, metrics = NULL, ...) {
  history <- history_to_draw(x)
  figures <- grep("^(epoch$|val_)", names(history), value = TRUE, invert = TRUE)
  figures <- vapply(metrics %||% figures, check_choice, "", figures, "metrics")
  with_panels(
    length(figures),
    for (figure in figures) {
      lines <- history[intersect(paste0(c("", "val_"), figure), names(history))]
      draw(
        graphics::matplot,
        list(
          history$epoch,
          lines,
          type = if (nrow(lines) > 30) "l" else "o",
          pch = 20,
          lty = 1:2,
          lwd = 2,
          col = class_colours(2),
          xlab = "Epoch",
          ylab = figure
        ),
        ...
      )
      if (ncol(lines) > 1) {
        legend_above(c(Training = class_colours(2)[1], Validation = class_colours(2)[2]), lty = 1:2)
      }
    }
  )
  invisible(x)
}

#' @param x A fit.
#' @noRd
history_to_draw <- function(x) {
  check_fitted(x)
  if (NROW(x$history) == 0) {
    abort("The fit has no history to draw: it has not been trained by `fit()`.")
  }
  x$history
}
