# lintr cannot tell that these are methods of generics which are not imported.
# nolint start: object_name_linter, object_length_linter.

#' Mixtures in other packages' functions
#'
#' | Package | What works | For |
#' |---|---|---|
#' | sandwich | `sandwich()`, `vcovCL()`, `estfun()`, `bread()` | Linear experts |
#' | lmtest | `coeftest()`, `waldtest()`, `lrtest()` | Linear experts |
#' | emmeans | `emmeans()`, `emtrends()`, with the factor `class` | Mixtures and their bootstraps |
#' | marginaleffects | `avg_slopes()`, `predictions()` and their kin | Mixtures and networks |
#' | DHARMa | `simulateResiduals()` | Mixtures |
#'
#' `estfun()` has a row for each row of the data, and a column for each coefficient that is not
#' aliased. The scores are those that are left once the shares and variances have adjusted. Where a
#' class or an effect ties a group's rows together, its first row holds the score of all of them. So
#' `sandwich()` is clustered by group, and `vcovCL()` takes any clusters that keep groups whole.
#'
#' `lrtest(m, "z")` tests a predictor of the experts. For one in `shared` or `gate`, give it both
#' fits. To test the number of classes, use
#' [anova()][anova.nnmix_mixture].
#'
#' emmeans works on the scale of the link, with random effects and any `offset` argument at zero. If
#' a predictor is named `class`, the classes are `.class`. Networks have errors there only through
#' [bootstrap_mixture()].
#'
#' marginaleffects takes `type = "response"`, or `"component"` or `"gate"` for a `group` for each
#' class. It gives every row the same weight in every class, where [marginal_effects()] weights rows
#' by their posterior. It has errors only for linear experts, and `vcov = "HC"` clusters them by
#' group.
#'
#' @param x A mixture with linear experts, that holds its training data.
#' @param ... Not used.
#' @return `estfun()` and `bread()` return matrices.
#' @examples
#' m <- fit_mixture(weight ~ Time + Diet | Chick, ChickWeight,
#'   k = 2, expert = net_linear(), random = ~1, restarts = 4, seed = 1, workers = 1
#' )
#' if (requireNamespace("sandwich", quietly = TRUE)) {
#'   print(sqrt(diag(sandwich::sandwich(m))))
#' }
#' if (requireNamespace("emmeans", quietly = TRUE)) {
#'   emmeans::emmeans(m, ~ Diet | class)
#' }
#' @rdname other_packages
#' @aliases other_packages
#' @method estfun nnmix_mixture
#' @exportS3Method sandwich::estfun nnmix_mixture
estfun.nnmix_mixture <- function(x, ...) {
  x <- open_mixture(x, "x")
  parts <- sandwich_parts(x)
  scores <- parts$scores$at(parts$scores$point)
  if (!is.null(x$rows$group) && (x$k > 1 || ties_rows(x$structure))) {
    index <- group_index(x$rows)
    totals <- sum_by_group(scores, index)
    scores[] <- 0
    scores[!duplicated(index), ] <- totals
  }
  size <- sqrt(diag(parts$covariance))
  inverse <- solve(parts$covariance / outer(size, size)) / outer(size, size)
  scores <- scores %*% parts$matrix %*% t(parts$map) %*% inverse
  dimnames(scores) <- list(rownames(x$frame), colnames(parts$covariance))
  scores
}

#' @rdname other_packages
#' @method bread nnmix_mixture
#' @exportS3Method sandwich::bread nnmix_mixture
bread.nnmix_mixture <- function(x, ...) {
  x <- open_mixture(x, "x")
  sandwich_parts(x)$covariance * NROW(x$rows$x)
}

#' @exportS3Method emmeans::recover_data
recover_data.nnmix_mixture <- function(object, data = NULL, ...) {
  m <- explained_model(object)
  if (!inherits(m, "nnmix_mixture") || is.null(m$formula)) {
    return("emmeans needs a mixture that was fitted with a formula.")
  }
  right <- joined_predictors(m, c("x", "shared"))
  formula <- eval(call("~", right), formula_environment(m$reader$constants))
  terms <- stats::terms(formula)
  attr(terms, "predvars") <- learnt_variables(terms, m$reader$blueprints)
  frame <- mixture_frame(m, data)
  complete <- stats::complete.cases(frame[intersect(all.vars(formula), names(frame))])
  emmeans::recover_data(
    call("fit_mixture", formula = call("~", m$reader$response, right)),
    terms,
    na.action = NULL,
    data = frame[complete, , drop = FALSE],
    params = setdiff(all.vars(formula), names(frame)),
    pwts = if (is.null(data)) m$rows$weights[complete]
  )
}

