# The sections of quality.R for units that differ within a class.

source(bench_file("panels.R"))
source(bench_file("discrete-panels.R"))
source(bench_file("unit-tasks.R"))

#' One fold of a real panel: its held-out log-likelihood, and how many forecasts held
#' @param panel A list from `panels`.
#' @param k,fold Whole numbers.
score_fold <- function(panel, k, fold) {
  train <- panel$data[panel$fold != fold, ]
  test <- panel$data[panel$fold == fold, ]
  m <- suppressWarnings(fit_mixture(panel_formula(panel), train, k, time = time, seed = fold))
  early <- ave(test$time, test$id, FUN = function(time) seq_along(time) <= length(time) / 2) == 1
  later <- test[!early, ]
  limits <- predict(m, later, "quantile", probs = c(0.05, 0.95), given = test[early, ])
  data.frame(
    log_lik = c(logLik(m, test)),
    rows = nrow(test),
    covered = sum(limits[, 1] <= later$y & later$y <= limits[, 2]),
    forecasts = nrow(later)
  )
}

#' @param k A whole number.
real_panels <- function(k) {
  peers <- read.csv(bench_file("panel-peers.csv"), row.names = 1)
  totals <- sapply(names(panels), function(name) {
    panel <- panels[[name]]()
    colSums(for_each(1:5, function(fold) score_fold(panel, k, fold)))
  })
  table <- data.frame(
    log_lik = totals["log_lik", ] / totals["rows", ],
    mixed_model = peers[names(panels), "mixed_model"],
    cover_90 = totals["covered", ] / totals["forecasts", ]
  )
  table$gain <- table$log_lik - table$mixed_model
  together <- sum(totals["covered", ]) / sum(totals["forecasts", ])
  rbind(table, all = replace(colMeans(table), "cover_90", together))
}

#' One class on each panel of answers or counts, beside the better of two mixed models
real_discrete_panels <- function() {
  peers <- read.csv(bench_file("discrete-peers.csv"), row.names = 1)[names(discrete_panels), ]
  log_lik <- sapply(discrete_panels, function(make) {
    panel <- make()
    totals <- for_each(1:5, function(fold) {
      train <- panel$data[panel$fold != fold, ]
      m <- suppressWarnings(
        fit_mixture(panel_formula(panel), train, 1, family = panel$family, time = time, seed = fold)
      )
      c(logLik(m, panel$data[panel$fold == fold, ]))
    })
    sum(totals) / nrow(panel$data)
  })
  mixed_model <- pmax(peers$random_intercept, peers$random_slope)
  data.frame(log_lik, mixed_model, gain = log_lik - mixed_model)
}

panel_sections <- list(
  panels_one_class = function() real_panels(1),
  panels_three_classes = function() real_panels(3),
  discrete_panels = real_discrete_panels,
  hidden_classes = function() {
    model <- list(formula = y ~ . | id, k = 3, time = quote(time))
    task <- list(draw = task_hidden_classes, groups = 240, model = model)
    for_each(1:10, function(seed) score_task(task, seed))
  },
  unit_selection = function() {
    draws <- list(hidden_classes = task_hidden_classes, one_population = task_one_population)
    sapply(draws, function(draw) {
      c(for_each(11:20, function(set) {
        data <- draw(seed = set)$data
        select_mixture(y ~ . | id, data, k = 1:4, time = time, seed = 1)$best$k
      }))
    })
  },
  paquid = function() {
    data <- na.omit(from_package("paquid", "lcmm")[c("ID", "IST", "age", "CEP")])
    data$t <- (data$age - 65) / 10
    # The optima that lcmm 2.2.2 finds.
    cases <- data.frame(
      k = c(1, 2, 3, 1),
      serial = c(FALSE, FALSE, FALSE, TRUE),
      log_lik = c(-5987.40, -5976.30, -5964.45, -5970.25),
      df = c(8, 12, 16, 10)
    )
    cases$seeds_of_20 <- sapply(split(cases, seq_len(nrow(cases))), function(case) {
      sum(for_each(1:20, function(seed) {
        m <- fit_mixture(
          IST ~ t + I(t^2) | ID,
          data,
          case$k,
          expert = net_linear(),
          shared = ~CEP,
          random = ~ 1 + t,
          time = t,
          serial = case$serial,
          common = c("random", "dispersion"),
          seed = seed
        )
        logLik(m) >= case$log_lik && m$df == case$df
      }))
    })
    cases
  },
  treatment = function() {
    colMeans(for_each(1:400, function(seed) {
      set.seed(seed)
      id <- rep(1:100, each = 6)
      data <- data.frame(id, x = rnorm(600), treated = rbinom(100, 1, 0.5)[id])
      independent <- ifelse((runif(100) < 0.5)[id], data$x, 1 - data$x) + rnorm(600, sd = 0.5)
      levels <- independent + rnorm(100)[id]
      fit <- function(y, ...) {
        data$y <- y
        suppressWarnings(
          fit_mixture(
            y ~ x | id,
            data,
            2,
            expert = net_linear(),
            shared = ~treated,
            restarts = 4,
            seed = seed,
            ...
          )
        )
      }
      variances <- function(m) nnmix:::variance_table(nnmix:::open_mixture(m))
      limits <- confint(fit(levels, random = ~1))
      c(
        covered = prod(limits[grep("treated", rownames(limits)), ]) < 0,
        dependent_with_levels = ncol(variances(fit(levels))) > 1,
        dependent_without = ncol(variances(fit(independent))) > 1
      )
    }))
  }
)
