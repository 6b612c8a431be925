# Random slopes outside the Gaussian, against dense grids, finite differences and glmmTMB.

# Groups of uneven length with levels and slopes of their own, and a response of each kind.
sloped_panel <- function(groups, seed = 1) {
  withr::with_seed(seed, {
    id <- rep(seq_len(groups), c(1, sample(3:8, groups - 1, TRUE)))
    count <- length(id)
    data <- data.frame(id, t = runif(count, 0, 3), x = rnorm(count), w = sample(2, count, TRUE))
    eta <- data$x / 2 + rnorm(groups)[id] + rnorm(groups, sd = 0.5)[id] * data$t
    life <- rweibull(count, 1.5, exp(eta))
    cbind(
      data,
      yes = rbinom(count, 1, plogis(eta)),
      hits = rbinom(count, 5, plogis(eta)),
      count = rpois(count, exp(eta)),
      rating = cut(eta + rlogis(count), c(-Inf, -1, 1, Inf), 1:3, ordered_result = TRUE),
      seen = pmin(life, 2),
      event = life < 2,
      heavy = eta + rt(count, 5)
    )
  })
}

# For each family, its response and the log-density of row `i` at many values of `eta`.
sloped_cases <- list(
  binomial = list("yes", function(d, i, eta, m) dbinom(d$yes[i], 1, plogis(eta), log = TRUE)),
  binomial.trials = list("cbind(hits, 5 - hits)", function(d, i, eta, m) {
    dbinom(d$hits[i], 5, plogis(eta), log = TRUE)
  }),
  poisson = list("count", function(d, i, eta, m) dpois(d$count[i], exp(eta), log = TRUE)),
  negative_binomial = list("count", function(d, i, eta, m) {
    dnbinom(d$count[i], exp(-2 * m$log_spread), mu = exp(eta), log = TRUE)
  }),
  ordinal = list("rating", function(d, i, eta, m) {
    cuts <- c(-Inf, 0, exp(m$variances[[1]]$constants), Inf)[as.integer(d$rating[i]) + 0:1]
    log(plogis(cuts[2] - eta) - plogis(cuts[1] - eta))
  }),
  weibull = list("survival::Surv(seen, event)", function(d, i, eta, m) {
    z <- (log(d$seen[i]) - eta) / exp(m$log_spread)
    d$event[i] * (z - m$log_spread - log(d$seen[i])) - exp(z)
  }),
  student = list("heavy", function(d, i, eta, m) {
    dt((d$heavy[i] - eta) / exp(m$log_spread), m$shape, log = TRUE) - m$log_spread
  })
)

# One class after one iteration, whose effects have the factor `root`.
sloped_class <- function(case, data, random = ~t, root = c(1.1, 0.3, 0.5), ...) {
  m <- suppressWarnings(linear_mixture(
    formula_of(sloped_cases[[case]][[1]], "t + x | id"),
    data,
    1,
    family = sub("[.].*", "", names(sloped_cases)[case]),
    random = random,
    control = mixture_control(max_iterations = 1),
    ...
  ))
  m <- open_mixture(m)
  m$variances[[1]]$random <- root
  m
}

# The effects on an even grid, the log of each point's prior chance, and `eta` there for row `i`.
dense_grid <- function(m, data, random = ~t, step = 0.1, reach = 7) {
  z <- model.matrix(random, data)
  u <- as.matrix(expand.grid(rep(list(seq(-reach, reach, step)), ncol(z))))
  u <- u[rowSums(u^2) <= reach^2, , drop = FALSE]
  effects <- u %*% chol(effect_covariances(m)[[1]])
  fixed <- class_parts(m, mixture_rows(m, data))[[1]]$eta[, 1]
  list(
    effects = effects,
    log_prior = rowSums(log(step * dnorm(u))),
    eta = function(i) fixed[i] + drop(effects %*% z[i, ])
  )
}

# The joint chance of some rows and of each point of the grid.
dense_masses <- function(case, m, data, grid, rows, weights = rep(1, nrow(data))) {
  each <- lapply(rows, function(i) weights[i] * sloped_cases[[case]][[2]](data, i, grid$eta(i), m))
  exp(Reduce(`+`, each, grid$log_prior))
}