#' @exportS3Method emmeans::recover_data
recover_data.nnmix_bootstrap <- recover_data.nnmix_mixture

#' @exportS3Method emmeans::emm_basis
emm_basis.nnmix_mixture <- function(object, trms, xlev, grid, ..., robust = FALSE) {
  m <- explained_model(object)
  family <- family_of(m)
  type <- if (has_simple_link(family)) "link" else "response"
  subject <- grid_subject(m, grid, type)
  if (inherits(object, "nnmix_bootstrap")) {
    subject$refits <- open_bootstrap(object)$fits
  }
  subject <- with_delta_method(subject, robust)
  rows <- seq_len(nrow(grid))
  versions <- flat_tally(tally_means(subject, rows, list(), rows))
  # Each estimate is its own value times one, plus its loadings times errors whose estimate is zero.
  loadings <- versions[, -1, drop = FALSE]
  covariance <- subject$covariance$matrix
  if (!is.null(subject$refits)) {
    loadings <- loadings - rowMeans(loadings)
    covariance <- diag(1 / (ncol(loadings) - 1), ncol(loadings))
  }
  variance <- matrix(if (is.null(covariance)) NA_real_ else 0, ncol(versions), ncol(versions))
  variance[-1, -1] <- covariance %||% NA_real_
  levels <- list(outcome = subject$outcomes, class = if (m$k > 1) class_names(m$k))
  names(levels) <- paste0(ifelse(names(levels) %in% names(grid), ".", ""), names(levels))
  misc <- list(ylevs = Filter(Negate(is.null), levels))
  if (type == "link" && !has_linear_mean(family)) {
    misc[c("tran", "inv.lbl")] <- list(family$link, if (family$labelled) "prob" else "response")
  }
  list(
    X = cbind(versions[, 1], loadings),
    bhat = c(1, numeric(ncol(loadings))),
    nbasis = matrix(NA),
    V = variance,
    dffun = function(k, dfargs) Inf,
    dfargs = list(),
    misc = Filter(length, misc)
  )
}

#' @exportS3Method emmeans::emm_basis
emm_basis.nnmix_bootstrap <- emm_basis.nnmix_mixture

#' @exportS3Method marginaleffects::get_coef
get_coef.nnmix_mixture <- function(model, ...) {
  model <- open_mixture(model)
  if (is_exact(model$model)) all_parameters(model)$values else numeric()
}

#' @exportS3Method marginaleffects::set_coef
set_coef.nnmix_mixture <- function(model, coefs, ...) with_parameters(open_mixture(model), coefs)

#' @exportS3Method marginaleffects::get_vcov
get_vcov.nnmix_mixture <- function(model, vcov = NULL, ...) {
  model <- open_mixture(model)
  if (isFALSE(vcov) || !is_exact(model$model)) {
    return(NULL)
  }
  parameters <- all_parameters(model)
  names <- names(parameters$values)
  if (is.matrix(vcov) && all(dim(vcov) == length(names))) {
    return(vcov)
  }
  robust <- is_string(vcov) && toupper(vcov) %in% c("HC", "HC0", "ROBUST")
  if (!robust && !is.null(vcov) && !isTRUE(vcov)) {
    abort("For a mixture, `vcov` must be TRUE, FALSE, or \"HC\" for errors clustered by group.")
  }
  covariance <- parameter_covariance(model, robust)$matrix
  `dimnames<-`(parameters$map %*% covariance %*% t(parameters$map), list(names, names))
}

#' @exportS3Method marginaleffects::get_predict
get_predict.nnmix_mixture <- function(model, newdata, type = "response", ...) {
  type <- check_choice(type %||% "response", c("response", "component", "gate"))
  model <- open_mixture(model)
  model$structure$fixed_effects <- FALSE
  long_predictions(stats::predict(model, as.data.frame(newdata), type))
}

#' @exportS3Method marginaleffects::get_predict
get_predict.nnmix_network <- function(model, newdata, type = "response", ...) {
  long_predictions(fitted.nnmix_network(model, as.data.frame(newdata)))
}

#' @exportS3Method marginaleffects::get_vcov
get_vcov.nnmix_network <- function(model, ...) NULL

#' @exportS3Method insight::get_data
get_data.nnmix_mixture <- function(x, ...) x$frame

#' @exportS3Method insight::find_formula
find_formula.nnmix_mixture <- function(x, ...) {
  x <- open_mixture(x, "x")
  right <- joined_predictors(x, c("x", "shared", "gate"))
  formula <- eval(call("~", x$reader$response, right), formula_environment(x$reader$constants))
  structure(list(conditional = formula), class = c("insight_formula", "list"))
}

