# The small-sample correction of clustered errors, and their degrees of freedom (Bell and McCaffrey,
# 2002).
#
# A cluster pulls the fit towards itself, which shrinks its score. If A is its share of the
# information, then (I - A)^(-1/2) undoes that. The shares are those that would hold were the
# classes known, taken in `bundles` of the parameters that move one channel of one class. Each has:
#   places       its parameters
#   root, back   matrices that take its scores to where its information is the identity, and back
#   left, right  matrices with a row for each row, whose cross product is that identity. Or, where
#                all its parameters share alike in a row, that row's `share`.

#' The places of the parameters that move each channel of each class, as a list
#' @inheritParams score_state
#' @noRd
channel_places <- function(object, layout) {
  keys <- paste(layout$gate, if (object$k > 1) layout$class, layout$channel * layout$by_row)
  unname(split(seq_along(keys), match(keys, keys)))
}

#' @inheritParams membership_information
#' @param information A matrix: that of all the parameters.
#' @param apart A flag: whether to list the rows' parts within and between units in turn,
#'   as clusters that cut tied rows need.
#' @noRd
leverage_bundles <- function(object, layout, state, information, apart = FALSE) {
  tied <- !is.null(row_ties(object, state$rows))
  lapply(channel_places(object, layout), function(places) {
    if (!layout$by_row[places[1]] || length(places) == 1 && !tied) {
      share <- row_presence(object, layout, state, places[1])
      whitened <- whitening(information[places, places, drop = FALSE])
      return(c(whitened, list(places = places, share = share / sum(share))))
    }
    sides <- information_sides(object, layout, state, places)
    whitened <- whitening(crossprod(sides[[1]], sides[[length(sides)]]))
    if (apart) {
      sides <- lapply(sides, function(side) {
        within <- within_groups(side, state$rows[c("x", "group")])
        rbind(within, side - within)
      })
    }
    sides <- lapply(sides, `%*%`, whitened$root)
    c(whitened, list(places = places, left = sides[[1]], right = sides[[length(sides)]]))
  })
}

#' How much each row counts for a parameter, whatever its predictors
#' @inheritParams membership_information
#' @param place An integer: the parameter.
#' @noRd
row_presence <- function(object, layout, state, place) {
  own <- if (layout$gate[place] || is.na(layout$class[place])) {
    state$weights
  } else {
    state$weights * state$posterior[, layout$class[place]]
  }
  own[state$weights == 0] <- 0
  by_row <- has_row_terms(object) && !layout$gate[place]
  (own / if (by_row) 1 else tabulate(state$index))[state$index] * if (by_row) state$counts else 1
}

#' Two matrices whose cross product is the information of one bundle, or one that serves as both
#'
#' Where rows are tied, the first is the design times the inverse of the rows' covariance.
#' @inheritParams membership_information
#' @param places An integer vector: the bundle's parameters.
#' @noRd
information_sides <- function(object, layout, state, places) {
  x <- state$design[, layout$column[places], drop = FALSE]
  unit <- rep(layout$unit[places], each = nrow(x))
  channel <- layout$channel[places[1]]
  if (layout$gate[places[1]]) {
    prior <- state$prior[, channel]
    return(list(x * sqrt(replace(0 * x[, 1], state$first, prior * (1 - prior) * state$weights))))
  }
  if (!family_of(object)$smooth) {
    return(list(x * sqrt(row_presence(object, layout, state, places[1]))))
  }
  classes <- block_classes(list(class = layout$class[places[1]]), object)
  curvature <- function(x) output_curvature(object, state, classes, x, channel, unit[1])
  if (is.null(row_ties(object, state$rows))) {
    list(x * unit * sqrt(pmax(c(curvature(cbind(rep(1, nrow(x))))), 0)))
  } else {
    list(curvature(x) * unit, x * unit)
  }
}

#' By how much the rows' scores of one output fall as it moves along each of some columns
#' @inheritParams membership_information
#' @param classes An integer vector: those that move.
#' @param x A matrix with a row for each row.
#' @param channel An integer: the output.
#' @param unit A number: the size of that output's unit. `NULL` is the first output's.
#' @noRd
output_curvature <- function(object, state, classes, x, channel = 1, unit = NULL) {
  unit <- unit %||% object$link_scaling$scale
  fall <- function(along) {
    size <- max(sqrt(mean(along^2)), 1e-100)
    falls <- lapply(classes, function(j) {
      step <- 1e-4 * unit * channel_scales(object, state$parts[[j]])[channel] / size
      score_fall(object, state, j, channel, step, along)[, channel] / step
    })
    Reduce(`+`, falls)
  }
  if (is.null(row_ties(object, state$rows))) x * fall(1) else matrix(apply(x, 2, fall), nrow(x))
}

#' The `root` and `back` of a bundle, in the directions that have any information
#' @param information A square matrix.
#' @noRd
whitening <- function(information) {
  parts <- eigen((information + t(information)) / 2, symmetric = TRUE)
  kept <- parts$values > 1e-10 * max(parts$values, 0)
  vectors <- t(parts$vectors[, kept, drop = FALSE])
  list(root = t(vectors / sqrt(parts$values[kept])), back = vectors * sqrt(parts$values[kept]))
}

