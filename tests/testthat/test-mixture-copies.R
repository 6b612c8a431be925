two_lines <- function(rows, seed) {
  withr::with_seed(seed, {
    x <- runif(rows, -2, 2)
    data.frame(x, y = ifelse(runif(rows) < 0.5, 2 + x, -2 - x / 2) + rnorm(rows, sd = 0.5))
  })
}

network_mixture <- function(...) fit_mixture(..., restarts = 3, seed = 1, workers = 1)

test_that("copies of a row share a fold, so repeated rows fit as weights do", {
  data <- two_lines(200, 1)
  fresh <- two_lines(3000, 2)
  repeated <- network_mixture(y ~ x, data[rep(1:200, 5), ], 2)
  weighted <- network_mixture(y ~ x, data, 2, weights = rep(5, 200))
  score <- logLik(repeated, fresh) / 3000
  expect_close(
    c(score, repeated$held_out[["mixture"]]),
    rep(logLik(weighted, fresh) / 3000, 2),
    0.1
  )
  expect_gt(score, -1.45)
  expect_close(mean(abs(predict(repeated, fresh, "cdf") - 0.5) < 0.45), 0.9, 0.04)
  expect_identical(c(nobs(repeated), nrow(predict(repeated, type = "posterior"))), c(1000, 1000))
  expect_output(print(summary(repeated)), "read as copies")
  expect_length(bootstrap_mixture(repeated, 2, seed = 1, workers = 1)$agreement, 1000)
})

test_that("units that agree at their one visit are ties, unless others are repeated too", {
  data <- transform(two_lines(400, 1), id = rep(1:80, each = 5))
  data <- rbind(data, data.frame(x = 0, y = c(1, 1, 2), id = 81:83))
  reading <- function(data) {
    m <- linear_mixture(y ~ x | id, data, 1)
    foldable_of(m)$reading
  }
  expect_identical(reading(data), "ties")
  expect_identical(reading(rbind(data, data.frame(x = 0.5, y = 1, id = 84:85))), "copies")
})

test_that("copies of a whole group, or of rows within one, share a fold too", {
  data <- transform(two_lines(200, 1), id = rep(1:40, each = 5))
  m <- linear_mixture(y ~ x | id, rbind(data, transform(data, id = id + 40)[200:1, ]), 1)
  foldable <- foldable_of(m)
  expect_identical(foldable$reading, "copies")
  expect_identical(frequencies(foldable$rows), list(rows = rep(1, 200), groups = rep(2, 40)))
  m <- linear_mixture(y ~ x | id, rbind(data, data), 1)
  expect_identical(frequencies(foldable_of(m)$rows)$rows, rep(2, 200))
  m <- linear_mixture(y ~ x | id, data, 1)
  expect_null(foldable_of(m)$reading)
})

test_that("a table of frequencies is held out as its raw rows would be", {
  set.seed(1)
  table <- aggregate(n ~ y, data.frame(y = rpois(1000, rep(c(1, 4), c(700, 300))), n = 1), sum)
  choice <- select_mixture(
    y ~ 1,
    table,
    1:3,
    family = "poisson",
    weights = n,
    restarts = 3,
    seed = 1,
    workers = 1
  )
  expect_identical(choice$best$k, 2L)
  expect_identical(nrow(open_mixture(choice$best)$rows$y), nrow(table))
  expect_output(print(summary(choice$best, workers = 1)), "read as ties")

  hits <- c(15, 51, 156, 170, 79, 27)
  cells <- data.frame(x = 1:6, y = rep(1:0, each = 6), n = c(hits, 200 - hits))
  m <- fit_mixture(y ~ x, cells, 1, "binomial", weights = n, seed = 1, workers = 1)
  expect_close(predict(m)[1:6], hits / 200, 0.06)
})

test_that("a resample of large weights is multinomial, without a draw for each", {
  weights <- c(1, 2, 0, 3, 4) * 1e11
  draws <- vapply(1:400, function(seed) resample_groups(weights, seed), weights)
  expect_identical(colSums(draws), rep(1e12, 400))
  spreads <- sqrt(weights * (1 - weights / 1e12))
  expect_close(((rowMeans(draws) - weights) / spreads)[-3], rep(0, 4), 0.2)
  expect_close((apply(draws, 1, sd) / spreads)[-3], rep(1, 4), 0.15)
  expect_identical(draws[3, ], rep(0, 400))
  m <- linear_mixture(y ~ x, two_lines(500, 1), 2, weights = rep(1e6, 500), restarts = 3)
  limits <- confint(bootstrap_mixture(m, 40, seed = 1, workers = 1))[1:4, ]
  expect_close(limits, rep(coef(m), 2), 1e-3)
})

test_that("a bootstrap too large for memory is refused at once, with its workers counted", {
  m <- linear_mixture(y ~ x, two_lines(20000, 1), 1)
  withr::local_options(nnmix.max_memory = 2.5e7)
  expect_refusal(bootstrap_mixture(m, 1000, workers = 1), "bootstrap of 1,000 resamples")
  expect_refusal(bootstrap_mixture(m, 8, workers = 8), "on 8 workers")
  expect_length(bootstrap_mixture(m, 8, seed = 1, workers = 1)$fits, 8)
})

