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
  kinds <- c("right", "left", "interval", "counting", "mright", "mcounting")
  if (!is_string(type) || !type %in% kinds || !"status" %in% colnames(y)) {
    abort(
      "`",
      name,
      "` has the class of censored times, but not their form. Make it with `Surv()`."
    )
  }
  if (type %in% c("mright", "mcounting")) {
    check_one_event(attr(y, "states"), name)
    type <- substring(type, 2)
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

#' Refuse a status that is a factor, unless it has two levels: censored, and then the event
#' @param events A character vector: its levels but the first.
#' @inheritParams with_limits
#' @noRd
check_one_event <- function(events, name) {
  if (length(events) > 1) {
    abort("`", name, "` has several kinds of event. Model one of them, and censor the others.")
  }
  if (length(events) == 0) {
    abort(
      "The status in `",
      name,
      "` is a factor with one level, which could mean either. Give it two levels, the censored ",
      "one first, or write it as TRUE and FALSE."
    )
  }
}

#' The expression in a response's call to `Surv(entry, exit, status)` that gives the entry
#' @param response A call or a name.
#' @return A call or a name, or `NULL` if the response is no such call.
#' @noRd
entry_expression <- function(response) {
  if (is.call(response) && deparse1(response[[1]]) %in% c("Surv", "survival::Surv")) {
    named <- match.call(function(time, time2, event, type, origin) NULL, response)
    if (is.null(named$origin)) named[["time"]] else call("-", named[["time"]], named$origin)
  }
}
