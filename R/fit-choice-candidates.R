# What is tried for a `net_mlp()`, by the size of the problem. The deep candidates owe their inputs'
# soft clip and learnt scale to RealMLP (Holzmueller, Grinsztajn and Steinwart, 2024).

choice_policy <- list(
  folds = 5L,
  # With fewer distinct rows, a fold says nothing.
  fewest_rows = 10,
  # Candidates are first compared on as many folds as hold out this many rows.
  screening_rows = 600,
  # In steps of ten, since the held-out loss is flat near its best.
  penalties = c(0.01, 0.1, 1, 10, 100),
  # Up to this many rows times weights, L-BFGS is quicker than small batches.
  full_batch_work = 2e6,
  # The soft steps of one column and of all, which bound the cost of the first dense layer.
  column_steps = 8,
  all_steps = 600,
  # The usual bound on a column's variance inflation, beyond which its slope means little.
  most_inflation = 10,
  # Tukey's far fences: this many interquartile ranges beyond the quartiles.
  outlier_reach = 3,
  # A candidate whose best epoch comes within this share of its training is stopped there.
  early_share = 0.6,
  # Networks that are trained to the end are too sure of their labels, and their averages too
  # unsure.
  logit_factors = c(1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.85, 1.2, 1.45),
  # The blend is made of this many equal parts.
  picks = 10
)

#' One way to build and train a network
#' @inheritParams net_mlp
#' @param optimizer An optimiser. Any but L-BFGS has its rate rise and fall once over `epochs`.
#' @param epochs,batch_size Integers.
#' @param steps An integer: the most soft steps for a column. `NULL` takes the columns as they are.
#' @param input_dropout A number: the share of the soft clips and steps that each update drops.
#' @param on_linear A flag: whether it learns only what the best linear model leaves.
#' @return A list that is also a filled template. Its `last_epoch` is lowered if it overfits.
#' @noRd
new_candidate <- function(
  hidden,
  activation,
  penalty,
  optimizer,
  epochs,
  batch_size = 128L,
  dropout = 0,
  skip = FALSE,
  steps = NULL,
  input_dropout = 0,
  on_linear = FALSE
) {
  c(mget(names(formals())), list(last_epoch = epochs))
}

#' Training by small batches, for a number of updates that grows more slowly than the data
#' @param rows A number: how many there are.
#' @return A list of arguments for `new_candidate()`.
#' @noRd
batch_training <- function(rows) {
  batch_size <- c(32L, 64L, 128L, 256L)[findInterval(rows, c(0, 400, 1500, 15000))]
  updates <- max(400, 600 * sqrt(rows / 1000))
  list(
    optimizer = optimizer_adamw(0.01, weight_decay = 0.1, beta_2 = 0.95),
    epochs = max(4, ceiling(updates / ceiling(0.8 * rows / batch_size))),
    batch_size = batch_size
  )
}

#' Linear models, unless the user has ruled out a direct path from the inputs
#' @param template A list of `net_mlp()`'s settings.
#' @noRd
linear_candidates <- function(template) {
  if (isFALSE(template$skip)) {
    return(list())
  }
  lapply(template$penalty %||% choice_policy$penalties, function(penalty) {
    new_candidate(integer(), NULL, penalty, optimizer_lbfgs(100), 1L)
  })
}

#' Deep networks, for a template that leaves `hidden` open
#' @inheritParams linear_candidates
#' @param fit A network with a loss and a blueprint.
#' @param rows A number: how many there are.
#' @param percentiles A matrix from `survey_columns()`.
#' @noRd
deep_candidates <- function(template, fit, rows, percentiles) {
  hidden <- list(c(64L, 64L), c(128L, 128L), c(128L, 128L, 128L))[[
    findInterval(rows, c(0, 4000, 15000))
  ]]
  # Every level has a weight for each unit of the first layer.
  if (sum(fit$blueprint$indexed) > 1000) {
    hidden[1] <- 32L
  }
  steps <- affordable_steps(percentiles, choice_policy$column_steps)
  # A trend in numbers must go on beyond the data. A trend in probabilities soon ends anyway.
  labelling <- predicts_labels(fit)
  deep <- function(activation, steps, dropout, on_linear, input_dropout = 0) {
    settings <- list(
      hidden = hidden,
      activation = template$activation %||% activation,
      penalty = template$penalty %||% 0,
      dropout = if (template$dropout > 0) template$dropout else dropout,
      steps = steps,
      input_dropout = input_dropout,
      on_linear = template$skip %||% on_linear
    )
    do.call(new_candidate, c(settings, batch_training(rows)))
  }
  unique(list(
    deep("relu", steps, 0, TRUE),
    deep("relu", steps, 0.15, !labelling),
    deep("silu", 0, 0, !labelling),
    # Dropout would garble the codes of levels.
    deep("relu", steps, 0.15, !labelling, if (is.null(fit$blueprint$indexed)) 0.3 else 0)
  ))
}

#' Networks with the `hidden` that the user gave
#' @inheritParams deep_candidates
#' @param best A candidate, to try its penalty with another activation; or `NULL`, to try penalties.
#' @noRd
shaped_candidates <- function(template, fit, rows, best = NULL) {
  full_batch <- template$dropout == 0 && rows * count_weights(fit) <= choice_policy$full_batch_work
  training <- batch_training(rows)
  # Stopping early does much of a penalty's work, so batches need fewer to choose from.
  penalties <- choice_policy$penalties[c(1, 3)]
  if (full_batch) {
    training <- list(optimizer = optimizer_lbfgs(), epochs = 10L)
    penalties <- choice_policy$penalties
  }
  activation <- if (is.null(best)) {
    "silu"
  } else if (full_batch) {
    "tanh"
  } else {
    "relu"
  }
  lapply(template$penalty %||% best$penalty %||% penalties, function(penalty) {
    settings <- list(
      hidden = template$hidden,
      activation = template$activation %||% activation,
      penalty = penalty,
      dropout = template$dropout,
      skip = template$skip %||% FALSE
    )
    do.call(new_candidate, c(settings, training))
  })
}

#' A candidate in words
#' @param candidate A list from `new_candidate()`.
#' @noRd
candidate_text <- function(candidate) {
  units <- paste(paste(candidate$hidden, collapse = "-"), candidate$activation)
  words <- c(
    if (length(candidate$hidden) == 0) {
      "linear"
    } else {
      paste0(if (candidate$on_linear) "linear + ", units)
    },
    if (isTRUE(candidate$steps > 0)) "steps",
    if (candidate$dropout > 0) paste("dropout", candidate$dropout),
    if (candidate$input_dropout > 0) paste("input dropout", candidate$input_dropout),
    if (candidate$penalty > 0) paste("penalty", candidate$penalty),
    if (candidate$optimizer$name != "lbfgs") counted(candidate$last_epoch, "epoch")
  )
  paste(words, collapse = ", ")
}
