# A `survival::Surv()` response becomes plain `limits`: a matrix whose columns say that each row's
# time lies from `lower` to `upper`, and was seen because it passed `entry`. Where a row lacks one
# of them, it has the largest double of that sign.

limit_names <- c(".lower", ".upper", ".entry")

#' @param y A response.
#' @noRd
is_censored <- function(y) is.matrix(y) && identical(colnames(y), limit_names)

#' A response with any censoring as limits
#' @inheritParams is_censored
#' @param name A string: what to call it.
#' @noRd
with_limits <- function(y, name) {
  if (!inherits(y, "Surv")) {
    return(y)
  }
  type <- attr(y, "type")
  if (!is_string(type) || !"status" %in% colnames(y)) {
    abort(
      "`",
      name,
      "` has the class of censored times, but not their form. Make it with `Surv()`."
    )
  }
  if (!type %in% c("right", "left", "interval", "counting")) {
    abort("`", name, "` has several kinds of event. Model one of them, and censor the others.")
  }
  y <- unclass(y)
  far <- .Machine$double.xmax
  time <- y[, if (type == "counting") 2 else 1]
  # As in an interval's: 0 is later than the time, 1 at it, 2 earlier, and 3 between two.
  status <- if (type == "left") 2 - y[, "status"] else y[, "status"]
  limits <- cbind(
    ifelse(status == 2, -far, time),
    ifelse(status == 0, far, ifelse(status == 3, y[, 2], time)),
    if (type == "counting") y[, 1] else rep(-far, length(time))
  )
  `dimnames<-`(limits, list(NULL, limit_names))
}
