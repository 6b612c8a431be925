#' Networks that take their output layer from the data
#'
#' `net_mlp()` is a stack of dense layers, and `net_linear()` has no hidden layer at all. Both get
#' their output layer and loss from the response (in [fit()]) or the family (in [fit_mixture()]),
#' so they need no [compile()]. Compile one to give it an optimiser, a loss or metrics of your own.
#'
#' [fit_mixture()] chooses whatever is left `NULL` on held-out groups; with `k = 1` it is a way to
#' tune a single network. There `net_linear()` is solved exactly, in double precision.
#'
#' With a formula, [fit()] and [fit_many()] also choose what is left `NULL`, on five folds of the
#' rows, and [summary()][summary.nnmix_network] says what they chose.
#'
#' * If `hidden` is `NULL`, the candidates are linear models and deep networks whose size grows with
#'   the data. The deep ones read each column through a soft clip and soft steps, and for a
#'   numeric response they add to the linear model, so its trends go on beyond the data. The result
#'   is one network that sums the best candidates' fits to all folds. `skip = FALSE` leaves the
#'   linear model out. A factor with over 100 levels is looked up, and not expanded.
#' * If `hidden` is given, the network has exactly those layers. Its `penalty` and `activation` are
#'   chosen, and it is then trained on all rows.
#'
#' Nothing is chosen for a matrix, for fewer than ten rows, or if you give `epochs`, `steps`,
#' `batch_size`, validation rows, callbacks or an optimiser. What is `NULL` is then one layer of 16
#' `"silu"` units with a `penalty` of 0.1. Unless an optimiser is compiled in, it trains by L-BFGS,
#' or by Adam if there is dropout, a `batch_size`, or too much work for a full batch (over 100
#' million weights times rows).
#'
#' @param hidden An integer vector: the units in each hidden layer.
#' @param activation A string: see [layer_dense()].
#' @param dropout A number from 0 to below 1: the dropout rate after each hidden layer.
#' @param penalty A non-negative number. This times the sum of the squared weights, biases apart, is
#'   added to the loss summed over the rows. So its pull fades as the data grow, like a prior's.
#'   In [fit()], only the default grows with the mean of the rows' weights.
#' @param skip A flag: whether the inputs also reach the output directly, through a linear map.
#' @inheritParams net_sequential
#' @return A network, of class `nnmix_network`.
#' @examples
#' model <- fit(net_mlp(), Species ~ ., iris, seed = 1)
#' summary(model)
#' table(predict(model, iris, type = "class"), iris$Species)
#' @export
net_mlp <- function(
  hidden = NULL,
  activation = NULL,
  dropout = 0,
  penalty = NULL,
  skip = NULL,
  ...
) {
  refuse_dots("net_mlp", ...)
  new_network(list(
    linear = FALSE,
    hidden = check_counts(hidden, optional = TRUE),
    activation = if (!is.null(activation)) check_activation(activation),
    dropout = check_number(dropout %||% 0, 0, 1, open = "highest", name = "dropout"),
    penalty = check_number(penalty, 0, optional = TRUE),
    skip = check_flag(skip, optional = TRUE)
  ))
}

#' @rdname net_mlp
#' @export
net_linear <- function(...) {
  refuse_dots("net_linear", ...)
  new_network(list(linear = TRUE, hidden = integer(), dropout = 0, penalty = 0, skip = FALSE))
}

#' Fill what a template leaves open
#' @param template,choices Named lists.
#' @noRd
fill_template <- function(template, choices) {
  for (name in names(choices)) {
    template[[name]] <- template[[name]] %||% choices[[name]]
  }
  template
}

#' The layers of a filled template, up to the link scale
#' @param template A named list with nothing left open.
#' @param input_shape An integer vector.
#' @param outputs An integer.
#' @noRd
template_layers <- function(template, input_shape, outputs) {
  network <- net_sequential()
  if (length(input_shape) > 1) {
    network <- layer_flatten(network)
  }
  for (units in template$hidden) {
    network <- layer_dense(network, units, template$activation)
    if (template$dropout > 0) network <- layer_dropout(network, template$dropout)
  }
  layers <- layer_dense(network, outputs, name = "output")$layers
  if (!template$skip) {
    return(layers)
  }
  list(list(
    type = "residual",
    name = "skip",
    layers = layers,
    project = TRUE,
    use_bias = FALSE,
    kernel_initializer = "zeros"
  ))
}

#' @param layers A list of layers.
#' @param activation A string.
#' @noRd
with_output_activation <- function(layers, activation) {
  if (activation == "linear") {
    return(layers)
  }
  c(layers, list(list(type = "activation", name = activation, activation = activation)))
}

#' Whether the size of a template's sample weights is to make no difference
#'
#' That is so where nnmix chooses what their size would act on: the penalty, or for a linear model
#' the optimiser. What the user set works on Keras's loss.
#' @param object A network with a template.
#' @noRd
takes_relative_weights <- function(object) {
  is.null(object$template$penalty) || object$template$linear && is.null(object$optimizer)
}

#' Give a template its layers, loss and optimiser, for `fit()`
#' @param object A network with a template.
#' @param x The predictors, a checked array.
#' @param y The response, as the user gave it.
#' @param rows A number: how many rows will be trained on.
#' @param mini_batch A flag: whether the user asked for batches.
#' @param through_origin A flag: whether a linear model is to have no intercept.
#' @noRd
complete_template <- function(object, x, y, rows, mini_batch, through_origin) {
  template <- fill_template(
    object$template,
    list(hidden = 16L, activation = "silu", penalty = 0.1, skip = FALSE)
  )
  labels <- labels_of(y)
  if (length(labels) == 1) {
    abort("The response has only one label, so there is nothing to learn.")
  }
  object$loss <- object$loss %||%
    as_loss(
      if (is_censored(with_limits(y, "y"))) {
        "weibull"
      } else if (is.null(labels)) {
        "mse"
      } else if (length(labels) == 2) {
        "bce"
      } else {
        "scce"
      }
    )
  object$loss <- bind_loss(object$loss, y, "y")
  outputs <- template_outputs(object$loss, y, labels)
  activation <- if (isTRUE(object$loss$from_logits)) "linear" else loss_activation(object$loss)
  layers <- template_layers(template, row_shape(x), outputs)
  if (template$linear && through_origin) {
    layers[[length(layers)]]$use_bias <- FALSE
  }
  object$layers <- with_output_activation(layers, activation)
  object$shrinkage <- list(ridge = template$penalty)
  object$template <- NULL
  object <- bind_shape(object, row_shape(x))
  full_batch <- !mini_batch &&
    template$dropout == 0 &&
    (template$linear || rows * count_weights(object) <= 1e8)
  # A linear model cannot overfit by running on, and unscaled columns take many steps.
  lbfgs <- if (template$linear) optimizer_lbfgs(200, 30) else optimizer_lbfgs()
  object$optimizer <- object$optimizer %||% if (full_batch) lbfgs else optimizer_adam()
  object
}

#' @param loss A loss.
#' @param y The response.
#' @param labels A vector, or `NULL`.
#' @noRd
template_outputs <- function(loss, y, labels) {
  if (!is.null(loss$center %||% loss$probs)) {
    return(length(loss$center %||% loss$probs))
  }
  if (loss_activation(loss) != "softmax" || NCOL(y) > 1) {
    return(prod(row_shape(y)))
  }
  if (!is.null(labels)) {
    return(length(labels))
  }
  y <- check_array(y, "y")
  check_cells(y, "y", "labels from 0", 0, 2^24, whole = TRUE)
  max(read_rows(y), 1) + 1
}
