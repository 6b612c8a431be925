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
#' @param family A string or a `stats` family: `"gaussian"`, `"student"`, `"gamma"`, `"poisson"`,
#'   `"negative_binomial"`, `"binomial"` (0 or 1, logical, two labels, or `cbind(yes, no)`) or
#'   `"multinomial"`. `NULL` means Gaussian for numbers, and binomial or multinomial for labels. The
#'   links are identity, log (for gamma too) and logit.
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
  problem <- new_problem(
    setup$model,
    setup$rows,
    seed,
    restarts = setup$restarts,
    start = setup$start
  )
  problem <- with_mixture_runner(
    backend,
    setup,
    list(seed, setup$restarts, setup$start),
    function(run) {
      search_mixtures(list(problem), run)[[1]]
    }
  )
  finish_mixture(problem, with_rows_to_keep(setup))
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

#' Run jobs on a mixture's data
#' @inheritParams with_runner
#' @param setup A list with a `model` and its `rows`.
#' @noRd
with_mixture_runner <- function(backend, setup, settings, use) {
  model <- setup$model
  settings <- list(settings, model[c("experts", "gate", "control")])
  data <- mixture_job_data(model, setup$rows)
  records <- list(
    data = data,
    job = function(job) list(job$core, job$number),
    upgrade = function(result, job) result
  )
  with_runner(backend, "mixtures", data, settings, use, records)
}

#' Read and check all that a call of `fit_mixture()` says about the model and the data
#' @param arguments An environment: the call's frame.
#' @param call The matched call.
#' @param named A character vector: the names that the user wrote.
#' @param env An environment: the caller's.
#' @return A list: `model` (for the largest `k`), `rows`, `input`, `k`, `restarts`, `start`, `call`.
#' @noRd
mixture_setup <- function(arguments, call, named, env) {
  for (name in names(call)[-1]) {
    # An argument that came through a caller's dots is recorded as `..1`.
    if (is.name(call[[name]]) && grepl("^\\.\\.[0-9]+$", call[[name]])) {
      call[name] <- list(eval(call("substitute", as.name(name)), arguments))
    }
  }
  places <- argument_places(arguments, names(call), named)
  others <- c("gate_net", "dispersion", "shared", "na.action", "control", "group", "standardize")
  given <- c(stats::setNames(mget(places, arguments), names(places)), mget(others, arguments))
  given$place <- check_engine(if ("engine" %in% names(call)) arguments$engine, arguments$device)
  moved <- places[places %in% names(call) & !duplicated(places)]
  names(call)[match(moved, names(call))] <- names(moved)
  if (is.null(given$k) && is.list(given$expert) && !is.object(given$expert)) {
    given$k <- length(given$expert)
  }
  if (is.null(given$k)) {
    abort("Give `k`, the number of classes. `select_mixture()` can choose it.")
  }
  k <- check_counts(given$k, name = "k")

  input <- if (is.null(given$formula)) {
    read_array_call(c(given, mget(c("weights", "offset", "subset"), arguments)))
  } else {
    if (!is.null(given$group)) {
      abort("With a formula, give the groups in it, as in `y ~ x | id`.")
    }
    read_mixture_formula(
      c(
        given,
        arguments = arguments,
        as.list(call)[intersect(c("weights", "offset", "subset"), names(call))]
      ),
      env
    )
  }
  setup <- specify_mixture(input, given, max(k))
  groups <- sum(frequencies(setup$rows)$groups > 0)
  if (groups < max(k)) {
    abort(
      "`k` is ",
      max(k),
      ", but the data have only ",
      counted(groups, if (setup$model$reader$grouped) "group" else "row"),
      "."
    )
  }
  check_mixture_size(setup$model, setup$rows)
  warn_if_unidentified(setup$model, setup$rows)
  start <- given_start(given$control$start, setup$rows, input, max(k))
  setup$model$control$start <- NULL
  input[c("rows", "reader")] <- NULL
  c(
    setup,
    list(
      input = input,
      k = k,
      restarts = check_count(arguments$restarts, optional = TRUE, name = "restarts"),
      start = start,
      call = portable_call(call, input$formula, setup$model$control$keep_data)
    )
  )
}

