#' The name of the predictor that is plainly the time, or `NULL`
#'
#' It must change within groups. The best sign is then that it is a date, and next its name. If it
#' tells a group's rows apart, others are that the groups share its values, and that their rows come
#' in its order. Two that are equally plain must order the rows alike, as an age and a year do.
#' @param frame A data frame: the predictors' variables.
#' @param group A vector: each row's group.
#' @param y A vector or matrix: the response, which shows the rows that are only copies.
#' @noRd
plain_time <- function(frame, group, y) {
  most <- c(groups = 200, rows = 10000)
  is_time <- function(values) {
    is.null(dim(values)) && is.numeric(as_days(values)) && all(is.finite(as_days(values)))
  }
  frame <- Filter(is_time, frame)
  if (length(frame) == 0) {
    return(NULL)
  }
  index <- match(group, unique(group))
  seen <- utils::head(which(index <= most[["groups"]]), most[["rows"]])
  frame <- take_table_rows(frame, seen)
  own <- !duplicated(data.frame(index[seen], unclass(take_rows(y, seen)), lapply(frame, as_days)))
  frame <- take_table_rows(frame, which(own))
  index <- index[seen][own]
  signs <- vapply(names(frame), function(name) time_sign(frame[[name]], name, index), 0)
  best <- frame[signs > 0 & signs == max(signs, 0)]
  orders <- lapply(best, function(values) order(index, values))
  if (length(unique(orders)) == 1) {
    names(best)[which.min(lengths(lapply(best, unique)))]
  }
}

#' How plainly a variable is the time, where 0 is not at all
#' @param values A vector of numbers or dates.
#' @param name A string.
#' @param index An integer vector: each row's group.
#' @noRd
time_sign <- function(values, name, index) {
  words <- "time|date|year|yr|month|week|day|hour|minute|quarter|age|wave|visit|period|occasion"
  name <- tolower(gsub("([a-z])([A-Z])", "\\1_\\2", name))
  named <- grepl(paste0("^t$|(^|[^a-z])(", words, "|session|round|trial)s?($|[^a-z])"), name)
  time <- as_days(values)
  steps <- function(order) diff(time[order])[diff(index[order]) == 0]
  sorted <- steps(order(index, time))
  if (sum(sorted > 0) < length(unique(index)) / 4) {
    return(0)
  }
  apart <- mean(sorted == 0) <= 0.1
  signs <- c(
    apart && length(sorted) >= 20 && all(steps(order(index)) >= 0),
    apart && length(unique(time)) <= min(2 * max(tabulate(index)), length(time) / 2),
    named,
    time_kind(values) == "dates" || inherits(values, "difftime")
  )
  sum(signs * c(1, 1, 3, 6))
}
