# A member is one candidate, trained with one fold held out. Its layers end on the link scale.

#' A dense layer that also reads any codes
#' @param layer A list: a dense layer.
#' @param levels An integer vector: the levels of each indexed factor. Or `NULL`.
#' @noRd
reading_codes <- function(layer, levels) {
  if (length(levels) == 0) {
    return(layer)
  }
  indexing <- list(levels = unname(levels), embeddings_initializer = "zeros")
  c(replace(layer, "type", "indexed_dense"), indexing)
}

#' A layer that adds the outputs of its branches
#' @param branches A list of lists of layers.
#' @param name A string.
#' @noRd
sum_layer <- function(branches, name) list(type = "sum", name = name, branches = branches)

#' A candidate's own layers, without the linear branch that may go beside them
#' @param candidate A list from `new_candidate()`.
#' @param fit A network whose shapes are known.
#' @param percentiles A matrix from `survey_columns()`.
#' @return A list: `layers`, and the starting weights of the `inputs`' layer if there is one.
#' @noRd
candidate_branch <- function(candidate, fit, percentiles) {
  layers <- template_layers(candidate, fit$input_shape, fit$output_shape)
  levels <- fit$blueprint$indexed
  layers[[1]] <- reading_codes(layers[[1]], levels)
  if (is.null(candidate$steps)) {
    return(list(layers = layers))
  }
  inputs <- table_inputs(percentiles, candidate$steps, length(levels))
  if (candidate$input_dropout > 0) {
    dropout <- layer_dropout(net_sequential(), candidate$input_dropout, name = "input_dropout")
    layers <- c(dropout$layers, layers)
  }
  list(layers = c(list(inputs$layer), layers), inputs = inputs$weights)
}

#' Draw a branch's starting weights. Its output starts at zero.
#' @param branch A list from `candidate_branch()`.
#' @param fit A network whose shapes are known.
#' @param seed An integer.
#' @noRd
branch_start <- function(branch, fit, seed) {
  fit$layers <- branch$layers
  source <- list(specification = network_specification(fit, FALSE), state = list(seed = seed))
  weights <- split_weights(native(cpp_session_state(source))$weights, fit)
  weights[[1]] <- branch$inputs %||% weights[[1]]
  scale_output(list(layers = branch$layers, weights = weights), 0)$weights
}

#' Multiply a branch's output by a number
#' @param branch A list of `layers`, of which the last is linear, and their `weights`.
#' @param factor A number.
#' @noRd
scale_output <- function(branch, factor) {
  last <- branch$layers[[length(branch$layers)]]
  own <- length(branch$weights) + 1 - seq_len(2 + !is.null(last[["levels"]]))
  branch$weights[own] <- lapply(branch$weights[own], `*`, factor)
  branch
}

#' The job that trains one member
#' @inheritParams member_jobs
#' @param number An integer: the candidate.
#' @param fold An integer: the fold that is held out, or 0 for none.
#' @return A job for the runner, with its `candidate`, its `fold` and its `branches` of layers.
#' @noRd
member_job <- function(search, number, fold) {
  candidate <- search$candidates[[number]]
  job <- c(search$job, list(candidate = number, fold = fold))
  own <- candidate_branch(candidate, job$fit, search$columns$percentiles)
  seed <- search$seeds[fold + 1]
  layers <- own$layers
  job$branches <- list(layers)
  weights <- if (!is.null(candidate$steps)) branch_start(own, job$fit, seed)
  if (candidate$on_linear) {
    # Held fixed, or the deep branch would take over the trend, and end it where the data do.
    linear <- search$members[[search$linear]][[fold]]$branches[[1]]
    linear$layers[[1]]$trainable <- FALSE
    linear$weights[[1]][search$columns$trendless, ] <- 0
    job$branches <- list(linear$layers, layers)
    layers <- list(sum_layer(job$branches, "sum"))
    weights <- c(linear$weights, weights)
  }
  plan <- member_plan(search, candidate, fold)
  job$core$plan[names(plan)] <- plan
  job$core$state <- list(seed = seed, weights = unlist(weights, use.names = FALSE))
  job$core$specification[c("layers", "optimizer", "shrinkage")] <- list(
    with_output_activation(layers, last_activation(job$fit)),
    cycled_optimizer(candidate, length(plan$rows)),
    list(ridge = candidate$penalty)
  )
  job[c("callbacks", "new_handler")] <- list(list(), NULL)
  job
}

#' A candidate's optimiser, whose rate rises and falls once over its epochs
#' @inheritParams candidate_branch
#' @param rows An integer: how many it trains on.
#' @noRd
cycled_optimizer <- function(candidate, rows) {
  optimizer <- candidate$optimizer
  if (optimizer$name != "lbfgs") {
    optimizer$cycle_steps <- candidate$epochs * ceiling(rows / candidate$batch_size)
  }
  optimizer
}

#' The fields of the core's plan in which a member differs from its search's job
#' @inheritParams member_job
#' @inheritParams candidate_branch
#' @noRd
member_plan <- function(search, candidate, fold) {
  plan <- list(
    rows = search$rows[search$fold != fold],
    epochs = candidate$last_epoch,
    batch_size = candidate$batch_size,
    callbacks = list()
  )
  if (fold > 0) {
    plan$validation_rows <- search$rows[search$fold == fold]
    plan$weigh_validation <- TRUE
  }
  # Where one fold is enough to judge by, a candidate that only gets worse is given up.
  lone <- fold == 1 && length(search$screening) == 1 && candidate$last_epoch == candidate$epochs
  if (lone && candidate$optimizer$name != "lbfgs") {
    plan$callbacks <- list(list(
      type = "early_stopping",
      monitor = "val_loss",
      mode = "min",
      patience = ceiling(candidate$epochs / 2),
      start_from_epoch = 0
    ))
  }
  plan
}

#' The member that a job's result makes
#' @param job A list from `member_job()`.
#' @param result A list from the core.
#' @param x A matrix, or columns: the predictors of all rows.
#' @return A list: `branches`, each with its `layers` and `weights`; `history`; and `link`, a matrix
#'   of its predictions for the rows that it held out.
#' @noRd
finish_member <- function(job, result, x) {
  source <- list(
    specification = replace(job$core$specification, "optimizer", list(NULL)),
    state = list(seed = 0, weights = result$state$weights)
  )
  shapes <- lapply(job$branches, function(layers) {
    weight_shapes(trace_shapes(layers, job$fit$input_shape))
  })
  weights <- split_weights(result$state$weights, shapes = do.call(c, shapes))
  weights <- split(weights, rep(seq_along(shapes), lengths(shapes)))
  list(
    branches = Map(
      function(layers, own) list(layers = layers, weights = own),
      job$branches,
      weights
    ),
    history = extend_history(NULL, result$history),
    link = link_of_rows(source, x, job$core$plan$validation_rows)
  )
}

#' Some members' predictions for the rows that they held out, one member after another
#' @param members A list of members.
#' @noRd
held_out_link <- function(members) do.call(rbind, lapply(members, `[[`, "link"))

#' The mean of some members' histories
#' @param members A list of members that were trained for as many epochs.
#' @noRd
mean_history <- function(members) {
  histories <- lapply(members, function(member) as.list(member$history))
  totals <- Reduce(function(a, b) Map(`+`, a, b), histories)
  extend_history(NULL, lapply(totals, `/`, length(members)))
}
