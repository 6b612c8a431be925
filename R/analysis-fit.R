#' Fit a finite mixture whose classes are neural networks
#'
#' Each row, or each group of rows, belongs to one of `k` latent classes. Each class has its own
#' regression, its expert, and a gate can let the class shares depend on predictors. The defaults
#' search from several starts and tune the networks on held-out groups.
#'
#' @section How it is fitted:
#' EM raises the log-likelihood, summed over the rows, less each network's penalty. That penalty is
#' the same for a small class as for a large one. A layer's own regulariser counts as in
#' [fit()][fit.nnmix_network]: against the mean over all rows.
#'
#' Networks are cross-fitted. Each expert is trained once for every fold of groups, without that
#' fold, and the class probabilities, the spreads and every comparison use only these out-of-fold
#' predictions. So a flexible expert can neither collapse its spread nor keep rows by memorising
#' them. Networks too costly for this hold out one tenth of the groups, and train in mini-batches.
#'
#' Starts that fail, lose a class, or rest on a spike (a class that is tight only because it is
#' small) are dropped and counted. If none keeps `k` classes, the smaller mixture is returned with a
#' warning. With a list of experts, class `j` is expert `j`. Otherwise the largest class comes
#' first, and classes that hold the same percentage of the groups go by their mean response.
#'
#' @param x A formula such as `y ~ x1 + x2` or, to give all rows of one `id` the same class,
#'   `y ~ x1 + x2 | id`. Or a numeric matrix or array, or a [shared_data()] handle. Named arguments
#'   work in any order, so `data |> fit_mixture(formula = f, k = 2)` does too.
#' @param y After a formula, the data frame. After a matrix, the response.
#' @param k A whole number: how many classes. With a list of experts it can be left out.
#' @param family A string or a `stats` family: `"gaussian"`, `"student"`, `"gamma"`, `"lognormal"`,
#'   `"beta"` (proportions), `"poisson"`, `"negative_binomial"`, `"binomial"` (0 or 1, logical, two
#'   labels, or `cbind(yes, no)`) or `"multinomial"`. `NULL` means Gaussian for numbers, and
#'   binomial or multinomial for labels. The link is the identity for the first two, the logit for
#'   proportions and labels, and otherwise the log. A lognormal expert models the mean of the log.
#' @param expert A network for all classes, or a list of `k`. nnmix adds the output layer that the
#'   family needs, unless the network was compiled with a loss; its last layer must then suit the
#'   family, whose likelihood takes the place of that loss. What you set is used as given, and what
#'   [net_mlp()] leaves open is chosen from the data. [net_linear()] gives the classical mixture of
#'   regressions, solved exactly.
#' @param gate A one-sided formula or a numeric matrix: the predictors of the class shares, which
#'   must be constant within a group. `NULL` makes the shares constant.
#' @param gate_net A network. `NULL` is linear if all experts are, and otherwise [net_mlp()].
#' @param dispersion A string: `"constant"` for one spread in each class, or `"network"` to let it
#'   depend on the predictors, through a second output of each expert.
#' @param shared A one-sided formula of linear effects common to all classes, or `NULL`.
#' @param weights A numeric vector of the rows' frequencies: a weight of 2 is the row twice.
#' @param offset A numeric vector, added on the link scale. `offset()` in the formula works too.
#' @param subset A logical or integer vector: the rows to use. Like `weights` and `offset`, it is
#'   looked up in the data first.
#' @param na.action A function, such as [stats::na.fail()] or [stats::na.exclude()], for rows of a
#'   data frame with missing values. By default they are left out with a warning.
#' @param restarts A whole number: how many starts to try. By default 12 for networks (4 for costly
#'   ones), and 30 for each class for linear experts.
#' @param control A list from [mixture_control()].
#' @param formula,data A formula and a data frame, in place of `x` and `y`.
#' @param group A vector with each row's group, for the matrix form. Or `NULL`.
#' @param standardize A flag: short for that of [mixture_control()].
#' @inheritParams fit.nnmix_network
#' @inheritParams fit_many
#' @return A mixture, of class `nnmix_mixture`: a plain R value. `$k` is its number of classes,
#'   `$shares` their sizes, `$seed` the seed used, and `$starts` the fate of each start.
#' @seealso [predict.nnmix_mixture()], [summary.nnmix_mixture()], [plot.nnmix_mixture()],
#'   [coef.nnmix_mixture()], [get_expert()], [select_mixture()], [bootstrap_mixture()]
#' @examples
#' m <- fit_mixture(weight ~ Time | Chick, ChickWeight, k = 3, seed = 1, workers = 2)
#' m
#' plot(m)
#'
#' fit_mixture(waiting ~ 1, faithful, k = 2, seed = 1, workers = 2)
#' @export
fit_mixture <- function(
  x = NULL,
  y = NULL,
  k = NULL,
  family = NULL,
  expert = net_mlp(),
  gate = NULL,
  gate_net = NULL,
  dispersion = "constant",
  shared = NULL,
  weights = NULL,
  offset = NULL,
  subset = NULL,
  na.action = NULL,
  restarts = NULL,
  seed = NULL,
  workers = NULL,
  checkpoint = NULL,
  control = mixture_control(),
  ...,
  formula = NULL,
  data = NULL,
  group = NULL,
  standardize = NULL,
  engine = "native",
  device = "cpu",
  timeout = getOption("nnmix.timeout", 86400)
) {
  refuse_dots("fit_mixture", ...)
  backend <- new_backend(workers, checkpoint, timeout)
  setup <- mixture_setup(
    environment(),
    match.call(),
    names(match.call(function(...) NULL)),
    parent.frame()
  )
  if (length(setup$k) > 1) {
    abort("`k` must be one number. To choose among several, use `select_mixture()`.")
  }
  seed <- call_seed(seed, backend)
  plan <- new_plan(
    setup$model,
    setup$rows,
    seed,
    restarts = setup$restarts,
    start = setup$start
  )
  search <- with_mixture_runner(
    backend,
    setup,
    list(seed, setup$restarts, setup$start),
    function(run) {
      search_mixtures(list(plan), run)[[1]]
    }
  )
  finish_mixture(search, with_rows_to_keep(setup))
}

#' A mixture keeps its predictors as a matrix of its own, which is made once training is over
#' @param setup A list from `mixture_setup()`.
#' @noRd
with_rows_to_keep <- function(setup) {
  if (setup$model$control$keep_data) {
    setup$rows$x <- without_columns(setup$rows$x)
  }
  setup
}
