#' A family of your own, written in R
#'
#' Give the log-density, and nnmix finds its exact derivatives. The function is traced once, into a
#' plain value that the core evaluates, so it needs no compiler and runs on threads and on any
#' worker. Numbers that it takes from outside are read then, and kept.
#'
#' If a parameter with the log link is a scale for the first, nnmix finds that out and treats it as
#' the family's spread: [sigma()][coef.nnmix_mixture] and `dispersion` then work as for a Gaussian.
#'
#' A density with kinks, as from `abs()`, has no Hessian. [vcov()][coef.nnmix_mixture] then inverts
#' the variance of the score, or for robust errors the curvature averaged over a wide step.
#'
#' @section What a traced function may use:
#' This holds for `log_density`, and for a `loss` that is an R function. On its arguments it may
#' use:
#'
#' | Kind | Functions |
#' |---|---|
#' | Arithmetic | `+`, `-`, `*`, `/`, `^`, `abs`, `sign`, `sqrt`, `floor`, `ceiling`, `as.numeric` |
#' | Conditions | `<`, `<=`, `>`, `>=`, `==`, `!=`, `!`, `&`, `\|`, `ifelse`, `pmax`, `pmin` |
#' | Logs and powers | `exp`, `expm1`, `log`, `log1p`, `log2`, `log10`, `sinh`, `cosh`, `tanh` |
#' | Gamma functions, of positive numbers | `lgamma`, `gamma`, `lfactorial`, `lbeta`, `lchoose` |
#' | Distributions | `dnorm`, `pnorm`, `dlogis`, `plogis`, `qlogis`, `dpois` |
#' | Columns | `x[, j]`, `cbind`, `rowSums`, `rowMeans` |
#'
#' It may assign to variables, call your own functions, and do anything at all with values that do
#' not depend on its arguments, such as loop over them. Any other call is an error that names it.
#' The arguments stand for all rows at once, so they cannot steer `if`, `for`, `while` or a
#' recursion. One function may take 250,000 steps.
#'
#' The arithmetic is done as it is written. If a parameter can run to infinity, as a negative
#' binomial's size does on Poisson counts, differences of huge terms lose their digits.
#'
#' @param log_density A function of the response and then the parameters, by their names in `links`.
#'   It gives each row's log-density, with every constant. A total other than one is an error if it
#'   depends on the parameters, and otherwise a warning. At zero and at the ends of the responses'
#'   range it may give a log probability, as a tobit does.
#' @param links A named character vector with each parameter's link: `"identity"`, `"log"` or
#'   `"logit"`. The first parameter is the expert's output, and the rest are constants of a class.
#' @inheritParams net_sequential
#' @param cdf A function with the arguments of `log_density`: the distribution function. Quantiles,
#'   quantile residuals and `simulate()` follow from it. If it can be traced, so does censoring.
#' @param quantile A function of a probability and the parameters. Without it, `cdf` is inverted.
#' @param draw A function of a number of rows and the parameters, which draws from R's generator as
#'   [stats::rnorm()] does. Without it, draws are quantiles.
#' @param mean A function of the parameters: the mean that `predict()` gives. Without it, that is
#'   the first parameter.
#' @param discrete A flag: whether the response is a count.
#' @param range Two numbers: the ends of a continuous response's range, which are not in it.
#' @param start A named numeric vector: where the search for some of the parameters begins.
#'   The others begin at sizes that suit the response, whatever its units.
#' @param name A string: what to call the family.
#' @inherit family_zero_inflated return
#' @examples
#' laplace <- family_custom(
#'   function(y, location, scale) -abs(y - location) / scale - log(2 * scale),
#'   links = c(location = "identity", scale = "log")
#' )
#' fit_mixture(dist ~ speed, cars,
#'   k = 1, family = laplace, expert = net_linear(), seed = 1, workers = 1
#' )
#' @export
family_custom <- function(
  log_density,
  links,
  ...,
  cdf = NULL,
  quantile = NULL,
  draw = NULL,
  mean = NULL,
  discrete = FALSE,
  range = c(-Inf, Inf),
  start = NULL,
  name = "custom"
) {
  refuse_dots("family_custom", ...)
  check_links(if (!missing(links)) links, start)
  given <- list(log_density = log_density, cdf = cdf, quantile = quantile, draw = draw, mean = mean)
  check_custom_functions(given, names(links))
  if (
    !is.numeric(range) || length(range) != 2 || !isTRUE(range[1] < range[2]) || !is_string(name)
  ) {
    abort("`range` must be two rising numbers, and `name` a string.")
  }
  plain <- function(fun, name, first) {
    trace_function(fun, name, function(input) {
      c(
        if (first) list(input(1)),
        lapply(stats::setNames(seq_along(links) + first, names(links)), input)
      )
    })
  }
  # What R alone will call need not be traceable.
  kept <- function(name, first = TRUE) {
    if (!is.null(given[[name]])) {
      tryCatch(plain(given[[name]], name, first), nnmix_error = function(e) {
        unhitched(given[[name]])
      })
    }
  }
  density <- plain(log_density, "log_density", TRUE)
  scale <- if (!check_flag(discrete) && all(is.infinite(range))) find_scale(density, links) else 0
  core <- list(name = "custom", spread = scale > 0, constants = length(links) - 1 - (scale > 0))
  core$density <- trace_on_links(log_density, links, scale)
  if (scale > 0) {
    # Its total does not depend on the location or the scale, so no data are needed.
    at <- replace(0 * seq_along(links), match(names(start), names(links)), on_links(start, links))
    at <- c(0, at[-c(1, scale)])
    check_total_mass(core, rbind(at, at + 0.5), c(-1, 0, 1), range, FALSE)
  }
  if (!discrete && is.list(kept("cdf"))) {
    core$below <- trace_on_links(function(...) log(pmax(cdf(...), 1e-300)), links, scale)
    core$above <- trace_on_links(function(...) log(pmax(1 - cdf(...), 1e-300)), links, scale)
  }
  family_value(
    "custom",
    name = name,
    links = links,
    scale = scale,
    core = core,
    functions = list(
      cdf = kept("cdf"),
      quantile = kept("quantile"),
      mean = kept("mean", FALSE),
      draw = unhitched(draw)
    ),
    discrete = discrete,
    range = if (discrete) c(0, Inf) else as.double(range),
    start = start
  )
}

