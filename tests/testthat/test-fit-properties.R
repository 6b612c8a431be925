# Seeded problems, with each kind of response and of network.
random_problem <- function(seed) {
  withr::with_seed(seed, {
    rows <- sample(60:150, 1)
    d <- data.frame(a = rnorm(rows), b = runif(rows), f = sample(letters[1:3], rows, TRUE))
    signal <- d$a + sin(4 * d$b) + (d$f == "b") + rnorm(rows)
    d$y <- switch(seed %% 3 + 1, signal, signal > 0.5, cut(signal, c(-Inf, 0, 1.5, Inf)))
    list(data = d, weights = rexp(rows), order = sample(rows), units = 10^runif(4, -6, 6))
  })
}

# Full batches, and few enough steps that rounding cannot grow.
property_fit <- function(network, data, ...) {
  fit(network, y ~ a + b + f, data, steps = 15, precision = "double", seed = 1, ...)
}

property_networks <- list(net_linear(), net_mlp(4), net_mlp(c(3, 3), "tanh", skip = TRUE))

test_that("the order of the rows changes neither a full-batch fit, nor predictions, nor scores", {
  for (problem in lapply(1:9, random_problem)) {
    d <- problem$data
    order <- problem$order
    for (network in property_networks) {
      model <- property_fit(network, d, sample_weight = problem$weights)
      shuffled <- property_fit(network, d[order, ], sample_weight = problem$weights[order])
      expect_close(predict(shuffled, d), predict(model, d), 1e-6)
      expect_identical(predict(model, d[order, ]), predict(model, d)[order, , drop = FALSE])
      expect_close(evaluate(model, d[order, ]), evaluate(model, d), 1e-10)
    }
  }
})

test_that("the units of a column, of the response and of the weights do not change a fit", {
  for (problem in lapply(1:9, random_problem)) {
    d <- problem$data
    units <- problem$units
    other <- transform(d, a = units[1] * (a + 100), b = units[2] * b)
    if (is.numeric(d$y)) {
      other$y <- units[3] * (d$y - 7)
    }
    for (network in property_networks) {
      wanted <- predict(property_fit(network, d, sample_weight = problem$weights), d)
      model <- property_fit(network, other, sample_weight = units[4] * problem$weights)
      found <- predict(model, other)
      expect_close(if (is.numeric(d$y)) found / units[3] + 7 else found, wanted, 1e-6)
    }
  }
})
