# Scores and the information against finite differences of each unit's log-likelihood.

# Two classes that overlap and are short of their optimum, so that no term vanishes.
unfinished_mixture <- function(formula, data, ..., k = 2) {
  control <- mixture_control(max_iterations = 2)
  fit <- function(...) linear_mixture(formula, data, k, ..., restarts = 1, control = control)
  open_mixture(suppressWarnings(do.call(fit, list(...))))
}

# A direction that moves every parameter finds an error in any of them.
expect_exact_information <- function(m, within = 1e-5) {
  layout <- parameter_layout(m)
  present <- all_parameters(m)
  direction <- sin(seq_along(layout$unit)^2)
  along <- function(of) {
    at <- function(by) of(with_parameters(m, present$values + drop(present$map %*% direction) * by))
    (at(1e-5) - at(-1e-5)) / 2e-5
  }
  expect_near <- function(actual, expected) {
    expect_lt(max(abs(actual - expected) / (abs(expected) + mean(abs(expected)))), within)
  }
  units <- function(m) with(classify_groups(m, m$rows), log_lik * weights)
  expect_near(unit_scores(m, layout, m$rows) %*% direction, along(units))
  expect_near(
    observed_information(m, layout, m$rows) %*% direction,
    -along(function(m) colSums(row_scores(m, layout, m$rows)))
  )
}

test_that("every family's scores and information match finite differences", {
  skip_without("survival")
  data <- response_data()
  data$other[3:9] <- NA
  # A class that is nearly Poisson has too few digits left for differences.
  data$wide <- data$count * (1 + 3 * (data$id %% 3 == 0))
  cases <- list(
    list("number", "gaussian"),
    list("heavy", "student"),
    list("life", "gamma"),
    list("life", "lognormal"),
    list("life", "weibull"),
    list("share", "beta"),
    list("count", "poisson"),
    list("wide", "negative_binomial"),
    list("yes", "binomial"),
    list("rating", "multinomial"),
    list("rating", "ordinal"),
    list("cbind(number, heavy, life, share)", "mvnormal"),
    list("count", family_zero_inflated("poisson", "constant")),
    list("wide", family_zero_inflated("negative_binomial", "network")),
    list("amount", family_hurdle("gamma")),
    list("survival::Surv(time, event)", "weibull"),
    list("survival::Surv(time / 3, time, event)", "lognormal"),
    list(
      "cbind(other, yes, rating, heavy)",
      family_joint("gaussian", "binomial", "ordinal", "student")
    ),
    list("cbind(rating, count)", family_joint("multinomial", family_hurdle("poisson"))),
    list("number", logistic_family())
  )
  for (i in seq_along(cases)) {
    formula <- formula_of(cases[[i]][[1]], if (i %% 2 == 0) "x + u" else "x + u | id")
    expect_exact_information(unfinished_mixture(formula, data, family = cases[[i]][[2]]))
  }
  # With fewer columns than a set has rows, and with more.
  for (right in c("x", "x * u + I(u^2) + I(x^2) | id")) {
    formula <- formula_of("chosen", right)
    expect_exact_information(unfinished_mixture(formula, data, family = family_choice(~set)))
  }
})

test_that("every structure's scores and information match finite differences", {
  # Groups are of uneven sizes, and their rows are not together.
  data <- transform(response_data(), t = seq_along(id) %% 6, w = seq_along(id) %% 3)
  data <- data[order(data$u), ][1:200, ]
  structures <- list(
    list(gate = ~z, shared = ~share, k = 3),
    list(weights = data$w, group_weights = 1 + data$id %% 2),
    list(dispersion = ~t),
    list(common = "dispersion"),
    list(random = ~1, weights = data$w),
    list(random = ~ 1 + t, shared = ~share, gate = ~z),
    list(random = ~ 1 + t, serial = TRUE, time = data$t, dispersion = ~t),
    list(random = ~1, serial = TRUE, time = data$t, common = c("random", "serial")),
    list(fixed_effects = TRUE),
    list(fixed_effects = TRUE, serial = TRUE, time = data$t)
  )
  for (i in seq_along(structures)) {
    formula <- formula_of("number", if (i %% 2 == 0) "x | id" else "poly(x, 4) + poly(u, 3) | id")
    expect_exact_information(do.call(unfinished_mixture, c(list(formula, data), structures[[i]])))
  }
  cases <- list(
    list(yes ~ x | id, "binomial"),
    list(count ~ poly(x, 4) + poly(u, 3) | id, "negative_binomial"),
    list(rating ~ x | id, "ordinal")
  )
  # The nodes of a quadrature move with the parameters, which its scores leave out.
  for (case in cases) {
    m <- unfinished_mixture(case[[1]], data, family = case[[2]], random = ~1)
    expect_exact_information(m, 1e-3)
  }
})

test_that("chunks of units add up to the whole", {
  data <- withr::with_seed(1, {
    data <- data.frame(id = sample(2000, 12000, TRUE), level = gl(100, 120), x = rnorm(12000))
    transform(data, y = x * id %% 2 + rnorm(12000))
  })
  m <- unfinished_mixture(y ~ level + x | id, data, random = FALSE)
  layout <- parameter_layout(m)
  expect_gt(nrow(data) * length(layout$unit), chunk_cells)
  expect_exact_information(m)
  scores <- unit_scores(m, layout, m$rows)
  expect_equal(
    chunked_score_products(m, layout, m$rows, find_clusterings(m)[[1]]),
    crossprod(scores)
  )
})

test_that("an information matrix is inverted but for its flat and rising directions", {
  x <- withr::with_seed(1, matrix(rnorm(120), 20)) %*% diag(10^(-1:4))
  x[, 6] <- x[, 5] + 3 * x[, 6] / 1e3 / 1e1
  expect_equal(invert_information(crossprod(x))$matrix, chol2inv(qr.R(qr(x))), tolerance = 1e-6)
  found <- invert_information(crossprod(cbind(x, x[, 2] - x[, 3], 0)))
  expect_identical(ncol(found$flat), 2L)
  expect_close(found$flat[c(1, 4:6), ], numeric(8), 1e-8)
  expect_equal(found$matrix[1, 1], chol2inv(qr.R(qr(x)))[1, 1], tolerance = 1e-6)
  expect_identical(ncol(invert_information(matrix(c(1, 2, 2, 1), 2))$flat), 1L)
  expect_identical(ncol(invert_information(matrix(0, 2, 2))$flat), 2L)
})
