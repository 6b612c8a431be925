#' Penalties on a layer's weights
#'
#' As in Keras, `l1 * sum(abs(w)) + l2 * sum(w^2)` is added to the mean loss.
#'
#' @param l1,l2 Non-negative numbers.
#' @param l A non-negative number: Keras 2's name for the one strength.
#' @return A penalty, for a layer's `kernel_regularizer` or `bias_regularizer`.
#' @examples
#' layer_dense(net_sequential(4), units = 8, kernel_regularizer = regularizer_l2(0.001))
#' @export
regularizer_l2 <- function(l2 = 0.01, l = NULL) regularizer_l1_l2(0, l %||% l2)

#' @rdname regularizer_l2
#' @export
regularizer_l1 <- function(l1 = 0.01, l = NULL) regularizer_l1_l2(l %||% l1, 0)

#' @rdname regularizer_l2
#' @export
regularizer_l1_l2 <- function(l1 = 0, l2 = 0) {
  structure(list(l1 = check_number(l1, 0), l2 = check_number(l2, 0)), class = "nnmix_regularizer")
}

#' @param value Any value.
#' @param name A string: the argument's name.
#' @noRd
as_regularizer <- function(value, name) {
  if (is.null(value) || inherits(value, "nnmix_regularizer")) {
    return(value)
  }
  if (!is_string(value)) {
    abort("`", name, "` must come from `regularizer_l2()` or its kin, not ", described(value), ".")
  }
  switch(
    check_choice(value, c("l1", "l2", "l1_l2"), name),
    l1 = regularizer_l1(),
    l2 = regularizer_l2(),
    l1_l2 = regularizer_l1_l2()
  )
}
