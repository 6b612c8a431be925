# The members of a shared body: how they are built, trained and scored. See model-body.R.

#' The ways to build and train a body
#' @param rows A number: how many there are.
#' @return A list from `new_candidate()`, each with its `number`.
#' @noRd
body_candidates <- function(rows) {
  policy <- search_policy$body
  training <- batch_training(rows)
  table <- policy$candidates
  large <- rows >= policy$large$rows
  if (large) {
    table$length <- policy$large$length
    table$dropout <- pmin(table$dropout, policy$large$dropout)
  }
  lapply(seq_len(nrow(table)), function(number) {
    candidate <- new_candidate(
      hidden = rep(if (large) policy$large$units else policy$units, 3),
      activation = "silu",
      penalty = 0,
      optimizer = training$optimizer,
      epochs = ceiling(table$length[number] * training$epochs),
      batch_size = training$batch_size,
      dropout = table$dropout[number],
      steps = policy$steps,
      on_linear = table$trend[number]
    )
    c(candidate, number = number)
  })
}

#' The jobs that train some members without each of some folds
#' @param candidates A list: some of `body_candidates()`.
#' @inheritParams tries_body
#' @param folds An integer vector.
#' @param each An integer: the members for each fold.
#' @noRd
fold_members <- function(
  candidates,
  plan,
  folds = seq_len(plan$folds$members),
  each = search_policy$body$members(length(plan$sample))
) {
  fold <- plan$folds$groups[plan$sample]
  seeds <- matrix(draw_seeds(each * plan$folds$members, plan$seed, "starts"), ncol = each)
  do.call(
    c,
    lapply(folds, function(held) {
      body_jobs(
        plan,
        candidates,
        plan$sample[fold != held],
        plan$sample[fold == held],
        seeds[held, ]
      )
    })
  )
}

#' The jobs that train a member for each of some candidates and seeds
#' @inheritParams fold_members
#' @param rows,held Integer vectors: the rows to train on, and those to be scored on.
#' @param seeds An integer vector.
#' @noRd
body_jobs <- function(plan, candidates, rows, held, seeds) {
  scaling <- plan$model$inputs$x$scaling
  y <- standard_outcome(plan$model, plan$rows$y)
  sample <- survey_sample(plan$rows$x, y, rows, scaling)
  columns <- survey_columns(sample)
  shapes <- list(input_shape = length(scaling$scale), output_shape = 3L * plan$k)
  linear <- layer_dense(net_sequential(), shapes$output_shape, trainable = FALSE)$layers
  rows <- rep(rows, plan$weights[rows])
  jobs <- lapply(candidates, function(candidate) {
    candidate$steps <- affordable_steps(columns$percentiles, candidate$steps)
    deep <- candidate_branch(candidate, shapes, columns$percentiles)
    network <- c(
      shapes,
      list(layers = list(sum_layer(list(linear, deep$layers), "member")), scaling = scaling)
    )
    specification <- network_specification(network, FALSE, plan$model$control)
    specification$loss <- list(name = "gaussian_mixture")
    specification$optimizer <- cycled_optimizer(candidate, length(rows))
    training <- list(
      rows = rows,
      epochs = candidate$epochs,
      batch_size = candidate$batch_size,
      shuffle = TRUE
    )
    trendless <- if (candidate$on_linear) columns$trendless else seq_len(shapes$input_shape)
    start <- linear_start(sample, trendless, plan$k)
    lapply(seeds, function(seed) {
      weights <- unlist(c(start, branch_start(deep, shapes, seed)), use.names = FALSE)
      list(
        core = list(
          specification = specification,
          state = list(seed = seed, weights = weights),
          plan = training
        ),
        run = list(seed = seed, candidate = candidate, held = held, network = network)
      )
    })
  })
  do.call(c, jobs)
}

