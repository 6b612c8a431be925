# A live session stands in for a network in many calls, and each reaches it through these.

#' Why a session cannot be used, or `"none"`
#' @param s Any value.
#' @noRd
session_problem <- function(s) {
  if (!inherits(s, "nnmix_session")) {
    abort("`s` must be a session, from `session_open()`, not ", described(s), ".")
  }
  # .subset2() skips the search for a method, which would be much of a small step's time.
  handle <- .subset2(s, "handle")
  if (is.null(handle)) {
    return("closed")
  }
  if (.subset2(s, "process") != Sys.getpid() || !cpp_session_is_live(handle)) {
    return("elsewhere")
  }
  if (.subset2(s, "busy")) "busy" else "none"
}

session_handle <- function(s) {
  switch(
    session_problem(s),
    none = .subset2(s, "handle"),
    closed = abort(
      "The session is closed. Take a `session_snapshot()` before closing one, to keep its network."
    ),
    elsewhere = abort(
      "The session belongs to the process that opened it, and cannot be saved or sent to another. ",
      "Send a `session_snapshot()`, and open a session from that."
    ),
    busy = abort(
      "The session is training, so its callbacks cannot use it. Give the callback's function a ",
      "third argument, which is a `session_snapshot()`."
    )
  )
}
