# Random effects of groupings other than the unit, which cut across the units or lie above them. The
# classes share them, and to the search and the core their estimates are part of the rows' `offset`.
#
# A mixture's `crossed` holds its `terms`. Each has its `name`, `group`, `levels`, effects' `names`,
# `blueprint` and `scaling`, and its `columns` in the design. Fitting adds the `root` of the
# effects' covariance, and for each level their `effects` and the `covariances` of those estimates.
# Rows have the `crossed_design`, the `crossed_shift` that is in their offset, and in
# `crossed_levels` each term's level. New ones come last, and new rows have their text in
# `crossed_names`.

#' Learn the crossed terms of a call, and add them to its rows
#' @param input A list from `read_mixture_formula()`.
#' @param terms A list from `random_terms()`.
#' @return `input`, with `crossed` if there are any.
#' @noRd
with_crossed_terms <- function(input, terms) {
  if (length(terms) == 0) {
    return(input)
  }
  if (!requireNamespace("Matrix", quietly = TRUE)) {
    abort("Effects of several groupings need the Matrix package: `install.packages(\"Matrix\")`.")
  }
  if (!is.null(input$rows[["set"]])) {
    abort("An effect cancels within each set of a choice, so `formula` can have one grouping.")
  }
  terms <- lapply(unname(terms), crossed_term, input)
  widths <- lengths(lapply(terms, `[[`, "names"))
  for (i in seq_along(terms)) {
    terms[[i]]$columns <- sum(widths[seq_len(i - 1)]) + seq_len(widths[i])
  }
  input$crossed <- list(terms = terms)
  input$rows <- with_crossed_rows(input$rows, input$crossed, input$frame, input$reader$constants)
  input$rows$crossed_names <- NULL
  input
}

#' @param term A list: one of `random_terms()`.
#' @inheritParams with_crossed_terms
#' @noRd
crossed_term <- function(term, input) {
  constants <- input$reader$constants
  name <- deparse1(term$group)
  values <- evaluate_column(term$group, input$frame, constants)
  screen_column(values, name, "group")
  levels <- sort(unique(values), method = "radix")
  if (length(levels) < 2) {
    abort("`", name, "` has one level, so its effect cannot vary. Leave its term out.")
  }
  if (identical(match(values, values), match(input$rows$group, input$rows$group))) {
    unit <- deparse1(input$reader$group)
    abort("`", name, "` and `", unit, "` name the same groups. Write one of them throughout.")
  }
  effects <- predictor_terms(stats::as.formula(call("~", term$effects)), NULL)
  intercept <- attr(effects, "intercept") == 1
  learnt <- list(name = name, group = term$group, levels = levels, intercept = intercept)
  if (length(labels(effects)) > 0) {
    frame <- model_frame(effects, input$frame, constants, TRUE)
    learnt$blueprint <- new_blueprint(frame, list(data = input$frame, constants = constants), TRUE)
    slopes <- expand_frame(learnt$blueprint, frame)
    check_cells(slopes, "data", highest = .Machine$double.xmax, row_names = input$kept)
    learnt$scaling <- column_scaling(slopes, row_weights(input$rows), intercept)
  }
  learnt$names <- c(if (intercept) "(Intercept)", learnt$blueprint$names)
  if (!length(learnt$names) %in% 1:6) {
    abort("The term for `", name, "` has ", length(learnt$names), " effects, and can have 1 to 6.")
  }
  learnt
}

#' Add to some rows their levels and design, and to their offset the effects that are known
#'
#' Where the data do not name a grouping, each row is of a new level.
#' @param rows A list of rows.
#' @param crossed A list: see above.
#' @param data A data frame.
#' @param constants A list: the reader's.
#' @noRd
with_crossed_rows <- function(rows, crossed, data, constants) {
  count <- nrow(data)
  each <- lapply(crossed$terms, function(term) {
    if (count == 0 || !all(all.vars(term$group) %in% c(names(data), names(constants)))) {
      return(list(level = length(term$levels) + seq_len(count), text = character(count)))
    }
    values <- evaluate_column(term$group, data, constants)
    level <- match_ids(values, term$levels)
    new <- is.na(level) & !is.na(values)
    level[new] <- length(term$levels) + match(values[new], unique(values[new]))
    list(level = level, text = replace(character(count), new, id_text(values[new])))
  })
  gather <- function(name) matrix(unlist(lapply(each, `[[`, name)), count, length(each))
  design <- lapply(crossed$terms, function(term) {
    slopes <- if (!is.null(term$blueprint)) {
      x <- apply_blueprint(term$blueprint, data, "newdata")
      t((t(x) - term$scaling$center) / term$scaling$scale)
    }
    cbind(matrix(1, count, term$intercept), slopes)
  })
  rows$crossed_levels <- gather("level")
  rows$crossed_names <- gather("text")
  rows$crossed_design <- unname(do.call(cbind, design))
  with_crossed_shift(rows, crossed)
}