#' @exportS3Method DHARMa::getFitted
getFitted.nnmix_mixture <- function(object, ...) {
  object$na.action <- NULL
  stats::fitted(object)
}

#' @exportS3Method DHARMa::getResiduals
getResiduals.nnmix_mixture <- function(object, ...) {
  object$na.action <- NULL
  stats::residuals(object, "response")
}

#' @exportS3Method DHARMa::getFixedEffects
getFixedEffects.nnmix_mixture <- function(object, ...) {
  coefficient_table(open_mixture(object))$estimate
}

#' @exportS3Method DHARMa::getObservedResponse
getObservedResponse.nnmix_mixture <- function(object, ...) training_rows(object)$y[, 1]

#' @exportS3Method DHARMa::getSimulations
getSimulations.nnmix_mixture <- function(object, nsim = 1, type = "normal", ...) {
  object <- open_mixture(object)
  if (identical(type, "refit") || !is.null(family_of(object)$columns)) {
    abort("DHARMa needs a response of one number, and `refit = FALSE`.")
  }
  draws <- draw_outcomes(object, training_rows(object), draw_seeds(nsim, resolve_seed(NULL)))
  do.call(cbind, lapply(draws, function(y) y[, 1]))
}

# nolint end

#' The right-hand sides of some of a mixture's formulas, as one
#' @param m A mixture.
#' @param parts A character vector.
#' @noRd
joined_predictors <- function(m, parts) {
  blueprints <- m$reader$blueprints %||% abort_no_formula()
  sides <- lapply(blueprints[intersect(parts, names(blueprints))], function(blueprint) {
    stats::formula(blueprint$terms)[[2]]
  })
  Reduce(function(first, second) call("+", first, second), sides)
}

#' The variables of some terms, with the knots and centres that training gave them
#' @param terms A terms object.
#' @param blueprints A list of the blueprints that its variables came from.
#' @noRd
learnt_variables <- function(terms, blueprints) {
  calls <- function(name) {
    lists <- lapply(blueprints, function(one) {
      as.list(attr(one$terms, name) %||% attr(one$terms, "variables"))
    })
    do.call(c, unname(lists))
  }
  written <- vapply(calls("variables"), deparse1, "")
  as.call(calls("predvars")[match(vapply(attr(terms, "variables"), deparse1, ""), written)])
}

#' @param x A mixture.
#' @return The list of `parameter_covariance()`, with the `map` to the coefficients that are not
#'   aliased, and their `covariance`.
#' @noRd
sandwich_parts <- function(x) {
  parts <- parameter_covariance(x)
  table <- coefficient_table(x)
  if (
    anyNA(parts$matrix) ||
      ncol(parts$flat) > 0 && anyNA(diag(stats::vcov(x))[!is.na(table$estimate)])
  ) {
    abort("The data do not determine all the coefficients, so they have no sandwich.")
  }
  map <- `rownames<-`(coefficient_map(parts$blocks), table$name)[
    !is.na(table$estimate),
    ,
    drop = FALSE
  ]
  c(parts, list(map = map, covariance = map %*% parts$matrix %*% t(map)))
}

#' A mixture's classes at the rows of a reference grid, without any offset
#' @param m A mixture.
#' @param grid A data frame.
#' @param type A string: `"link"` or `"response"`.
#' @return As much of a subject as `tally_means()` reads.
#' @noRd
grid_subject <- function(m, grid, type) {
  outcomes <- mean_columns(m, type)
  blueprints <- m$reader$blueprints[intersect(c("x", "shared"), names(m$reader$blueprints))]
  list(
    model = m,
    frame = grid,
    classes = seq_len(m$k),
    outcomes = outcomes,
    weights = matrix(1, nrow(grid), m$k),
    input = function(index, values) {
      lapply(blueprints, apply_blueprint, repeated_rows(grid, index), "grid")
    },
    means = function(model, rows) {
      model$structure <- plain_structure()
      model["gate"] <- list(NULL)
      class_means(model, rows, type)[, seq_len(m$k * max(length(outcomes), 1)), drop = FALSE]
    }
  )
}

#' Predictions as marginaleffects takes them: a row for each row and `group`
#' @param values A vector, matrix or array.
#' @noRd
long_predictions <- function(values) {
  table <- data.frame(rowid = rep_len(seq_len(NROW(values)), length(values)), estimate = c(values))
  if (!is.null(dim(values))) {
    names <- lapply(seq_along(dim(values))[-1], function(i) {
      dimnames(values)[[i]] %||% seq_len(dim(values)[i])
    })
    table$group <- rep(do.call(paste, c(expand.grid(names), sep = ":")), each = NROW(values))
  }
  table
}