#' The weights of a member's linear branch
#'
#' Every class gets the trend of a ridge regression. The classes start in one order in all members,
#' from low and tight to high and wide, so that they stay aligned.
#' @param sample A list from `survey_sample()`.
#' @param trendless An integer vector: the columns that get no trend.
#' @param k An integer.
#' @noRd
linear_start <- function(sample, trendless, k) {
  x <- sample$x
  slopes <- solve(crossprod(x) + diag(search_policy$body$ridge, ncol(x)), crossprod(x, sample$y))
  spread <- max(stats::sd(sample$y - x %*% slopes), 0.01)
  slopes[trendless] <- 0
  places <- (2 * seq_len(k) - k - 1) / max(k - 1, 1) * search_policy$body$reach
  # Rounded, so that the last bits of this host's algebra do not reach the fit.
  list(
    round(cbind(matrix(slopes, ncol(x), k), matrix(0, ncol(x), 2 * k)), 4),
    round(c(spread * places, log(spread) + places, double(k)), 4)
  )
}

#' Score some members on the rows that they held out. Those that held out the same are averaged.
#' @inheritParams tries_body
#' @param runs A list of runs from `body_jobs()`.
#' @return `NULL` if any failed. Otherwise a list for `with_body()`, which also has the `candidate`,
#'   the figures for `with_held_out()`, and the mean training `loss` by epoch.
#' @noRd
score_body <- function(plan, runs) {
  if (!all(vapply(runs, function(run) is.null(run$error), NA))) {
    return(NULL)
  }
  members <- lapply(runs, function(run) {
    list(layers = run$network$layers, weights = split_weights(run$state$weights, run$network))
  })
  teams <- split(seq_along(runs), vapply(runs, function(run) run$held[1], 0))
  held <- lapply(teams, function(team) runs[[team[1]]]$held)
  terms <- Map(function(team, rows) body_terms(plan, members[team], rows), teams, held)
  weights <- plan$weights[unlist(held)]
  shifts <- search_policy$body$shifts
  scores <- NULL
  # The score rises to one peak, so the wider shifts are spared once it has fallen.
  for (shift in shifts) {
    log_lik <- lapply(terms, function(own) own$classify(shift)$log_lik)
    score <- stats::weighted.mean(unlist(log_lik), weights)
    if (!is.finite(score)) {
      return(NULL)
    }
    if (score < max(scores, -Inf)) {
      break
    }
    scores <- c(scores, score)
    units <- (weights * unlist(log_lik))[match(plan$sample, unlist(held))]
  }
  list(
    members = members,
    candidate = runs[[1]]$candidate,
    # All members together disagree more than a fold's few, and so need less widening.
    shift = shifts[which.max(scores)] * if (length(teams) > 1) search_policy$body$kept_shift else 1,
    score = max(scores) - log(plan$model$link_scaling$scale),
    units = unname(units),
    loss = Reduce(`+`, lapply(runs, function(run) run$history$loss)) / length(runs)
  )
}

#' What the average of some members says of some rows, on the core's scale
#' @inheritParams tries_body
#' @param members A list of members.
#' @param rows An integer vector.
#' @return A list of functions of a shift of the log spreads. `classify` gives what
#'   `sum_over_classes()` does, and `variance` each class's at each row.
#' @noRd
body_terms <- function(plan, members, rows) {
  k <- plan$k
  y <- standard_outcome(plan$model, plan$rows$y[rows, ])
  links <- lapply(members, member_link, read_rows(plan$rows$x, rows), plan$model$inputs$x$scaling)
  # Each is rows and classes by members.
  block <- function(number) {
    do.call(cbind, lapply(links, function(link) c(link[, (number - 1) * k + seq_len(k)])))
  }
  means <- block(1)
  log_spreads <- block(2)
  prior <- log_softmax(matrix(rowMeans(block(3)), ncol = k))
  list(
    classify = function(shift) {
      densities <- matrix(stats::dnorm(y, means, exp(log_spreads + shift), TRUE), nrow(means))
      sum_over_classes(matrix(row_log_sum_exp(densities) - log(length(members)), ncol = k), prior)
    },
    variance = function(shift) matrix(pooled_variance(means, log_spreads + shift), ncol = k)
  )
}
