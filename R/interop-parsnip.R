#' The engine behind `parsnip::mlp()`
#'
#' With parsnip installed, `mlp() |> set_engine("nnmix")` fits a [net_mlp()] for regression or
#' classification, with case weights, and can be tuned on parallel workers. parsnip calls this
#' function; elsewhere, use [fit()][fit.nnmix_network].
#'
#' Predictors, and a numeric outcome, are standardised inside, so a recipe need not do so. Training
#' is by L-BFGS, unless there is `dropout`, a `learn_rate` or a `batch_size`; it is then by Adam.
#' A case weight of 2 counts as the row twice.
#'
#' @param x A numeric data frame or matrix.
#' @param y A numeric vector or a factor.
#' @param weights A numeric vector, or `NULL`.
#' @param hidden_units An integer vector: the units in each hidden layer.
#' @param penalty,dropout,activation As in [net_mlp()]. The default `penalty` is 0.1.
#' @param epochs A whole number. The default is 10 for L-BFGS, whose epochs are of several steps on
#'   all rows, and 100 for Adam.
#' @param learn_rate A positive number: Adam's learning rate, by default 0.01.
#' @param batch_size A whole number, or `NULL`. Give it in `set_engine()`, where it can be `tune()`.
#' @param ... Further arguments of [fit()][fit.nnmix_network], such as `seed`, from `set_engine()`.
#' @return A fit.
#' @examples
#' if (requireNamespace("parsnip", quietly = TRUE)) {
#'   model <- parsnip::mlp(mode = "classification", hidden_units = 4) |>
#'     parsnip::set_engine("nnmix", seed = 1) |>
#'     fit(Species ~ ., data = iris)
#'   predict(model, iris[c(1, 51, 101), ], type = "prob")
#' }
#' @export
fit_parsnip_mlp <- function(
  x,
  y,
  weights = NULL,
  hidden_units = NULL,
  penalty = NULL,
  dropout = 0,
  epochs = NULL,
  activation = NULL,
  learn_rate = NULL,
  batch_size = NULL,
  ...
) {
  network <- net_mlp(hidden_units, activation, dropout, penalty)
  if (network$template$dropout > 0 || !is.null(learn_rate %||% batch_size)) {
    network <- compile(network, optimizer_adam(learn_rate %||% 0.01))
    epochs <- epochs %||% 100
  }
  data <- check_data_frame(x, "x")
  data$..outcome <- if (is.data.frame(y)) as.matrix(y) else y
  weights <- if (!is.null(weights)) as.double(weights)
  # A row without weight must not shape the standardisation either.
  if (any(weights == 0, na.rm = TRUE)) {
    data <- data[!weights %in% 0, , drop = FALSE]
    weights <- weights[!weights %in% 0]
  }
  fit(
    network,
    ..outcome ~ .,
    data,
    epochs = epochs,
    batch_size = batch_size,
    sample_weight = weights,
    ...
  )
}

# parsnip is slow to load, so the engine waits for it and never loads it.
.onLoad <- function(libname, pkgname) {
  # marginaleffects takes only the classes that it ships with, or that this option names.
  known <- getOption("marginaleffects_model_classes")
  options(marginaleffects_model_classes = union(known, c("nnmix_mixture", "nnmix_network")))
  if (isNamespaceLoaded("parsnip")) {
    try(register_parsnip())
  }
  setHook(packageEvent("parsnip", "onLoad"), function(...) register_parsnip())
}

register_parsnip <- function() {
  if ("nnmix" %in% parsnip::get_from_env("mlp")$engine) {
    return(invisible())
  }
  for (mode in c("regression", "classification")) {
    parsnip::set_model_engine("mlp", mode, "nnmix")
    parsnip::set_dependency("mlp", "nnmix", "nnmix", mode)
    parsnip::set_fit(
      "mlp",
      mode,
      "nnmix",
      list(
        interface = "data.frame",
        protect = c("x", "y", "weights"),
        func = c(pkg = "nnmix", fun = "fit_parsnip_mlp"),
        defaults = list()
      )
    )
    parsnip::set_encoding(
      "mlp",
      mode,
      "nnmix",
      list(
        predictor_indicators = "traditional",
        compute_intercept = TRUE,
        remove_intercept = TRUE,
        allow_sparse_x = FALSE
      )
    )
  }
  for (name in c("hidden_units", "penalty", "dropout", "epochs", "activation", "learn_rate")) {
    range <- switch(
      name,
      activation = list(values = c("relu", "tanh", "silu", "gelu", "elu")),
      learn_rate = list(range = c(-3, -1)),
      penalty = list(range = c(-3, 1))
    )
    parsnip::set_model_arg(
      "mlp",
      "nnmix",
      name,
      name,
      c(list(pkg = "dials", fun = name), range),
      FALSE
    )
  }
  # parsnip withholds an engine argument whose `original` name it knows, so this gets another.
  parsnip::set_model_arg(
    "mlp",
    "nnmix",
    "batch_size",
    "rows_in_batch",
    list(pkg = "dials", fun = "batch_size", range = c(4, 8)),
    FALSE
  )
  predictor <- function(mode, kind, post, ...) {
    arguments <- list(object = quote(object$fit), newdata = quote(as.data.frame(new_data)), ...)
    method <- list(pre = NULL, post = post, func = c(fun = "predict"), args = arguments)
    parsnip::set_pred("mlp", mode, "nnmix", kind, method)
  }
  predictor("regression", "numeric", function(output, object) {
    if (ncol(output) == 1) {
      output[, 1]
    } else {
      stats::setNames(as.data.frame(output), object$preproc$y_var)
    }
  })
  predictor("classification", "class", NULL, type = "class")
  predictor("classification", "prob", function(output, object) {
    as.data.frame(label_probabilities(object$fit, output))
  })
  for (mode in c("regression", "classification")) {
    predictor(mode, "raw", NULL)
  }
}
