# The sections of quality.R for responses beyond one plain number.

#' The best log-likelihood that 20 starts of flexmix find
#' @param ... Arguments of `flexmix::flexmix()`.
best_of_flexmix <- function(...) {
  control <- list(iter.max = 1000, tolerance = 1e-9, minprior = 0)
  log_liks <- vapply(
    1:20,
    function(seed) {
      set.seed(seed)
      tryCatch(
        suppressWarnings(flexmix::flexmix(..., control = control))@logLik,
        error = function(e) NA
      )
    },
    0
  )
  stopifnot(any(is.finite(log_liks)))
  max(log_liks, na.rm = TRUE)
}

# The same of mclust's unrestricted model: its own start, and 19 random ones.
best_of_mclust <- function(x, k) {
  control <- mclust::emControl(tol = 1e-11)
  log_liks <- vapply(
    1:20,
    function(seed) {
      set.seed(seed)
      start <- if (seed == 1) c(mclust::hclass(mclust::hcVVV(x), k)) else sample(k, nrow(x), TRUE)
      mclust::meVVV(x, mclust::unmap(start), control = control)$loglik
    },
    0
  )
  max(log_liks, na.rm = TRUE)
}

# Each case has the `arguments` of `fit_mixture()`, and gives its `peer`'s optimum for `k` classes.
family_cases <- list(
  faithful = function(k) {
    list(
      arguments = list(cbind(eruptions, waiting) ~ 1, faithful, family = "mvnormal"),
      peer = best_of_mclust(faithful, k)
    )
  },
  articles = function(k) {
    data <- from_package("bioChemists", "flexmix")
    formula <- art ~ fem + kid5 + ment
    model <- flexmix::FLXMRziglm(family = "poisson")
    list(
      arguments = list(formula, data, family = family_zero_inflated("poisson", "constant")),
      peer = best_of_flexmix(formula, data, k = k + 1, model = model)
    )
  },
  travel = function(k) {
    data <- from_package("TravelMode", "AER")
    data$chosen <- as.numeric(data$choice == "yes")
    # flexmix needs its strata as numbers.
    data$individual <- as.integer(data$individual)
    model <- flexmix::FLXMRcondlogit(strata = ~individual)
    list(
      arguments = list(chosen ~ gcost + wait, data, family = family_choice(~individual)),
      peer = best_of_flexmix(chosen ~ gcost + wait | individual, data, k = k, model = model)
    )
  },
  whiskey = function(k) {
    data <- from_package("whiskey", "flexmix")
    model <- flexmix::FLXMCmvbinary()
    list(
      arguments = list(Incidence ~ 1, data, family = family_joint("binomial"), weights = data$Freq),
      peer = best_of_flexmix(Incidence ~ 1, data, k = k, model = model, weights = data$Freq)
    )
  }
)

survival_sets <- list(
  rotterdam = function() {
    data <- transform(survival::rotterdam, time = dtime, event = death)
    data[c(
      "time",
      "event",
      "year",
      "age",
      "meno",
      "size",
      "grade",
      "nodes",
      "pgr",
      "er",
      "hormon",
      "chemo"
    )]
  },
  flchain = function() {
    data <- transform(survival::flchain, time = futime, event = death)
    columns <- c(
      "time",
      "event",
      "age",
      "sex",
      "sample.yr",
      "kappa",
      "lambda",
      "creatinine",
      "mgus"
    )
    na.omit(data[data$time > 0, columns])
  }
)

#' One fold's held-out log-likelihoods a row, and concordances
#' @param data A data frame from `survival_sets`.
#' @param fold A whole number from 1 to 5.
score_survival <- function(data, fold) {
  set.seed(1)
  held <- sample(rep_len(1:5, nrow(data))) == fold
  train <- data[!held, ]
  test <- data[held, ]
  formula <- survival::Surv(time, event) ~ .
  parametric <- function(distribution) {
    peer <- survival::survreg(formula, train, dist = distribution)
    at <- function(of) of(test$time, predict(peer, test, type = "lp"), peer$scale, distribution)
    mean(log(ifelse(test$event == 1, at(survival::dsurvreg), 1 - at(survival::psurvreg))))
  }
  concordance <- function(score) {
    survival::concordance(survival::Surv(time, event) ~ score, cbind(test, score))$concordance
  }
  m <- fit_mixture(formula, train, k = 2, seed = fold)
  data.frame(
    log_lik = c(logLik(m, test)) / nrow(test),
    weibull = parametric("weibull"),
    lognormal = parametric("lognormal"),
    concordance = concordance(predict(m, test, "survival", times = median(train$time))[, 1]),
    cox = concordance(-predict(survival::coxph(formula, train), test))
  )
}

family_sections <- list(
  family_optima = function() {
    cases <- data.frame(
      data = c("faithful", "faithful", "articles", "travel", "whiskey", "whiskey"),
      k = c(2, 3, 2, 2, 2, 3)
    )
    found <- lapply(seq_len(nrow(cases)), function(i) {
      case <- family_cases[[cases$data[i]]](cases$k[i])
      log_liks <- c(for_each(1:20, function(seed) {
        settings <- list(k = cases$k[i], expert = net_linear(), seed = seed)
        suppressWarnings(do.call(fit_mixture, c(case$arguments, settings)))$log_lik
      }))
      data.frame(
        peer = case$peer,
        worst = min(log_liks),
        best = max(log_liks),
        seeds_of_20 = sum(log_liks > case$peer - 0.001)
      )
    })
    cbind(cases, do.call(rbind, found))
  },
  survival = function() {
    t(sapply(survival_sets, function(read) {
      data <- read()
      colMeans(for_each(1:5, function(fold) score_survival(data, fold)))
    }))
  },
  custom_speed = function() {
    normal <- family_custom(
      function(y, mean, sd) dnorm(y, mean, sd, log = TRUE),
      links = c(mean = "identity", sd = "log")
    )
    data <- task_panel(240, 1)$data
    t(sapply(list(built_in = "gaussian", custom = normal), function(family) {
      time <- system.time(m <- fit_mixture(y ~ . | id, data, 3, family, seed = 1, workers = 1))
      c(seconds = time[["user.self"]], held_out = m$held_out[["mixture"]])
    }))
  }
)