#' A term's row of a table of its levels, for each of some rows
#' @param table A matrix with a row for each known level.
#' @param level An integer vector.
#' @param otherwise A numeric vector: the row of a new level.
#' @noRd
by_level <- function(table, level, otherwise = 0) {
  rbind(table, otherwise, deparse.level = 0)[pmin(level, nrow(table) + 1), , drop = FALSE]
}

#' The sum of each row's crossed effects
#' @inheritParams with_crossed_rows
#' @noRd
crossed_shift <- function(crossed, rows) {
  shift <- numeric(nrow(rows$crossed_levels))
  for (i in seq_along(crossed$terms)) {
    term <- crossed$terms[[i]]
    if (!is.null(term[["effects"]])) {
      own <- by_level(term$effects, rows$crossed_levels[, i])
      shift <- shift + rowSums(rows$crossed_design[, term$columns, drop = FALSE] * own)
    }
  }
  shift
}

#' The variance that the doubt about those effects adds to each row
#' @inheritParams with_crossed_rows
#' @noRd
crossed_doubt <- function(crossed, rows) {
  each <- lapply(seq_along(crossed$terms), function(i) {
    term <- crossed$terms[[i]]
    x <- rows$crossed_design[, term$columns, drop = FALSE]
    pairs <- diag(ncol(x))
    own <- by_level(term$covariances, rows$crossed_levels[, i], c(tcrossprod(term$root)))
    rowSums(x[, row(pairs), drop = FALSE] * x[, col(pairs), drop = FALSE] * own)
  })
  pmax(Reduce(`+`, each), 0)
}

#' Some rows whose offset has these crossed effects, in place of any others
#' @inheritParams with_crossed_rows
#' @noRd
with_crossed_shift <- function(rows, crossed) {
  shift <- crossed_shift(crossed, rows)
  replace(rows, c("offset", "crossed_shift"), list(given_offset(rows) + shift, shift))
}

given_offset <- function(rows) as.vector(rows$offset %||% 0) - (rows[["crossed_shift"]] %||% 0)

#' Crossed terms with a draw of effects for every level of some rows
#' @inheritParams with_crossed_rows
#' @param seed An integer.
#' @noRd
drawn_crossed <- function(crossed, rows, seed) {
  seeds <- draw_seeds(length(crossed$terms), seed, "effects")
  for (i in seq_along(seeds)) {
    root <- crossed$terms[[i]]$root
    draws <- draw_uniform(max(rows$crossed_levels[, i], 1) * ncol(root), seeds[i], "effects")
    crossed$terms[[i]]$effects <- tcrossprod(matrix(stats::qnorm(draws), ncol = ncol(root)), root)
  }
  crossed
}

#' The map from a term's effects to those of the user's columns
#' @param term A list: see above.
#' @noRd
crossed_map <- function(term) {
  scale <- as.double(term$scaling$scale)
  map <- diag(c(if (term$intercept) 1, 1 / scale), length(term$names))
  if (term$intercept) {
    map[1, -1] <- -as.double(term$scaling$center) / scale
  }
  `rownames<-`(map, term$names)
}

#' Each term's covariance matrix on the user's scale, named by its grouping
#' @inheritParams with_crossed_rows
#' @noRd
crossed_covariances <- function(crossed) {
  each <- lapply(crossed$terms, function(term) tcrossprod(crossed_map(term) %*% term$root))
  stats::setNames(each, make.unique(vapply(crossed$terms, `[[`, "", "name")))
}

#' @param crossed Any value: a mixture's.
#' @noRd
is_crossed_intact <- function(crossed) {
  is_term <- function(term) {
    width <- length(term$names)
    is.language(term$group) &&
      length(term$columns) == width &&
      are_numbers(term$root, width^2) &&
      are_numbers(term$effects, length(term$levels) * width) &&
      are_numbers(term$covariances, length(term$levels) * width^2)
  }
  is.null(crossed) || length(crossed$terms) > 0 && all(vapply(crossed$terms, is_term, NA))
}