#' A bundle with what it has in one clustering
#' @param bundle A list from `leverage_bundles()`.
#' @param clustering A list from `new_clustering()`.
#' @return It with the `index` of its rows; the `trace` of one copy's share of each cluster; and the
#'   `blind` directions, as columns. Only one cluster informs each, so no score can show its spread.
#' @noRd
in_clusters <- function(bundle, clustering) {
  shares <- bundle$share %||% rowSums(bundle$left * bundle$right)
  bundle$index <- rep_len(clustering$index, length(shares))
  bundle$trace <- c(rowsum(shares, bundle$index, reorder = FALSE)) / pmax(clustering$copies, 1)
  count <- ncol(bundle$root)
  heavy <- bundle$trace > 1 - 1e-4 & clustering$copies == 1
  bundle$blind <- diag(count)[, rep(any(heavy) && is.null(bundle$left), count), drop = FALSE]
  if (any(heavy) && !is.null(bundle$left)) {
    # The shares add up to the identity, so their squares do so only where one has it all.
    squares <- 0
    for (at in split(seq_along(shares), bundle$index)[heavy]) {
      left <- bundle$left[at, , drop = FALSE]
      right <- bundle$right[at, , drop = FALSE]
      squares <- squares +
        if (length(at) < count) {
          crossprod(left, tcrossprod(right, left) %*% right)
        } else {
          crossprod(crossprod(left, right))
        }
    }
    parts <- eigen(squares, symmetric = TRUE)
    bundle$blind <- parts$vectors[, abs(parts$values - 1) < 1e-4, drop = FALSE]
  }
  bundle
}

#' Clusters' scores, as large as they would be had each had no pull on the fit
#'
#' The binomial series of (I - A)^(-1/2) takes all clusters at once, and stays finite where a share
#' is one.
#' @param scores A matrix, clusters by the bundle's parameters.
#' @param bundle A list from `in_clusters()`.
#' @param copies A numeric vector, one a cluster.
#' @noRd
without_pull <- function(scores, bundle, copies) {
  if (is.null(bundle$left)) {
    return(scores / sqrt(pmax(1 - bundle$trace, 1e-4)))
  }
  term <- scores %*% bundle$root
  added <- 0 * term
  least <- 1e-15 * mean(rowSums(term^2))
  rows <- which(copies[bundle$index] > 0)
  for (power in seq_len(60)) {
    at <- bundle$index[rows]
    active <- unique(at)
    along <- rowSums(take_rows(bundle$right, rows) * take_rows(term, at))
    moved <- rowsum(take_rows(bundle$left, rows) * along, at, reorder = FALSE) *
      ((1 - 0.5 / power) / copies[active])
    size <- rowSums(moved^2)
    # An observed share can lie outside the unit interval, where the series has no sum.
    shrinks <- size <= rowSums(take_rows(term, active)^2)
    term[active, ] <- moved * shrinks
    added[active, ] <- added[active, ] + term[active, ]
    rows <- rows[at %in% active[shrinks & size > least]]
    if (length(rows) == 0) break
  }
  scores + added %*% bundle$back
}

#' Satterthwaite's degrees of freedom, from how evenly the clusters share in each variance
#'
#' It is Bell and McCaffrey's formula for one coefficient, which gives even clusters one fewer than
#' their number.
#' @param loadings A matrix with a column for each quantity: its change by each score.
#' @param bundles A list from `in_clusters()`.
#' @inheritParams without_pull
#' @param weights A numeric vector: each cluster's variance beside its information.
#' @param blind_freedom A number: that of what the model itself must say.
#' @param shocks A flag: whether the variance is that of shocks which a cluster's rows all share.
#' @noRd
cluster_freedom <- function(loadings, bundles, copies, weights, blind_freedom, shocks = FALSE) {
  shares <- matrix(0, length(copies), ncol(loadings))
  blind <- 0
  for (bundle in bundles) {
    white <- bundle$back %*% loadings[bundle$places, , drop = FALSE]
    unseen <- crossprod(bundle$blind, white)
    white <- white - bundle$blind %*% unseen
    blind <- blind + colSums(unseen^2)
    shares <- shares +
      if (is.null(bundle$left)) {
        outer(bundle$trace, colSums(white^2))
      } else if (shocks) {
        rowsum(bundle$left %*% white, bundle$index, reorder = FALSE)^2
      } else {
        products <- (bundle$left %*% white) * (bundle$right %*% white)
        pmax(rowsum(products, bundle$index, reorder = FALSE), 0) / pmax(copies, 1)
      }
  }
  shares <- shares * weights
  seen <- colSums(shares * copies)
  shares <- shares / rep(pmax(seen, 1e-300), each = nrow(shares))
  odds <- shares^2 / pmax(1 - shares, 1e-6)
  spread <- colSums(copies * shares^2) + colSums(copies * odds)^2 - colSums(copies * odds^2)
  freedom <- (seen + blind)^2 / (seen^2 * pmin(spread, 1) + blind^2 / blind_freedom)
  unname(replace(freedom, is.na(freedom), sum(copies) - 1))
}