dense_log_lik <- function(case, m, data, grid, ...) {
  by_group <- function(rows) log(sum(dense_masses(case, m, data, grid, rows, ...)))
  sum(vapply(split(seq_len(nrow(data)), data$id), by_group, 0))
}

# The largest gap between a score and its central difference.
score_error <- function(m) {
  part <- class_parts(m, m$rows)[[1]]
  total <- function(part) sum(class_terms(m, m$rows, part, FALSE))
  scores <- class_terms(m, m$rows, part)
  direction <- cos(seq_len(nrow(scores)))
  slope <- function(move) (total(move(1e-5)) - total(move(-1e-5))) / 2e-5
  free <- which(free_variances(m$structure, m$model))
  differences <- c(
    slope(function(by) replace(part, "eta", list(part$eta + by * direction))),
    vapply(free, function(at) slope(function(by) move_variance(part, m, at, by)), 0)
  )
  max(abs(c(sum(scores[, 2] * direction), colSums(scores)[2 + free]) - differences))
}

test_that("two effects match a dense grid in every family, with exact scores", {
  data <- sloped_panel(12)
  for (case in seq_along(sloped_cases)) {
    m <- sloped_class(case, data, weights = w)
    grid <- dense_grid(m, data, step = 0.08)
    expect_close(logLik(m, data), dense_log_lik(case, m, data, grid, data$w), 1e-5)
    expect_lt(score_error(m), 1e-4)
  }
})

test_that("huge variances are integrated as well, though many groups' answers are all alike", {
  data <- sloped_panel(12)
  data$yes[data$id %% 2 == 0] <- 0
  m <- sloped_class(1, data, root = c(8, 1, 4))
  expect_close(logLik(m, data), dense_log_lik(1, m, data, dense_grid(m, data, step = 0.05)), 1e-4)
  m <- sloped_class(1, data, ~1, 25)
  expect_close(logLik(m, data), dense_log_lik(1, m, data, dense_grid(m, data, ~1, 0.01)), 1e-5)
})

test_that("three and four effects match a dense grid, and more are refused", {
  data <- sloped_panel(5)
  root <- c(0.9, 0.2, 0.5, -0.2, 0.1, 0.4, 0.1, 0, 0.1, 0.3)
  for (case in c(1, 3)) {
    m <- sloped_class(case, data, ~ t + x, root[1:6])
    grid <- dense_grid(m, data, ~ t + x, 0.25, 6.5)
    expect_close(logLik(m, data), dense_log_lik(case, m, data, grid), 1e-4)
    expect_lt(score_error(m), 1e-4)
  }
  m <- sloped_class(1, data, ~ t * x, root)
  grid <- dense_grid(m, data, ~ t * x, 0.6, 6.5)
  expect_close(logLik(m, data), dense_log_lik(1, m, data, grid), 1e-4)
  expect_lt(score_error(m), 1e-4)
  expect_refusal(sloped_class(3, data, ~ t * x + I(t^2)), "takes 4 at most")
})

test_that("the rough rules of a search are close, and have exact scores of their own", {
  data <- sloped_panel(12)
  for (case in c(1, 3:6)) {
    m <- sloped_class(case, data, root = c(2.5, 0.5, 1))
    exact <- logLik(m, data)
    m$structure$rough <- TRUE
    expect_close(logLik(m, data), exact, 0.1)
    expect_lt(score_error(m), 0.05)
  }
})

test_that("forecasts, their densities and the effects are the grid's posterior", {
  data <- sloped_panel(12)
  past <- data[data$id == 4, ]
  new <- transform(data[1:3, ], id = c(4, 4, 99), t = c(0.1, 3.5, 2))
  both <- rbind(past, new)
  for (case in c(1, 3)) {
    m <- sloped_class(case, data)
    grid <- dense_grid(m, both)
    posterior <- proportions(dense_masses(case, m, both, grid, seq_len(nrow(past))))
    expected <- function(of) {
      chances <- list(posterior, posterior, exp(grid$log_prior))
      vapply(1:3, function(j) sum(chances[[j]] * of(nrow(past) + j)), 0)
    }
    mean <- expected(function(i) (if (case == 1) plogis else exp)(grid$eta(i)))
    density <- expected(function(i) exp(sloped_cases[[case]][[2]](both, i, grid$eta(i), m)))
    expect_close(predict(m, new, given = past) / mean, rep(1, 3), 1e-4)
    expect_close(predict(m, new, "log_density", given = past), log(density), 1e-5)
    expect_close(nlme::ranef(m, past), colSums(posterior * grid$effects), 1e-5)
  }
  upper <- predict(m, new, "quantile", probs = 0.9, given = past)
  below <- function(y) expected(function(i) ppois(y[i - nrow(past)], exp(grid$eta(i))))
  expect_true(all(below(upper) > 0.897 & below(upper - 1) < 0.903))
})

