# The section of quality.R that leaves out each optional stage of the search in turn.

optional_stages <- c(
  "first_starts",
  "moves",
  "structure",
  "freedoms",
  "crossings",
  "tune_penalty",
  "tune_shape",
  "settle",
  "restructure",
  "retune_penalty",
  "sharing",
  "body",
  "long_bodies",
  "refit"
)

#' Each case is a function that gives the arguments of a fit, and the rows to score it on as `test`
stage_cases <- function() {
  split_case <- function(data, held, ...) list(data = data[!held, ], test = data[held, ], ...)
  real <- lapply(panels, function(get) {
    function() {
      panel <- get()
      formula <- panel_formula(panel)
      split_case(panel$data, panel$fold <= 2, formula = formula, k = 3, time = quote(time))
    }
  })
  numeric <- Filter(function(data) is.numeric(data$y), lapply(tables, function(get) na.omit(get())))
  flat <- lapply(numeric, function(data) {
    function() split_case(data, table_folds(data) <= 2, formula = y ~ ., k = 2, gate = ~.)
  })
  hidden <- list(formula = y ~ . | id, k = 3, time = quote(time))
  tasks$hidden_classes <- list(draw = task_hidden_classes, groups = 240, model = hidden)
  simulated <- lapply(tasks, function(task) {
    function() {
      c(task$model, list(data = task$draw(task$groups, 1)$data, test = task$draw(1200, 2)$data))
    }
  })
  # Rows from `k` regressions, which may cross.
  lines <- function(columns, k, apart, ...) {
    function() {
      set.seed(1)
      x <- matrix(rnorm(3000 * columns), 3000)
      class <- sample(k, 3000, TRUE)
      slopes <- matrix(rnorm(k * columns), k) * 2 / sqrt(columns)
      y <- apart * class + rowSums(x * slopes[class, ]) + rnorm(3000, sd = 0.4)
      split_case(data.frame(x, y), 1:3000 > 1000, formula = y ~ ., k = k, ...)
    }
  }
  regressions <- list(
    wide = lines(80, 2, 3, expert = net_linear()),
    many = lines(2, 12, 3, expert = net_linear()),
    crossing = lines(1, 3, 0)
  )
  c(real, flat, simulated, regressions)
}

#' A case's held-out log-likelihood a row, its seconds, and the stages that it ran
#' @param case A list from one of `stage_cases()`.
#' @param without A character vector: the stages to leave out.
score_without <- function(case, without = character()) {
  makers <- nnmix:::search_stages
  on.exit(assignInNamespace("search_stages", makers, "nnmix"))
  assignInNamespace("search_stages", replace(makers, without, c(function(plan) NULL)), "nnmix")
  arguments <- c(case[names(case) != "test"], seed = 1, workers = 1)
  seconds <- cpu_seconds(m <- suppressWarnings(do.call(fit_mixture, arguments)))
  score <- c(suppressWarnings(logLik(m, case$test))) / nrow(case$test)
  list(score = score, seconds = seconds, stages = unlist(strsplit(m$stages, ".", fixed = TRUE)))
}

stages_left_out <- function() {
  cases <- stage_cases()
  table <- for_each(wanted(names(cases)), function(name) {
    case <- cases[[name]]()
    whole <- score_without(case)
    rows <- lapply(intersect(optional_stages, whole$stages), function(stage) {
      less <- score_without(case, stage)
      gain <- whole$score - less$score
      data.frame(stage, case = name, gain, time_share = 1 - less$seconds / whole$seconds)
    })
    do.call(rbind, rows)
  })
  summaries <- lapply(split(table, table$stage), function(own) {
    data.frame(
      cases = nrow(own),
      mean_gain = mean(own$gain),
      least = min(own$gain),
      most = max(own$gain),
      most_on = own$case[which.max(own$gain)],
      time_share = mean(own$time_share)
    )
  })
  do.call(rbind, summaries)[intersect(optional_stages, table$stage), ]
}
