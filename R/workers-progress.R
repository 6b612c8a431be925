shows_progress <- function() {
  wanted <- getOption("nnmix.progress") %||%
    (interactive() || isatty(stderr()) || !is.null(getOption("cli.progress_show_after")))
  isTRUE(wanted) && !isTRUE(getOption("knitr.in.progress")) && !in_worker()
}

#' A cli progress bar, which appears only once the work has proved slow
#' @param label A string.
#' @param total A number: how often the result will be called.
#' @param frame An environment: the bar closes when that function returns.
#' @return A function that moves the bar on by one.
#' @noRd
progress_bar <- function(label, total, frame) {
  if (total < 2 || !shows_progress()) {
    return(function() NULL)
  }
  id <- cli::cli_progress_bar(label, total = total, current = FALSE, .envir = frame)
  first <- TRUE
  function() {
    # cli draws on its own clock, but a first job that was slow should show the bar at once.
    cli::cli_progress_update(id = id, force = first, .envir = frame)
    first <<- FALSE
    NULL
  }
}
