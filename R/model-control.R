#' Settings of the search for a mixture
#'
#' The defaults are meant to need no tuning. `NULL` leaves a setting to nnmix.
#'
#' @param max_iterations A whole number: the most iterations for any start. By default 5,000 for
#'   linear experts and 300 for networks. The count starts again when the winner of a search on a
#'   sample moves on to all rows, or is given new classes. With `tolerance = 0` as well, linear
#'   experts take only EM's own steps, and no quasi-Newton ones.
#' @param tolerance A non-negative number: the gain in log-likelihood a row that counts as none.
#'   By default `1e-10` for linear experts and `1e-4` for networks.
#' @param start Your own start: each row's or each group's class, as whole numbers or a factor; a
#'   matrix of their class probabilities; or a mixture fitted to the same rows. It is the only start
#'   unless `restarts` asks for more.
#' @param assignment A string: `"soft"` for EM, `"hard"` (or `"CEM"`) to give each group to its
#'   likeliest class, or `"stochastic"` (or `"SEM"`) to draw its class. SEM returns the best
#'   iteration that it meets.
#' @param folds A whole number: the folds of groups over which networks are cross-fitted. `1` gives
#'   the classical EM, in which every network sees all rows and nothing is tuned. It is several
#'   times as fast, but overfits: its spreads are too small.
#' @param tune A flag: whether what [net_mlp()] leaves open is chosen on held-out groups. If
#'   `FALSE`, fixed values are used.
#' @param min_class_size A non-negative number: a start is dropped once a class has fewer rows than
#'   this. By default 2, or where a spread is estimated, two more than a linear expert has
#'   coefficients (5 for a network).
#' @param search_rows A whole number. With more rows than this, the starts and the tuning use a
#'   random sample of the groups, and only the winner sees all rows.
#' @param batch_size A whole number: rows in each update of a mini-batch M-step. Giving it makes
#'   every network without an optimiser of its own use Adam. By default that happens for large data
#'   or networks, with 128 rows, and for networks with dropout or batch normalisation, with 32.
#' @param m_steps A whole number: the optimiser's steps in each M-step. Mini-batch optimisers round
#'   it up to whole epochs. By default 5 for L-BFGS and 50 for the others.
#' @param standardize A flag: whether the predictors are standardised (images by channel).
#' @param keep_data A flag: whether the mixture keeps its training rows, which `plot()`,
#'   `summary()`, `vcov()` and `predict()` without `newdata` need.
#' @inheritParams net_sequential
#' @return A list, for the `control` of [fit_mixture()].
#' @examples
#' control <- mixture_control(start = 1 + (faithful$waiting > 70), assignment = "hard")
#' fit_mixture(waiting ~ 1, faithful, k = 2, control = control, seed = 1, workers = 1)
#' @export
mixture_control <- function(
  max_iterations = NULL,
  tolerance = NULL,
  start = NULL,
  assignment = "soft",
  folds = 5,
  tune = TRUE,
  min_class_size = NULL,
  search_rows = 5000,
  batch_size = NULL,
  m_steps = NULL,
  standardize = TRUE,
  keep_data = TRUE,
  ...
) {
  refuse_dots("mixture_control", ...)
  assignments <- c(
    soft = "soft",
    hard = "hard",
    stochastic = "stochastic",
    EM = "soft",
    CEM = "hard",
    SEM = "stochastic"
  )
  structure(
    class = "nnmix_control",
    list(
      max_iterations = check_count(max_iterations, optional = TRUE),
      tolerance = check_number(tolerance, 0, optional = TRUE),
      start = start,
      assignment = assignments[[check_choice(assignment, names(assignments))]],
      folds = as.integer(check_number(check_count(folds), 1, 100, name = "folds")),
      tune = check_flag(tune),
      min_class_size = check_number(min_class_size, 0, optional = TRUE),
      search_rows = check_count(search_rows, 100),
      batch_size = check_count(batch_size, optional = TRUE),
      m_steps = check_count(m_steps, optional = TRUE),
      standardize = check_flag(standardize),
      keep_data = check_flag(keep_data)
    )
  )
}