test_that("counts have glmmTMB's estimates, with correlated effects or without", {
  skip_without("glmmTMB")
  data <- transform(MASS::epil, visit = period - 2.5)
  for (term in c("(1 + visit | subject)", "(1 + visit || subject)")) {
    formula <- formula_of("y", paste("lbase + trt + visit +", term))
    peer <- glmmTMB::glmmTMB(formula, data, family = poisson)
    m <- linear_mixture(formula, data, 1, family = "poisson")
    # The peer's likelihood is Laplace's approximation.
    expect_close(coef(m), glmmTMB::fixef(peer)$cond, 2e-3)
    expect_close(nlme::VarCorr(m)[[1]], glmmTMB::VarCorr(peer)$cond$subject, 3e-3)
    expect_close(sqrt(diag(vcov(m, robust = FALSE))), sqrt(diag(vcov(peer)$cond)), 2e-3)
    expect_close(logLik(m), logLik(peer), 0.3)
    expect_equal(m$df, attr(logLik(peer), "df"))
    grid <- dense_grid(open_mixture(m), data, ~visit, 0.1, 6.5)
    counts <- data.frame(id = data$subject, count = data$y)
    expect_close(logLik(m), dense_log_lik(3, m, counts, grid), 1e-4)
  }
})

test_that("draws have their slopes, and a fit to them gives normal residuals", {
  data <- sloped_panel(400, 2)
  truth <- sloped_class(3, data, root = c(0.8, 0.2, 0.5))
  data$count <- simulate(truth, seed = 1)$sim_1
  m <- linear_mixture(count ~ t + x + (t | id), data, 1, family = "poisson")
  expect_close(abs(open_mixture(m)$variances[[1]]$random), c(0.8, 0.2, 0.5), 0.12)
  expect_gt(ks.test(residuals(m, seed = 1)[!duplicated(data$id)], "pnorm")$p.value, 0.001)
})

test_that("two answers a group cannot show a slope, and two counts can", {
  data <- transform(sloped_panel(100), t = ave(id, id, FUN = seq_along))
  fit <- function(formula, family) linear_mixture(formula, data[data$t < 3, ], 1, family = family)
  expect_warning(fit(yes ~ t + (t | id), "binomial"), class = "nnmix_unidentified")
  expect_silent(fit(count ~ t + (t | id), "poisson"))
})

test_that("networks choose a slope in time where there is one, and give the same bits on threads", {
  data <- withr::with_seed(1, {
    data <- expand.grid(t = 0:5, id = 1:80)
    level <- 1 + sin(data$t) + rnorm(80, sd = 0.5)[data$id]
    slope <- rnorm(80, sd = 0.25)[data$id]
    cbind(data, flat = rpois(480, exp(level)), sloped = rpois(480, exp(level + slope * data$t)))
  })
  fit <- function(response, k = 1, workers = 1) {
    formula <- formula_of(response, "t | id")
    fit_mixture(formula, data, k, family = "poisson", time = t, seed = 1, workers = workers)
  }
  expect_identical(open_mixture(fit("flat"))$structure$random, 1L)
  m <- fit("sloped")
  expect_close(attr(nlme::VarCorr(m)[[1]], "stddev")[["t"]], 0.25, 0.06)
  peer <- linear_mixture(sloped ~ factor(t) + (t | id), data, 1, family = "poisson")
  expect_close(logLik(m, data) / 480, logLik(peer) / 480, 0.01)
  pair <- lapply(1:2, function(workers) suppressWarnings(fit("sloped", 2, workers)))
  expect_identical(predict(pair[[1]], given = data), predict(pair[[2]], given = data))
})
