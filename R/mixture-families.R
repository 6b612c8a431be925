#' What R knows of each family: its link, and its distribution for prediction
#'
#' The density is the core's (see `family_terms()`). `cdf` and `quantile` take a list with `mean`,
#' `spread`, `shape` and `trials`. `dispersion` turns the core's spread into the figure that users
#' know, and `loss` is the one that `get_expert()` compiles in.
#' @noRd
families <- list(
  gaussian = list(
    link = "identity",
    loss = "mse",
    dispersion = list(sd = identity),
    cdf = function(y, p, ...) stats::pnorm(y, p$mean, p$spread, ...),
    quantile = function(u, p) stats::qnorm(u, p$mean, p$spread)
  ),
  student = list(
    link = "identity",
    loss = "mse",
    dispersion = list(scale = identity),
    cdf = function(y, p, ...) stats::pt((y - p$mean) / p$spread, p$shape, ...),
    quantile = function(u, p) p$mean + p$spread * stats::qt(u, p$shape)
  ),
  gamma = list(
    link = "log",
    loss = "poisson",
    dispersion = list(shape = function(spread) spread^-2),
    cdf = function(y, p, ...) stats::pgamma(y, p$spread^-2, scale = p$mean * p$spread^2, ...),
    quantile = function(u, p) stats::qgamma(u, p$spread^-2, scale = p$mean * p$spread^2)
  ),
  poisson = list(
    link = "log",
    loss = "poisson",
    discrete = TRUE,
    cdf = function(y, p, ...) stats::ppois(y, p$mean, ...),
    quantile = function(u, p) stats::qpois(u, p$mean)
  ),
  negative_binomial = list(
    link = "log",
    loss = "poisson",
    discrete = TRUE,
    dispersion = list(theta = function(spread) spread^-2),
    cdf = function(y, p, ...) stats::pnbinom(y, p$spread^-2, mu = p$mean, ...),
    quantile = function(u, p) stats::qnbinom(u, p$spread^-2, mu = p$mean)
  ),
  binomial = list(
    link = "logit",
    loss = "bce",
    discrete = TRUE,
    cdf = function(y, p, ...) stats::pbinom(y, p$trials, p$mean, ...),
    quantile = function(u, p) stats::qbinom(u, p$trials, p$mean)
  ),
  multinomial = list(link = "logit", loss = "cce", discrete = TRUE)
)

#' @param family A string.
#' @noRd
has_spread <- function(family) !is.null(families[[family]]$dispersion)

has_labels <- function(family) families[[family]]$link == "logit"

#' A family's name
#' @param family A string, a `stats` family or the function that makes one, or `NULL`.
#' @param y The response.
#' @param experts A list of networks, whose loss can settle it.
#' @noRd
resolve_family <- function(family, y, experts) {
  if (is.function(family)) {
    family <- with_context(family(), "`family` is not a family")
  }
  if (inherits(family, "family")) {
    name <- sub("^negative binomial.*", "negative_binomial", tolower(family$family))
    name <- check_choice(name, names(families), "family")
    if (family$link != families[[name]]$link) {
      abort(
        "The ",
        name,
        " `family` takes only the ",
        families[[name]]$link,
        " link, not ",
        family$link,
        ". Give its name as a string, or set `link = \"",
        families[[name]]$link,
        "\"`."
      )
    }
    if (name == "negative_binomial") {
      warn("Each class's theta is estimated, so the one in `family` is not used.")
    }
    return(name)
  }
  if (!is.null(family)) {
    return(check_choice(
      if (is_string(family)) tolower(family) else family,
      names(families),
      "family"
    ))
  }
  losses <- unlist(lapply(experts, function(expert) {
    if (!is.null(expert$loss)) loss_activation(expert$loss)
  }))
  by_loss <- c(softmax = "multinomial", sigmoid = "binomial", exponential = "poisson")[losses[1]]
  if (length(by_loss) == 1 && !is.na(by_loss)) {
    return(unname(by_loss))
  }
  outcomes <- if (is.null(labels_of(y))) NCOL(y) else max(length(unique(y)), 2)
  c("gaussian", "binomial", "multinomial")[min(outcomes, 3)]
}