test_that("weights over many orders of magnitude warn, and a table of frequencies does not", {
  data <- transform(two_lines(300, 1), w = 10^seq(-4, 4, length.out = 300))
  size <- signif(sum(data$w)^2 / sum(data$w^2), 2)
  expect_warning(linear_mixture(y ~ x, data, 1, weights = w), paste("sample size is", size))
  table <- data.frame(y = 0:40, n = ceiling(1e5 * 0.5^(0:40)))
  expect_silent(linear_mixture(y ~ 1, table, 1, family = "poisson", weights = n))
})

# A small panel of two classes, for each family.
family_panel <- function(family, seed) {
  withr::with_seed(seed, {
    data <- data.frame(id = rep(1:40, each = 5), x = runif(200, -2, 2), w = sample(3, 200, TRUE))
    eta <- ifelse(data$id <= 24, 1 + data$x, -1 - data$x / 2)
    data$y <- switch(
      family,
      gaussian = eta + rnorm(200, sd = 0.5),
      student = eta + rt(200, 4) / 2,
      gamma = rgamma(200, 5, 5 / exp(eta)),
      lognormal = rlnorm(200, eta, 0.4),
      beta = rbeta(200, 30 * plogis(eta), 30 * plogis(-eta)),
      poisson = rpois(200, exp(1 + eta)),
      negative_binomial = rnbinom(200, 3, mu = exp(2 + eta)),
      binomial = rbinom(200, 1, plogis(eta)),
      multinomial = cut(eta + rlogis(200), c(-Inf, -0.7, 0.7, Inf), c("a", "b", "c"))
    )
    data
  })
}

panel_families <- c(
  "gaussian",
  "student",
  "gamma",
  "lognormal",
  "beta",
  "poisson",
  "negative_binomial",
  "binomial",
  "multinomial"
)

test_that("for linear experts, weights, order, the ids' type and units change nothing", {
  for (family in panel_families) {
    data <- family_panel(family, match(family, panel_families))
    fit <- function(data, ...) {
      control <- mixture_control(start = 1 + (match(data$id, sort(unique(data$id))) > 24))
      linear_mixture(y ~ x | id, data, 2, family = family, control = control, ...)
    }
    weighted <- suppressWarnings(fit(data, weights = w))
    repeated <- data[rep(1:200, data$w), ]
    variants <- list(
      repeated,
      repeated[rev(seq_len(nrow(repeated))), ],
      transform(repeated, id = as.Date("2020-01-01") + id),
      transform(repeated, id = factor(sprintf("unit %02d", id))),
      transform(repeated, x = 1e6 * x + 1e7)
    )
    for (variant in variants) {
      expect_close(logLik(suppressWarnings(fit(variant))), logLik(weighted), 1e-5)
    }
  }
})

test_that("for networks, weights, order, the ids' type and units keep the quality", {
  control <- mixture_control(max_iterations = 15, tune = FALSE)
  for (family in panel_families) {
    data <- family_panel(family, 1)
    fresh <- family_panel(family, 2)[c("id", "x", "y")]
    fit <- function(data, ...) {
      fit_mixture(
        y ~ x | id,
        data,
        2,
        family,
        ...,
        restarts = 3,
        seed = 1,
        workers = 1,
        control = control
      )
    }
    score <- function(m, data = fresh) logLik(m, data) / 200
    plain <- fit(data)
    expect_close(score(fit(data[rep(1:200, data$w), ])), score(fit(data, weights = w)), 0.05)
    expect_close(score(fit(data[200:1, ])), score(plain), 0.1)
    expect_identical(fit(transform(data, id = paste("unit", id)))$log_lik, plain$log_lik)
    rescaled <- function(data) transform(data, x = 1000 * x - 50)
    expect_close(score(fit(rescaled(data)), rescaled(fresh)), score(plain), 0.02)
  }
})

test_that("units that are always zero are ties, and not copies of one unit", {
  set.seed(2)
  data <- data.frame(id = rep(1:60, each = 6), t = 1:6)
  data$y <- ifelse(data$id <= 25, 0, 3 + data$t + rnorm(360))
  choose <- function() {
    select_mixture(
      y ~ t | id,
      data,
      1:2,
      expert = net_linear(),
      restarts = 4,
      seed = 1,
      workers = 1
    )
  }
  expect_identical(suppressWarnings(choose())$best$k, 2L)
  m <- suppressWarnings(network_mixture(y ~ t | id, data, 2, time = t))
  expect_close(m$shares, c(35, 25) / 60, 1e-3)
  limits <- predict(m, data[6, ], "quantile", probs = c(0.05, 0.95), given = data[1:5, ])
  expect_close(limits, c(0, 0), 0.1)
})

test_that("copies of a row within a group do not pass for a noiseless second look at it", {
  draw <- function(groups) {
    data <- data.frame(id = rep(seq_len(groups), each = 8), t = 1:8)
    serial <- ave(rnorm(nrow(data)), data$id, FUN = function(e) stats::filter(e, 0.7, "recursive"))
    transform(data, y = t / 2 + serial / 2 + rnorm(groups)[id] + rnorm(nrow(data), sd = 0.5))
  }
  set.seed(1)
  data <- draw(60)
  fresh <- draw(500)
  for (rows in list(rep(1:480, 5), c(1:480, 50))) {
    m <- network_mixture(y ~ t | id, data[rows, ], 1, time = t)
    expect_close(sigma(m), 0.5, 0.25)
    expect_close(summary(m, workers = 1)$held_out[["mixture"]], logLik(m, fresh) / 4000, 0.1)
  }
  expect_warning(
    linear_mixture(y ~ t | id, data, 1, time = t, serial = TRUE, weights = rep(2, 480)),
    "noise beside the serial process has fallen to zero"
  )
})
