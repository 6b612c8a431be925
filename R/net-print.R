#' A network's layers, shapes and numbers of weights
#'
#' @param object A network or a fit.
#' @param ... Not used.
#' @return A data frame with a row for each layer: `layer`, `type`, `activation`, `output_shape` and
#'   `parameters`. The last two are `NA` until the input's shape is known. Printing it also shows
#'   what [fit()] chose for a [net_mlp()].
#' @examples
#' summary(layer_dense(net_sequential(784), 10, "softmax"))
#' @export
summary.nnmix_network <- function(object, ...) {
  check_network(object)
  setting <- function(name) vapply(object$layers, function(layer) layer[[name]] %||% "", "")
  table <- data.frame(
    layer = setting("name"),
    type = setting("type"),
    activation = setting("activation"),
    output_shape = rep(NA_character_, length(object$layers)),
    parameters = rep(NA_real_, length(object$layers))
  )
  if (!is.null(object$input_shape)) {
    traced <- trace_shapes(object$layers, object$input_shape)
    table$output_shape <- vapply(traced, function(layer) shape_text(layer$shape), "")
    table$parameters <- vapply(traced, function(layer) sum(vapply(layer$weights, prod, 0)), 0)
  }
  structure(table, class = c("nnmix_layers", "data.frame"), choice = object$choice)
}

#' @export
print.nnmix_layers <- function(x, ...) {
  if (nrow(x) == 0) {
    writeLines("No layers yet")
    return(invisible(x))
  }
  print.data.frame(x[!vapply(x, anyNA, NA)], row.names = FALSE, right = FALSE)
  if (!is.null(x$parameters) && !anyNA(x$parameters)) {
    writeLines(paste("Total:", counted(sum(x$parameters), "parameter")))
  }
  print_choice(attr(x, "choice"))
  invisible(x)
}

#' Say what was chosen on held-out rows
#' @param choice A list: a fit's `choice`. Or `NULL`.
#' @noRd
print_choice <- function(choice) {
  if (is.null(choice)) {
    return(invisible())
  }
  writeLines(paste0(
    "Chosen from ",
    counted(nrow(choice$table), "candidate"),
    ", compared on ",
    counted(choice$rows, "held-out row"),
    if (!is.null(choice$units)) paste(" of", counted(choice$units, "whole unit")),
    ":"
  ))
  used <- choice$table[choice$table$share > 0, ]
  print.data.frame(used, digits = 3, row.names = FALSE, right = FALSE)
}

#' @export
print.nnmix_network <- function(x, ...) {
  check_network(x, "x")
  input <- if (!is.null(x$input_shape)) paste0(", input ", shape_text(x$input_shape))
  writeLines(paste0(
    if (is.null(x$weights)) "Network" else "Fitted network",
    if (!is.null(x$name)) " ",
    x$name,
    input
  ))
  if (is.null(x$template)) {
    print(summary(x))
  } else {
    writeLines(template_text(x$template))
  }
  settings <- c(Optimiser = x$optimizer$name, Loss = loss_text(x$loss))
  if (length(settings) > 0) {
    writeLines(paste0(names(settings), ": ", settings, collapse = ". "))
  }
  if (NROW(x$history) > 0) {
    last <- x$history[nrow(x$history), ]
    figures <- paste(names(last)[-1], vapply(last[-1], format, "", digits = 4), collapse = ", ")
    writeLines(paste0("After ", counted(last$epoch, "epoch"), ": ", figures))
  }
  invisible(x)
}

#' @param template A list of `net_mlp()`'s settings.
#' @noRd
template_text <- function(template) {
  if (template$linear) {
    return("net_linear()")
  }
  given <- Filter(Negate(is.null), template[c("hidden", "activation", "penalty", "skip")])
  if (template$dropout > 0) {
    given$dropout <- template$dropout
  }
  settings <- sprintf("%s = %s", names(given), vapply(given, described, ""))
  paste0("net_mlp(", paste(settings, collapse = ", "), ")")
}