#' The labels that a family's response takes, or `NULL` for numbers and counts
#' @param y The response.
#' @param family A string.
#' @param experts A list of networks: a complete one says how many numeric labels there are.
#' @noRd
family_labels <- function(y, family, experts) {
  if (!has_labels(family) || family == "binomial" && NCOL(y) > 1) {
    return(NULL)
  }
  if (NCOL(y) > 1) {
    return(
      if (is.null(colnames(y))) {
        seq_len(ncol(y)) - 1L
      } else {
        labels_of(factor(colnames(y), unique(colnames(y))))
      }
    )
  }
  if (!is.numeric(y)) {
    return(labels_of(if (is.factor(y)) droplevels(y) else y))
  }
  if (family == "binomial") {
    return(NULL)
  }
  complete <- Find(function(expert) !is.null(expert$loss), experts)
  units <- Find(function(layer) layer$type == "dense", complete$layers, right = TRUE)$units
  if (!is.null(units) && all(y %in% (seq_len(units) - 1))) {
    seq_len(units) - 1L
  } else {
    sort(unique(as.vector(y)))
  }
}

#' A response as the core's matrix. Rows with a missing value keep it.
#'
#' Binomial has successes and failures, multinomial a count for each label, the rest one column.
#' @param y The response, as the user gave it.
#' @param family A string.
#' @param labels A vector, or `NULL`.
#' @param name A string: what to call the response.
#' @param row_names A vector: what to call each row, or `NULL`.
#' @noRd
encode_outcome <- function(y, family, labels, name, row_names = NULL) {
  if (!is.null(labels) && NCOL(y) == 1) {
    if (family == "binomial" && length(labels) != 2) {
      abort(
        "`",
        name,
        "` has ",
        counted(length(labels), "label"),
        ", but the binomial family needs two."
      )
    }
    check_table_size(length(y), length(labels), 3, paste0("The labels of `", name, "`"))
    codes <- label_codes(y, labels, name)
    y <- if (family == "binomial") codes else outer(codes, seq_along(labels) - 1L, `==`)
  } else if (!is.numeric(y) && !is.logical(y)) {
    abort("`", name, "` must be numeric for the ", family, " family, not ", described(y), ".")
  }
  y <- matrix(as.double(y), NROW(y), prod(row_shape(y)))
  columns <- switch(family, binomial = 1:2, multinomial = length(labels), 1)
  if (!ncol(y) %in% columns) {
    abort(
      "`",
      name,
      "` has ",
      counted(ncol(y), "column"),
      ", which does not suit the ",
      family,
      " family."
    )
  }
  check <- function(wanted, lowest, highest = .Machine$double.xmax, whole = FALSE) {
    known <- if (anyNA(y)) replace(y, is.na(y), 1) else y
    check_cells(
      known,
      name,
      paste(wanted, "for the", family, "family"),
      lowest,
      highest,
      whole,
      row_names
    )
  }
  if (family == "binomial" && ncol(y) == 1) {
    check("0 or 1, or be `cbind(yes, no)`,", 0, 1, whole = TRUE)
    return(cbind(y, 1 - y))
  }
  if (isTRUE(families[[family]]$discrete)) {
    check("whole counts from 0", 0, whole = TRUE)
  } else {
    check(
      "positive numbers",
      if (family == "gamma") .Machine$double.xmin else -.Machine$double.xmax
    )
  }
  y
}

#' Each row's log-density, then its derivatives by each mean and by the log spread
#' @param family A string.
#' @param y A matrix from `encode_outcome()`, without missing values.
#' @param part A list for one class: `eta` (a matrix), `log_spread` (one, or one a row), `shape`
#'   and perhaps the response's `scale`.
#' @param scores A flag: whether the derivatives are wanted.
#' @noRd
family_terms <- function(family, y, part, scores = TRUE) {
  storage.mode(y) <- "double"
  native(cpp_log_density(c(list(family = family, y = y), part), scores))
}

#' @param family A string.
#' @param eta A matrix on the link scale.
#' @noRd
inverse_link <- function(family, eta) {
  if (family == "multinomial") {
    return(exp(log_softmax(eta)))
  }
  switch(families[[family]]$link, identity = eta, log = exp(eta), logit = stats::plogis(eta))
}

#' @param x A numeric matrix.
#' @noRd
row_log_sum_exp <- function(x) {
  top <- x[cbind(seq_len(nrow(x)), max.col(x, "first"))]
  top[is.infinite(top)] <- 0
  top + log(rowSums(exp(x - top)))
}

log_softmax <- function(x) x - row_log_sum_exp(x)
