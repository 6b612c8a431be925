# The components against dense covariance matrices, integrate() and finite differences.

# A small panel with uneven, unsorted and tied times, groups of one row, and frequencies.
awkward_panel <- function(seed) {
  withr::with_seed(seed, {
    id <- sample(rep(1:14, c(1, 1, sample(2:9, 12, TRUE))))
    t <- round(runif(length(id), 0, 6), 1)
    t[id == 5] <- t[id == 5][1]
    data <- data.frame(id, t, x = rnorm(length(id)), w = sample(1:2, length(id), TRUE))
    data$y <- 30 + 5 * (data$x + rnorm(14)[id] + t * rnorm(14)[id] / 3 + rnorm(length(id)))
    data
  })
}

# One class that is not at its optimum, with every variance parameter drawn at random.
drawn_class <- function(data, ...) {
  control <- mixture_control(max_iterations = 1)
  m <- suppressWarnings(linear_mixture(y ~ x | id, data, 1, time = t, control = control, ...))
  m <- open_mixture(m)
  m$variances[[1]] <- lapply(m$variances[[1]], function(values) runif(length(values), -0.7, 0.7))
  m
}

# The covariance of some rows, all taken as one group, from the reported parameters.
dense_covariance <- function(m, data) {
  variance <- m$variances[[1]]
  scaling <- m$model$within$dispersion$scaling
  scale <- exp(
    sum(variance$spread_effects) * (data$t - sum(scaling$center)) / max(scaling$scale, 1e-9)
  )
  covariance <- diag((exp(m$log_spread) * scale)^2, nrow(data))
  if (m$structure$serial) {
    spread <- exp(variance$serial[1]) * m$link_scaling$scale * scale
    decay <- exp(-abs(outer(data$t, data$t, `-`)) / variance_table(m)$range__serial)
    covariance <- covariance + outer(spread, spread) * decay
  }
  if (m$structure$random > 0) {
    z <- model.matrix(m$call$random, data)
    covariance <- covariance + z %*% effect_covariances(m)[[1]] %*% t(z)
  }
  covariance
}

normal_log_density <- function(residuals, covariance) {
  root <- chol(covariance)
  sum(dnorm(backsolve(root, residuals, transpose = TRUE), log = TRUE)) - sum(log(diag(root)))
}

gaussian_structures <- list(
  list(random = ~1),
  list(random = ~ 0 + t),
  list(random = ~ 1 + t, dispersion = ~t),
  list(serial = TRUE),
  list(random = ~ t + x, serial = TRUE, dispersion = ~t),
  list(random = ~ t * x + I(t^2), serial = TRUE),
  list(fixed_effects = TRUE),
  list(fixed_effects = TRUE, serial = TRUE, dispersion = ~t)
)

class_under <- function(settings, data) {
  m <- do.call(drawn_class, c(list(data), settings))
  m$call$random <- settings$random
  m
}

test_that("the Gaussian likelihood is the dense covariance's, and weights are repeated rows", {
  for (i in seq_along(gaussian_structures)) {
    data <- awkward_panel(i)
    set.seed(i)
    m <- class_under(gaussian_structures[[i]], data)
    data$residual <- data$y - class_parts(m, m$rows)[[1]]$eta[, 1]
    repeated <- data[rep(seq_len(nrow(data)), data$w), ]
    by_group <- function(group) {
      if (!m$structure$fixed_effects) {
        return(normal_log_density(group$residual, dense_covariance(m, group)))
      }
      if (nrow(group) == 1) {
        return(0)
      }
      contrasts <- qr.Q(qr(rep(1, nrow(group))), complete = TRUE)[, -1, drop = FALSE]
      covariance <- t(contrasts) %*% dense_covariance(m, group) %*% contrasts
      normal_log_density(crossprod(contrasts, group$residual), covariance)
    }
    expected <- sum(vapply(split(repeated, repeated$id), by_group, 0))
    expect_close(c(logLik(m, repeated), logLik(m, data, weights = data$w)), rep(expected, 2), 1e-8)
  }
})

test_that("a forecast is the Gaussian conditional, before, between and after the past rows", {
  for (i in seq_along(gaussian_structures)) {
    data <- awkward_panel(i)
    set.seed(i)
    m <- class_under(gaussian_structures[[i]], data)
    past <- data[data$id == 8, ]
    new <- data.frame(id = 8, t = c(9, -1, past$t[1], mean(past$t)), x = rnorm(4), y = 30)
    both <- rbind(past[names(new)], new)
    mean <- class_parts(m, mixture_rows(m, both))[[1]]$eta[, 1]
    residuals <- both$y - mean
    covariance <- dense_covariance(m, both)
    # A free level leaves only the differences from one row, here the first.
    anchor <- if (m$structure$fixed_effects) residuals[1] else 0
    old <- seq_len(nrow(past))
    if (m$structure$fixed_effects) {
      differences <- cbind(-1, diag(nrow(both) - 1))
      covariance <- differences %*% covariance %*% t(differences)
      residuals <- differences %*% residuals
      old <- seq_len(nrow(past) - 1)
    }
    gain <- covariance[-old, old] %*% solve(covariance[old, old])
    centre <- tail(mean, 4) + anchor + gain %*% residuals[old]
    spread <- sqrt(diag(covariance[-old, -old] - gain %*% covariance[old, -old]))
    expect_close(predict(m, new, given = data), centre, 1e-4)
    expect_close(predict(m, new, "quantile", probs = pnorm(1), given = data), centre + spread, 1e-4)
    expect_close(
      predict(m, new, "log_density", given = data),
      dnorm(30, centre, spread, TRUE),
      1e-4
    )
  }
})

