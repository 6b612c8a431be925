# lintr cannot tell that these are methods of generics which are not imported.
# nolint start: object_name_linter, object_length_linter.

#' Mixtures in other packages' functions
#'
#' | Package | What works | For |
#' |---|---|---|
#' | sandwich | `sandwich()`, `vcovCL()`, `vcovHC()`, `estfun()`, `bread()` | Linear experts |
#' | lmtest | `coeftest()`, `waldtest()`, `lrtest()` | Linear experts |
#' | emmeans | `emmeans()`, `emtrends()`, with the factor `class` | Mixtures and their bootstraps |
#' | marginaleffects | `avg_slopes()`, `predictions()` and their kin | Mixtures and networks |
#' | DHARMa | `simulateResiduals()` | Mixtures of one response that is not censored |
#'
#' `estfun()` has a row for each row of the data, and a column for each coefficient that is not
#' aliased. The scores are those that are left once the shares and variances have adjusted. Where a
#' class or an effect ties a group's rows together, its first row holds the score of all of them. So
#' `sandwich()` is clustered by group, and `vcovCL()` takes any clusters that keep groups whole.
#' `vcovHC()` takes the types `"HC0"` and `"HC1"`, and for one regression of independent rows also
#' `"HC2"` and `"HC3"`.
#'
#' `lrtest(m, "z")` tests a predictor of the experts. For one in `shared` or `gate`, give it both
#' fits. To test the number of classes, use
#' [anova()][anova.nnmix_mixture].
#'
#' emmeans gives each class's means, with random effects at zero. The gate moves none of them, so
#' its predictors are not in the grid. If a predictor is named `class`, the classes are `.class`. An
#' `offset` argument is held at its mean. What needs the mean of an empty cell is not estimable.
#' `vcov.` takes a covariance matrix of the coefficients, or a function that gives one. Networks
#' have errors only through [bootstrap_mixture()].
#'
#' emmeans works on the scale of the link, unless the link alone does not give the mean, as with
#' extra zeros or several labels. It then averages the means themselves, as it does for pscl's
#' models. Any offset is inside those means, so set its variable with `at`, and leave out emmeans'
#' own `offset`. `mode = "link"` or `"response"` chooses the scale.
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
  scores <- row_scores(x, parts$layout, x$rows)
  if (!is.null(x$rows$group) && !has_row_scores(x)) {
    index <- unit_index(x$rows)
    totals <- sum_by_group(scores, index)
    scores[] <- 0
    scores[!duplicated(index), ] <- totals
  }
  size <- sqrt(diag(parts$covariance))
  inverse <- solve(parts$covariance / outer(size, size)) / outer(size, size)
  scores <- scores %*% (parts$matrix %*% t(parts$map) %*% inverse)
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

# sandwich's own method divides the scores by the model matrix, which suits one regression only.
#' @exportS3Method sandwich::vcovHC
vcovHC.nnmix_mixture <- function(x, type = "HC3", ...) {
  x <- open_mixture(x, "x")
  scores <- estfun.nnmix_mixture(x)
  count <- nrow(scores)
  inflation <- switch(
    check_choice(type, c("HC", "HC0", "HC1", "HC2", "HC3")),
    HC1 = count / (count - ncol(scores)),
    HC2 = 1 / (1 - leverages(x)),
    HC3 = 1 / (1 - leverages(x))^2,
    1
  )
  crossprod((scores * sqrt(inflation)) %*% bread.nnmix_mixture(x) / count)
}

#' @exportS3Method marginaleffects::get_coef
get_coef.nnmix_mixture <- function(model, ...) {
  model <- open_mixture(model)
  if (has_information(model)) all_parameters(model)$values else numeric()
}

#' @exportS3Method marginaleffects::set_coef
set_coef.nnmix_mixture <- function(model, coefs, ...) {
  close_mixture(with_parameters(open_mixture(model), coefs))
}