custom_links <- list(
  identity = list(link = identity, inverse = identity, traced = function(x) x),
  log = list(link = log, inverse = exp, traced = function(x) exp(x)),
  logit = list(link = stats::qlogis, inverse = stats::plogis, traced = function(x) stats::plogis(x))
)

#' @inheritParams family_custom
#' @noRd
check_links <- function(links, start) {
  named <- length(links) > 0 && length(setdiff(names(links), c("", NA))) == length(links)
  if (!is.character(links) || !named) {
    abort("`links` must name each parameter, as in `c(location = \"identity\", scale = \"log\")`.")
  }
  lapply(links, check_choice, names(custom_links), "links")
  if (!is.null(start)) {
    known <- is.numeric(start) && sum(names(start) %in% names(links)) == length(start)
    if (!known || !all(is.finite(suppressWarnings(on_links(start, links))))) {
      abort("`start` must give parameters, by name, values that their links allow.")
    }
  }
}

#' @param values A named numeric vector of parameters.
#' @inheritParams family_custom
#' @noRd
on_links <- function(values, links) {
  vapply(names(values), function(name) custom_links[[links[[name]]]]$link(values[[name]]), 0)
}

#' @param functions A named list of functions, all but the first perhaps `NULL`.
#' @param parameters A character vector.
#' @noRd
check_custom_functions <- function(functions, parameters) {
  for (name in union("log_density", names(Filter(Negate(is.null), functions)))) {
    arguments <- if (is.function(functions[[name]])) names(formals(functions[[name]]))
    if (name != "mean" && !identical(arguments, "...")) {
      arguments <- arguments[-1]
    }
    if (!"..." %in% arguments && !all(parameters %in% arguments)) {
      abort(
        "`",
        name,
        "` must be a function of ",
        if (name != "mean") "one argument and then ",
        "the parameters in `links`: ",
        listed(parameters),
        "."
      )
    }
  }
  if (!is.null(functions$quantile) && is.null(functions$cdf)) {
    abort("A mixture's quantiles need its classes' `cdf`, so give that with `quantile`.")
  }
}

#' Trace a function of the response and the parameters, on the inputs of the core's Custom
#' @param fun A function.
#' @inheritParams family_custom
#' @param scale An integer: which parameter is the spread, or 0.
#' @noRd
trace_on_links <- function(fun, links, scale) {
  constants <- setdiff(seq_along(links), c(1, scale))
  trace_function(fun, "log_density", function(input) {
    parameter <- function(link, j) {
      value <- if (j %in% constants) {
        traced_step("column", input(4), value = match(j, constants))
      } else {
        input(if (j == 1) 2 else 3)
      }
      traceable(custom_links[[link]]$traced)(value)
    }
    c(list(input(1)), Map(parameter, links, seq_along(links)))
  })
}

#' Which parameter is a scale for the first, or 0
#'
#' It is one if moving and stretching it, the first and the response alike changes the density only
#' by the Jacobian.
#' @param density A list: the steps of the log-density.
#' @inheritParams family_custom
#' @noRd
find_scale <- function(density, links) {
  y <- c(-31, -2.3, -0.4, 0.2, 1.1, 4.7, 58)
  values <- lapply(seq_along(links), function(j) custom_links[[links[[j]]]]$inverse(0.3 + j / 7))
  before <- run_steps(density, c(list(y), values))
  is_scale <- function(j, shift, factor) {
    values[c(1, j)] <- list(shift + factor * values[[1]], factor * values[[j]])
    after <- run_steps(density, c(list(shift + factor * y), values)) + log(factor)
    isTRUE(all(abs(after - before) <= 1e-9 * (1 + abs(before))))
  }
  candidates <- if (links[[1]] == "identity") unname(which(links == "log"))
  Find(function(j) is_scale(j, -170, 90) && is_scale(j, 0.6, 0.01), candidates) %||% 0
}
