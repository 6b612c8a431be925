#' The loss of quantile regression
#'
#' The pinball loss, which is least where the output is the response's quantile. The network has an
#' output unit for each of `probs`, and all are compared with the one response.
#'
#' @param probs A numeric vector of probabilities, each above 0 and below 1.
#' @inheritParams net_sequential
#' @return A loss, for [compile()].
#' @examples
#' network <- compile(net_linear(), loss = loss_quantile(c(0.1, 0.5, 0.9)))
#' predict(fit(network, dist ~ speed, cars, seed = 1), data.frame(speed = c(10, 20)))
#' @export
loss_quantile <- function(probs, ...) {
  refuse_dots("loss_quantile", ...)
  if (
    missing(probs) ||
      !is.numeric(probs) ||
      length(probs) == 0 ||
      !isTRUE(all(probs > 0 & probs < 1))
  ) {
    abort("`probs` must be numbers above 0 and below 1.")
  }
  levels <- matrix(probs, 1)
  loss <- traced_loss(function(y_true, y_pred) (y_true - y_pred) * (levels - (y_true < y_pred)))
  loss[c("name", "probs")] <- list("quantile", as.double(probs))
  loss
}

#' A loss that is written in R
#' @param fun A function of `y_true` and `y_pred`.
#' @noRd
traced_loss <- function(fun) {
  steps <- trace_function(fun, "loss", function(input) list(input(1), input(2)))
  new_loss("function", list(steps = steps, degree = error_degree(steps)))
}

#' The power of the response's units that a loss is in, if it depends on the errors alone
#'
#' Such a loss can be trained on a standardised response.
#' @param steps A list from `trace_function()`.
#' @return 1, 2 or `NULL`.
#' @noRd
error_degree <- function(steps) {
  if (any(vapply(steps, `[[`, "", "operation") %in% c("column", "sum"))) {
    return(NULL)
  }
  # Powers of two, so that the moves below are exact.
  truth <- c(-9, -1.5, -0.25, 0, 0.5, 2, 7)
  guess <- c(1, -1.75, 3, 0.125, -6, 2.5, 0.75)
  at <- function(shift, factor) {
    run_steps(steps, list(shift + factor * truth, shift + factor * guess))
  }
  has_degree <- function(degree) {
    moved <- Map(at, c(2^40, -2^40, 0, 0), c(1, 1, 2^40, 2^-40))
    expected <- outer(at(0, 1), c(1, 1, 2^40, 2^-40)^degree)
    isTRUE(all(abs(unlist(moved) - expected) <= 1e-9 * abs(expected)))
  }
  Find(has_degree, c(1, 2))
}

#' A response with a column for each output, if the loss compares them all with its one column
#' @param object A network with a loss and a known output shape.
#' @param y A numeric array.
#' @noRd
response_for_each_output <- function(object, y) {
  units <- prod(object$output_shape)
  if (is.null(object$loss$degree) || units == 1 || prod(row_shape(y)) > 1) {
    return(y)
  }
  matrix(read_rows(y), NROW(y), units)
}

#' Refuse a response or an output whose columns a traced loss cannot use
#' @inheritParams response_for_each_output
#' @param name A string: what to call the response.
#' @noRd
check_traced_shapes <- function(object, y, name) {
  columns <- c(prod(row_shape(y)), prod(object$output_shape))
  tryCatch(
    run_steps(object$loss$steps, lapply(columns, matrix, data = 1, nrow = 2)),
    nnmix_error = function(error) {
      abort(
        "The `loss` does not suit ",
        counted(columns[1], "column"),
        " of `",
        name,
        "` and ",
        counted(columns[2], "output unit"),
        ". ",
        conditionMessage(error)
      )
    }
  )
}