#' @exportS3Method marginaleffects::get_vcov
get_vcov.nnmix_mixture <- function(model, vcov = NULL, ...) {
  model <- open_mixture(model)
  if (isFALSE(vcov) || !has_information(model)) {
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
  long_predictions(function(rows) stats::predict(model, rows, type), newdata)
}

#' @exportS3Method marginaleffects::get_predict
get_predict.nnmix_network <- function(model, newdata, type = "response", ...) {
  long_predictions(function(rows) fitted.nnmix_network(model, rows), newdata)
}

#' @exportS3Method marginaleffects::get_vcov
get_vcov.nnmix_network <- function(model, ...) NULL

#' @exportS3Method insight::get_data
get_data.nnmix_mixture <- function(x, ...) open_mixture(x, "x")$frame

#' @exportS3Method insight::find_formula
find_formula.nnmix_mixture <- function(x, ...) {
  x <- open_mixture(x, "x")
  # A grid holds only the variables that are named here, so these are all that the mean reads.
  needs <- if (!mean_is_plain(x, NULL)) structure_needs(x$structure, x$model)
  right <- joined_predictors(x, c("x", "shared", "gate", needs))
  if ("time" %in% needs && is.language(x$reader[["time"]])) {
    right <- call("+", right, call("I", x$reader[["time"]]))
  }
  if (is.language(x$reader$offset)) {
    right <- call("+", right, call("offset", x$reader$offset))
  }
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
getObservedResponse.nnmix_mixture <- function(object, ...) {
  training_rows(open_for_dharma(object))$y[, 1]
}

#' @exportS3Method DHARMa::getSimulations
getSimulations.nnmix_mixture <- function(object, nsim = 1, type = "normal", ...) {
  object <- open_for_dharma(object)
  if (identical(type, "refit")) {
    abort("For a mixture, DHARMa needs `refit = FALSE`.")
  }
  draws <- draw_outcomes(object, training_rows(object), draw_seeds(nsim, resolve_seed(NULL)))
  do.call(cbind, lapply(draws, function(y) y[, 1]))
}

# nolint end

#' A mixture whose responses DHARMa can rank among their draws
#' @param object Any value.
#' @noRd
open_for_dharma <- function(object) {
  object <- open_mixture(object)
  family <- family_of(object)
  if (!is.null(family$columns)) {
    abort("DHARMa needs a response of one number. `residuals()` gives quantile residuals of any.")
  }
  if (identical(family$picture, "survival")) {
    abort(
      "DHARMa would take censored times for exact ones. `residuals()` gives quantile residuals ",
      "that allow for censoring: try `qqnorm(residuals(m))`."
    )
  }
  object
}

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

#' The diagonal of one regression's hat matrix, with rows weighted by their observed information
#' @param x A mixture.
#' @noRd
leverages <- function(x) {
  blocks <- Filter(function(block) !is.null(block$terms), linear_blocks(x))
  if (x$k > 1 || length(blocks) > 1 || !is_plain(x$structure) || !is.null(x$rows[["set"]])) {
    abort("Only one regression of independent rows has leverages. Use `type = \"HC1\"`.")
  }
  layout <- parameter_layout(x, blocks)
  state <- score_state(x, layout, x$rows)
  channel <- blocks[[1]]$line
  information <- score_fall(x, state, 1, channel, 1e-4 * x$link_scaling$scale)[, channel]
  design <- state$design[, layout$column, drop = FALSE]
  stats::hat(design * sqrt(pmax(information, 0)), intercept = FALSE)
}

#' Predictions as marginaleffects takes them: a row for each row and `group`
#'
#' It pads `newdata` with rows for every level, and tells them by a negative `rowid`. They may be no
#' rows that the model can take, so they borrow the values of a real one.
#' @param predict A function of a data frame, which gives a vector, matrix or array.
#' @param newdata A data frame.
#' @noRd
long_predictions <- function(predict, newdata) {
  newdata <- as.data.frame(newdata)
  rowid <- newdata[["rowid"]] %||% seq_len(nrow(newdata))
  real <- if (is.numeric(rowid)) is.na(rowid) | rowid >= 0 else rep(TRUE, length(rowid))
  values <- predict(take_table_rows(newdata, which(real)))
  estimates <- matrix(values, NROW(values))[pmax(cumsum(real), 1), , drop = FALSE]
  table <- data.frame(rowid = rep_len(rowid, length(estimates)), estimate = c(estimates))
  if (!is.null(dim(values))) {
    names <- lapply(seq_along(dim(values))[-1], function(i) {
      dimnames(values)[[i]] %||% seq_len(dim(values)[i])
    })
    table$group <- rep(do.call(paste, c(expand.grid(names), sep = ":")), each = nrow(newdata))
  }
  table
}
