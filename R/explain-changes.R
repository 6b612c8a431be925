# A model's rows, with other values of some of the user's variables.

#' Some of a mixture's rows, with other values of some variables
#' @inheritParams mixture_subject
#' @param table A list from `mixture_table()`.
#' @param index An integer vector: the rows, perhaps with repeats.
#' @param values A named list with a vector like `index` for each variable, or derived predictor,
#'   that is set.
#' @param parts A character vector: the parts that see the change.
#' @noRd
changed_rows <- function(m, table, index, values, parts = names(table$columns)) {
  rows <- take_mixture_rows(table$rows, index)
  for (part in intersect(parts, names(rows))) {
    columns <- table$columns[[part]]
    blueprint <- m$reader$blueprints[[part]]
    changed <- reading_derived(blueprint, names(values))
    derived <- setdiff(changed$columns, columns)
    if (!any(names(values) %in% c(columns, derived))) {
      next
    }
    before <- repeated_rows(table$frame[columns], index)
    after <- with_values(before, values)
    after[derived] <- values[derived]
    if (is.null(blueprint)) {
      rows[[part]] <- unname(as.matrix(after))
      next
    }
    rows[[part]] <- apply_blueprint(changed, after, "newdata")
    if (!is.null(attr(rows[[part]], "offset"))) {
      earlier <- stats::model.offset(blueprint_frame(blueprint, before))
      rows$offset <- rows$offset + attr(rows[[part]], "offset") - earlier
    }
  }
  moves <- function(name) {
    !is.null(rows[[name]]) && any(names(values) %in% all.vars(m$reader[[name]]))
  }
  argument <- function(name, values) {
    frame <- with_values(repeated_rows(table$frame, index), values)
    evaluate_column(m$reader[[name]], frame, m$reader$constants)
  }
  if (missing(parts) && moves("time")) {
    rows$time <- as_days(argument("time", values))
  }
  if (missing(parts) && moves("offset")) {
    rows$offset <- rows$offset + argument("offset", values) - argument("offset", list())
  }
  rows
}

#' Rows of a data frame, without the cost of making their names unique
#' @param frame A data frame.
#' @inheritParams changed_rows
#' @noRd
repeated_rows <- function(frame, index) {
  columns <- lapply(frame, function(column) {
    if (is.null(dim(column))) column[index] else column[index, , drop = FALSE]
  })
  structure(columns, row.names = .set_row_names(length(index)), class = "data.frame")
}

#' @inheritParams repeated_rows
#' @inheritParams changed_rows
#' @noRd
with_values <- function(frame, values) {
  for (name in intersect(names(values), names(frame))) {
    frame[[name]] <- values[[name]]
  }
  frame
}

#' Changed rows. Where rows come in sets, each gets a set of its own, with its rivals as they were.
#' @inheritParams changed_rows
#' @noRd
changed_among_rivals <- function(m, table, index, values) {
  set <- table$rows[["set"]]
  if (is.null(set)) {
    return(changed_rows(m, table, index, values))
  }
  set <- match(set, unique(set))
  members <- split(seq_along(set), set)[set[index]]
  owner <- rep(seq_along(index), lengths(members))
  members <- unlist(members, use.names = FALSE)
  rival <- members != index[owner]
  index <- c(index, members[rival])
  values <- Map(
    function(value, name) {
      replace(own_values(name, table$frame, m$reader$blueprints)[index], seq_along(value), value)
    },
    values,
    names(values)
  )
  rows <- changed_rows(m, table, index, values)
  replace(rows, "set", list(c(unique(owner), owner[rival])))
}
