#' A family: all that R knows of one kind of response
#'
#' The density is the core's, which knows the family by `name`. Everything else about the response
#' is here, so that no other code asks which family it has. The defaults suit one number a row.
#'
#' A class's distribution at some rows is a `part`: a list of `eta` (a matrix on the link scale),
#' `log_spread` and `shape`. `y` is the response as `encode` gives it.
#'
#' @param name,link Strings. The link is a name in `inverse_links`.
#' @param loss A string: the loss that `get_expert()` compiles in.
#' @param cdf,quantile Functions of values or probabilities, and of a list from
#'   `family_parameters()`. `NULL` if the response has no order.
#' @param spread A list, or `NULL` if there is no spread. Its one function turns the core's spread
#'   into the figure that users know, and is named as that figure is.
#' @param shape A string that names a further parameter of each class, or `NULL`.
#' @param discrete A flag: whether the response is counts.
#' @param labelled A flag: whether those are counts of labels.
#' @param standardized A flag: whether the response is centred and scaled for the core.
#' @param normal_errors A flag: whether, on the link scale, it is `eta` plus Gaussian noise.
#' @param columns A character vector that names the mean's columns, or `NULL` if it is one number.
#' @param free_outputs An integer vector: the outputs that a linear expert estimates.
#' @param takes_offset A flag: whether an offset or shared effects can be added to `eta`.
#' @param find_labels A function of the user's response and the experts: its labels, or `NULL`.
#' @param find_settings A function of that response and the rows' weights: a list of the further
#'   arguments of the family's constructor that the data settle, or `NULL`.
#' @param prepare A function of a list of rows and the response's name: the rows, ready to encode.
#' @param encode A function of that response, its name and its rows' names: the core's matrix. Rows
#'   with a missing value keep it.
#' @param decode A function of `y`: the response as users write it. Its second argument says
#'   whether they gave counts of trials.
#' @param start A function of `y`, the rows' weights and the offset: where the outputs start.
#' @param trials,observed Functions of `y`: each row's trials, and its response on the mean's scale.
#' @param mean_offset A function of the log spread: what the mean has beyond `eta`, on that scale.
#' @param summarize A function of a matrix on the mean's scale: a number a row, to sort rows by.
#' @param residual A function of two such vectors, observed and fitted.
#' @param likeliest A function of the mean: the likeliest label. `NULL` if there are none.
#' @param edge_distance A function of the mean that vanishes where `eta` runs off to infinity, or
#'   `NULL` if it cannot.
#' @param draw A function of a list from `family_parameters()` and a seed, which gives `y`.
#'   `NULL` draws by `quantile`.
#' @param uniform_residual A function of `y`, the mean and uniform draws, for a family with no
#'   `cdf`: a value a row that is uniform under the model, or `NULL` if there is none.
#' @noRd
new_family <- function(
  name,
  link,
  loss,
  cdf,
  quantile,
  spread = NULL,
  shape = NULL,
  discrete = FALSE,
  labelled = FALSE,
  standardized = FALSE,
  normal_errors = FALSE,
  columns = NULL,
  free_outputs = 1,
  takes_offset = TRUE,
  find_labels = function(y, experts) NULL,
  find_settings = function(y, weights) NULL,
  prepare = function(rows, name) rows,
  encode = number_encoder(name, "finite numbers", -.Machine$double.xmax),
  decode = function(y, counts) y[, 1],
  start = function(y, weights, offset) 0,
  trials = function(y) 1,
  observed = identity,
  mean_offset = function(log_spread) 0,
  summarize = function(values) values[, 1],
  residual = `-`,
  likeliest = NULL,
  edge_distance = NULL,
  draw = NULL,
  uniform_residual = function(y, mean, uniform) NULL
) {
  draw <- draw %||%
    function(p, seed) matrix(quantile(draw_uniform(nrow(p$eta), seed, "responses"), p))
  as.list(environment())
}

inverse_links <- list(
  identity = identity,
  log = exp,
  logit = function(eta) if (ncol(eta) > 1) exp(log_softmax(eta)) else stats::plogis(eta)
)

#' @param family A list from `new_family()`.
#' @noRd
has_spread <- function(family) !is.null(family$spread)

#' A class's mean, as a matrix with a column for each of the family's `columns`
#' @inheritParams has_spread
#' @param part A list: see `new_family()`.
#' @noRd
family_mean <- function(family, part) {
  inverse_links[[family$link]](part$eta + family$mean_offset(part$log_spread %||% 0))
}

#' Values on the mean's scale as users get them: a vector, unless the mean has several columns
#' @inheritParams has_spread
#' @param values A matrix.
#' @noRd
mean_shaped <- function(family, values) if (is.null(family$columns)) values[, 1] else values

#' A class's parameters, as a family's `cdf`, `quantile` and `draw` take them
#' @inheritParams family_mean
#' @param y A matrix from the family's `encode`, which has the trials. Or `NULL` for one a row.
#' @noRd
family_parameters <- function(family, part, y = NULL) {
  list(
    eta = part$eta,
    mean = mean_shaped(family, family_mean(family, part)),
    spread = exp(part$log_spread %||% 0),
    shape = part$shape,
    trials = if (is.null(y)) 1 else family$trials(y)
  )
}

#' @param x A numeric matrix.
#' @noRd
row_log_sum_exp <- function(x) {
  top <- x[cbind(seq_len(nrow(x)), max.col(x, "first"))]
  top[is.infinite(top)] <- 0
  top + log(rowSums(exp(x - top)))
}

log_softmax <- function(x) x - row_log_sum_exp(x)
