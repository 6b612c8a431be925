#' Several numbers with a full covariance. The core's class says what the constants are.
#' @param labels `NULL`: they have none.
#' @param names A character vector: the response's columns.
#' @param scales A numeric vector: their standard deviations.
#' @param direction A numeric vector from `leading_direction()`.
#' @noRd
mvnormal_family <- function(labels, names = c("y1", "y2"), scales = c(1, 1), direction = NULL) {
  size <- length(names)
  units <- scales / scales[1]
  loadings <- function(part) mvnormal_loadings(part, units)
  new_family(
    "mvnormal",
    link = "identity",
    loss = "mse",
    core = list(name = "mvnormal", units = units),
    width = size,
    columns = names,
    spread = list(spread = identity),
    common = logical(size * (size + 1) / 2 - 1),
    independent = c(rep(NA, 2 * size - 1), rep(seq_len(size - 1), seq_len(size - 1))),
    log_spreads = function(variance) {
      above <- variance$constants[seq_len(size - 1)]
      variance$log_spread + c(above, -sum(above))
    },
    start_constants = function(y, weights) numeric(size * (size + 1) / 2 - 1),
    takes_offset = FALSE,
    find_settings = mvnormal_settings,
    encode = function(y, name, row_names = NULL) {
      y <- response_matrix(y, name, "mvnormal", size)
      far <- .Machine$double.xmax
      check_response(y, name, "mvnormal", row_names, "finite numbers", -far, far, FALSE)
    },
    decode = function(y, counts) `colnames<-`(y, names),
    start = function(y, weights, offset) colSums(y * weights) / sum(weights),
    units = function(y, weights, offset) scales,
    report = function(part) {
      covariance <- tcrossprod(do.call(rbind, loadings(part)))
      spreads <- sqrt(diag(covariance))
      below <- lower.tri(covariance)
      pairs <- outer(names, names, function(row, column) paste0("cor__", column, ".", row))
      values <- c(spreads, (covariance / outer(spreads, spreads))[below])
      stats::setNames(values, c(paste0("sd__", names), pairs[below]))
    },
    mean = function(part) part$eta,
    summarize = function(values) drop(values %*% direction),
    cdf = NULL,
    quantile = NULL,
    draw = function(p, seed) {
      shocks <- stats::qnorm(draw_uniform(length(p$eta), seed, "responses"))
      p$eta + unlist(lapply(loadings(p$part), function(loading) rowSums(loading * shocks)))
    },
    margins = lapply(stats::setNames(seq_len(size), names), function(j) {
      list(
        family = gaussian_family(NULL),
        columns = j,
        y = function(y) y[, j, drop = FALSE],
        part = function(part) {
          variance <- rowSums(loadings(part)[[j]]^2)
          list(eta = part$eta[, j, drop = FALSE], log_spread = log(variance) / 2)
        }
      )
    })
  )
}

#' How much each response takes from each of some independent standard normal shocks
#' @param part A list: see `new_family()`.
#' @param units A numeric vector, one for each response.
#' @return A list with a matrix for each response, rows by shocks.
#' @noRd
mvnormal_loadings <- function(part, units) {
  size <- length(units)
  constants <- part_constants(part)
  above <- constants[, seq_len(size - 1), drop = FALSE]
  spreads <- exp(part$log_spread + cbind(above, -rowSums(above)))
  loadings <- list()
  for (j in seq_len(size)) {
    loadings[[j]] <- spreads * (col(spreads) == j)
    for (earlier in seq_len(j - 1)) {
      entry <- constants[, size - 1 + choose(j - 1, 2) + earlier]
      loadings[[j]] <- loadings[[j]] - entry * loadings[[earlier]]
    }
  }
  Map(`*`, loadings, units)
}

#' @param y The response, as the user gave it.
#' @param context A list: see `bind_family()`.
#' @noRd
mvnormal_settings <- function(y, context) {
  if (NCOL(y) < 2) {
    abort("The mvnormal family needs several responses, as in `cbind(a, b) ~ x`.")
  }
  names <- response_names(y)
  y <- mvnormal_family(NULL, names)$encode(y, context$name)
  spanned <- qr(cbind(1, sweep(y, 2, colMeans(y))))
  if (spanned$rank <= ncol(y)) {
    abort(
      "Column `",
      names[spanned$pivot[spanned$rank + 1] - 1],
      "` of the response is constant or follows from the others, so they have no joint density."
    )
  }
  list(names = names, scales = signif(apply(y, 2, stats::sd), 6), direction = leading_direction(y))
}

#' A name for each column of a response
#' @param y A matrix.
#' @noRd
response_names <- function(y) {
  names <- colnames(y) %||% character(ncol(y))
  make.unique(ifelse(nzchar(names), names, paste0("y", seq_along(names))))
}

#' The weights of the first principal component of standardised columns, for starts to sort rows by
#' @param y A numeric matrix, which may have missing values.
#' @noRd
leading_direction <- function(y) {
  y <- scale(y)
  scales <- attr(y, "scaled:scale")
  y[!is.finite(y)] <- 0
  leading <- round(eigen(crossprod(y), symmetric = TRUE)$vectors[, 1], 3)
  leading <- leading * sign(leading[leading != 0][1])
  unname(ifelse(is.finite(scales) & scales > 0, leading / signif(scales, 3), 0))
}
