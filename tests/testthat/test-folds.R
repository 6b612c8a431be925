test_that("the dealer makes even folds, within each stratum too, of the units that are used", {
  withr::local_seed(1)
  strata <- sample(3, 103, TRUE, c(0.8, 0.15, 0.05))
  used <- runif(103) < 0.9
  fold <- deal_folds(runif(103), 5, strata, used)
  expect_identical(fold > 0, used)
  counts <- table(strata[used], fold[used])
  expect_lte(max(apply(rbind(counts, colSums(counts)), 1, function(own) diff(range(own)))), 1)
  expect_identical(deal_folds(c(0.7, 0.1, 0.4), 3), c(3L, 1L, 2L))
})

test_that("a held-out mean has the standard error of its units, however they are counted", {
  totals <- matrix(c(3, 1, 4, 1, 5, 9))
  plain <- held_out_means(totals, rep(1, 6))
  expect_close(plain, c(mean(totals), sd(totals) / sqrt(6)), 1e-12)
  expect_close(held_out_means(rbind(totals, NA), rep(1, 7)), plain, 1e-12)
  frequency <- c(1, 2, 1, 1, 1)
  expect_close(held_out_means(matrix(c(3, 2, 4, 5, 9)), frequency, frequency), plain, 1e-12)
})

test_that("importance holds out the values of `fold_by`, so a memorised year counts for nothing", {
  withr::local_seed(1)
  data <- expand.grid(year = 1:12, id = 1:30)
  data <- transform(data, label = sample(12)[year], y = rnorm(12)[year] + rnorm(360, sd = 0.3))
  importance <- function(...) {
    m <- fit_mixture(y ~ label | id, data, 1, random = FALSE, ..., seed = 1, workers = 1)
    permutation_importance(m, seed = 1, workers = 1)
  }
  expect_gt(importance()$conf.low, 3)
  by_year <- importance(fold_by = year)
  expect_lt(by_year$conf.low, 0)
  expect_close((by_year$conf.high - by_year$estimate) / by_year$std.error, qt(0.975, 11), 1e-9)
})

test_that("importance scores a value of `fold_by` given its groups' other rows", {
  withr::local_seed(1)
  data <- expand.grid(year = 1:30, id = 1:60)
  data <- transform(data, x = rnorm(1800), z = rnorm(60)[id])
  data$y <- data$x + 2 * data$z + rnorm(60, sd = 2)[data$id] + rnorm(1800)
  m <- linear_mixture(y ~ x + z | id, data, 1, random = ~1, fold_by = year)
  found <- permutation_importance(m, seed = 1, workers = 1)
  # A shuffle of `x` adds 2 * slope^2 to a squared error. A group's past makes up for its `z`.
  expect_identical(found$term, c("x", "z"))
  expect_close(found$estimate, c(var(data$x) * (coef(m)[[2]] / sigma(m))^2, 0), 0.06)
  m <- linear_mixture(y ~ x, data, 1, fold_by = year > 15)
  expect_refusal(permutation_importance(m), "2 values")
})

test_that("importance takes a table of frequencies as its raw rows", {
  hits <- c(15, 51, 156, 170, 79, 27)
  cells <- data.frame(x = factor(1:6), y = rep(1:0, each = 6), n = c(hits, 200 - hits))
  m <- linear_mixture(y ~ x, cells, 1, family = "binomial", weights = n)
  found <- permutation_importance(m, seed = 1, workers = 1)
  p <- hits / 200
  log_lik <- function(truth, said) truth * log(said) + (1 - truth) * log(1 - said)
  expect_close(found$estimate, mean(log_lik(p, p)) - mean(outer(p, p, log_lik)), 0.04)
})

test_that("networks and mixtures read a resample as copies, and a design's equal rows as ties", {
  readings <- function(x, y, family = "gaussian") {
    m <- open_mixture(linear_mixture(y ~ x, data.frame(x, y), 1, family = family))
    by_network <- resampled_copies(matrix(x), matrix(y), seq_along(y))
    c(!is.null(by_network), foldable_rows(m$model, m$rows)$reading == "copies")
  }
  withr::local_seed(1)
  x <- rnorm(300)
  y <- x + rnorm(300)
  drawn <- sample(300, replace = TRUE)
  expect_identical(readings(x[drawn], y[drawn]), c(TRUE, TRUE))
  expect_identical(readings(round(x, 1)[drawn], y[drawn]), c(TRUE, TRUE))
  expect_identical(readings(round(x, 2)[drawn], round(y, 1)[drawn]), c(TRUE, TRUE))
  expect_identical(readings(x[drawn], 0 + (y > 0)[drawn], "binomial"), c(TRUE, TRUE))
  expect_identical(readings(round(x, 1), rpois(300, 2), "poisson"), c(FALSE, FALSE))
  expect_identical(readings(faithful$waiting, faithful$eruptions), c(FALSE, FALSE))
})