#' Where each argument landed
#'
#' One function serves two forms, `(x, y, k, ...)` and `(formula, data, k, ...)`. In the second,
#' unnamed values fill whichever places were not named.
#' @inheritParams mixture_setup
#' @param supplied A character vector: the formals that received a value.
#' @return A character vector of formals, named by meaning.
#' @noRd
argument_places <- function(arguments, supplied, named) {
  later <- c("k", "family", "expert", "gate")
  places <- stats::setNames(nm = c("formula", "data", later))
  if (
    is.null(arguments$formula) &&
      !inherits(arguments$x, "formula") &&
      !inherits(arguments$y, "formula")
  ) {
    if (is_string(arguments$x)) {
      abort("The formula must not be in quotes. Use `as.formula()`.")
    }
    return(c(places, x = "x", y = "y"))
  }
  first <- c("x", "y")[!vapply(mget(c("x", "y"), arguments), is.null, NA)]
  if (inherits(arguments$y, "formula")) {
    first <- rev(first)
  }
  loose <- c(first, setdiff(intersect(later, supplied), named))
  free <- setdiff(places, named)
  if (length(loose) > length(free)) {
    abort("Give either `x` and `y`, or `formula` and `data`.")
  }
  replace(places, free[seq_along(loose)], loose)
}

#' @param given A list of the arguments of `fit_mixture()`.
#' @noRd
read_array_call <- function(given) {
  if (is.null(given$x)) {
    abort("Give a `formula` and `data`, or `x` and `y`.")
  }
  if (!is.null(given$data)) {
    abort("`data` needs a formula, such as `y ~ x`, not ", described(given$x), ".")
  }
  for (name in c("shared", "subset", "na.action")) {
    if (!is.null(given[[name]])) abort("`", name, "` needs the formula form of `fit_mixture()`.")
  }
  rows <- read_mixture_arrays(given$x, given)
  if (is.null(rows[["y"]])) {
    abort("`y` is missing: give the response.")
  }
  if (NROW(rows$x) == 0) {
    abort("`x` has no rows.")
  }
  screen_column(rows$y, "y", "response")
  screen_column(rows$group, "group", "group")
  list(
    rows = rows,
    reader = list(
      name = "y",
      columns = lapply(rows[c("x", "gate")], function(x) if (length(dim(x)) == 2) colnames(x))
    )
  )
}

#' The call to keep. Where the work ran is left out, so that every backend gives an identical value.
#' @param call A matched call.
#' @param formula A formula, or `NULL`.
#' @param keep_data A flag.
#' @noRd
portable_call <- function(call, formula, keep_data) {
  call[[1]] <- quote(fit_mixture)
  call[intersect(c("workers", "checkpoint", "timeout"), names(call))] <- NULL
  if (!is.null(formula)) {
    call$formula <- formula
  }
  for (name in names(call)[-1]) {
    # Through do.call(), values arrive in place of names: environments, data and all.
    value <- call[[name]]
    by_row <- name %in% c("x", "y", "data", "group", "gate", "weights", "offset", "subset")
    if (inherits(value, "formula")) {
      call[[name]] <- as.call(as.list(value))
    } else if (is.function(value)) {
      call[[name]] <- unhitched(value)
    } else if (is.call(value) && identical(value[[1]], quote(`function`))) {
      call[[name]] <- value[1:3]
    } else if (!keep_data && by_row && !is.language(value) && !is.null(value)) {
      call[[name]] <- as.name(paste0("<", name, " left out>"))
    }
  }
  call
}

#' @param model A list.
#' @param rows A list of rows.
#' @noRd
warn_if_unidentified <- function(model, rows) {
  flexible <- !all(vapply(model$experts, `[[`, NA, "linear"))
  lone_labels <- has_labels(model$family) && all(rowSums(rows$y) <= 1) && !anyDuplicated(rows$group)
  if (length(model$experts) > 1 && flexible && lone_labels) {
    warn(
      "With one label for each row and no groups, a mixture of networks is not identified: it can ",
      "predict, but its classes mean nothing. Give groups (`| id`), or use `k = 1`.",
      kind = "unidentified"
    )
  }
}