expect_exact_scores <- function(m, within) {
  part <- class_parts(m, m$rows)[[1]]
  counts <- term_counts(m, m$rows)
  total <- function(part) sum(counts * class_terms(m, m$rows, part, FALSE))
  scores <- counts * class_terms(m, m$rows, part)
  direction <- rnorm(nrow(scores))
  along <- function(by) total(replace(part, "eta", list(part$eta + by * direction)))
  expect_close(sum(scores[, 2] * direction), (along(1e-5) - along(-1e-5)) / 2e-5, within)
  for (position in which(free_variances(m$structure, m$model))) {
    moved <- function(by) total(move_variance(part, m, position, by))
    expect_close(sum(scores[, 2 + position]), (moved(1e-5) - moved(-1e-5)) / 2e-5, within)
  }
}

test_that("the Gaussian scores match finite differences", {
  for (i in seq_along(gaussian_structures)) {
    data <- awkward_panel(i)
    set.seed(i)
    m <- class_under(c(gaussian_structures[[i]], list(weights = data$w)), data)
    expect_exact_scores(m, 1e-4)
    if (m$structure$serial && m$structure$spread_effects > 0) {
      m$structure$serial_effects <- 1L
      m$variances[[1]]$serial_effects <- 0.4
      expect_exact_scores(m, 1e-4)
    }
  }
})

test_that("a random intercept in any other family is integrated as integrate() does", {
  data <- awkward_panel(1)
  level <- (data$y - 30) / 12
  cases <- list(
    poisson = list(round(exp(1 + level)), function(y, eta, ...) dpois(y, exp(eta))),
    binomial = list(0 + (level > 0), function(y, eta, ...) dbinom(y, 1, plogis(eta))),
    negative_binomial = list(round(exp(2 + level)), function(y, eta, s, ...) {
      dnbinom(y, s^-2, mu = exp(eta))
    }),
    gamma = list(exp(level), function(y, eta, s, ...) dgamma(y, s^-2, s^-2 / exp(eta))),
    beta = list(plogis(level), function(y, eta, s, ...) {
      dbeta(y, plogis(eta) / s^2, plogis(-eta) / s^2)
    }),
    student = list(level, function(y, eta, s, shape) dt((y - eta) / s, shape) / s)
  )
  for (family in names(cases)) {
    data$y <- cases[[family]][[1]]
    set.seed(1)
    m <- drawn_class(data, family = family, random = ~1, weights = w)
    data$eta <- coef(m)[1] + coef(m)[2] * data$x
    spread <- variance_table(m)[["sd__(Intercept)"]]
    s <- if (has_spread(family_of(m))) sigma(m)
    likelihood <- function(group) {
      given <- function(b) prod(cases[[family]][[2]](group$y, group$eta + b, s, m$shape)^group$w)
      integrand <- function(u) vapply(spread * u, given, 0) * dnorm(u)
      integrate(integrand, -9, 9, rel.tol = 1e-10, abs.tol = 0)$value
    }
    expect_close(logLik(m, data), sum(log(vapply(split(data, data$id), likelihood, 0))), 1e-4)
    expect_exact_scores(m, 1e-2)

    past <- data[data$id == 8, ]
    new <- transform(data[c(1, 2), ], id = c(8, 99), w = 1)
    expected <- c(likelihood(rbind(past, new[1, ])) / likelihood(past), likelihood(new[2, ]))
    expect_close(predict(m, new, "log_density", given = past), log(expected), 1e-4)
  }
})

test_that("draws have the model's covariance, and residuals of them are normal", {
  data <- awkward_panel(5)
  set.seed(5)
  m <- class_under(gaussian_structures[[5]], data)
  own <- which(data$id %in% 7:8)
  draws <- t(as.matrix(simulate(m, 3000, seed = 1, newdata = data[own, ])))
  expected <- dense_covariance(m, data[own, ]) * outer(data$id[own], data$id[own], `==`)
  expect_close(cov(draws) / sqrt(outer(diag(expected), diag(expected))), cov2cor(expected), 0.09)

  many <- data.frame(id = rep(1:1500, each = 2), t = runif(3000, 0, 6), x = rnorm(3000), y = 0)
  data$y <- round(exp((data$y - 20) / 12))
  models <- list(
    m,
    drawn_class(data, fixed_effects = TRUE),
    drawn_class(data, family = "poisson", random = ~1)
  )
  for (model in models) {
    many$y <- simulate(model, seed = 1, newdata = many)$sim_1
    expect_gt(ks.test(residuals(model, newdata = many)[c(TRUE, FALSE)], "pnorm")$p.value, 0.001)
  }
})
