test_that("an absurd count is refused by name, before memory or time is spent on it", {
  found <- in_subprocess(.timeout = 60, .env = c(R_MAX_VSIZE = "1Gb"), {
    library(nnmix)
    mixture <- function(..., call = fit_mixture) {
      call(mpg ~ wt, mtcars, ..., expert = net_linear(), seed = 1, workers = 1)
    }
    m <- mixture(k = 2)
    network <- fit(net_mlp(2), mpg ~ wt + hp, mtcars, epochs = 1, seed = 1)
    many <- function(...) fit_many(net_mlp(2), mpg ~ wt, mtcars, ...)
    images <- net_sequential(c(5, 5, 1))
    calls <- alist(
      "`k` must be at most 10,000" = mixture(k = 1e9),
      "`k` must be at most" = mixture(k = 1e10),
      "`k` is 10000, but the data have only 32 rows" = mixture(k = 1e4),
      "`k` has 1,000,000,000 entries" = mixture(k = 1:1e9, call = select_mixture),
      "`restarts` must be at most 100,000" = mixture(k = 2, restarts = 1e8),
      "`restarts` must be at most" = mixture(k = 1:2, restarts = 1e8, call = select_mixture),
      "`restarts`" = update(m, restarts = 1e8),
      "`folds`" = mixture(k = 1:2, folds = 1e9, call = select_mixture),
      "too few distinct rows" = select_network(net_linear(), mpg ~ wt, mtcars, folds = 1e9),
      "`times`.*not 1e.09" = bootstrap_mixture(m, 1e9),
      "`times`.*not 1e.06" = bootstrap_mixture(network, 1e6, data = mtcars),
      "`times` must be at most" = anova(m, times = 1e9),
      "`times`.*not 1e.07" = marginal_effects(m, times = 1e7),
      "`repeats` must be at most" = permutation_importance(m, repeats = 1e9),
      "`grid` must be at most" = partial_dependence(m, "wt", grid = 1e7),
      "`grid` has 1,000,000,000" = partial_dependence(m, "wt", grid = list(wt = 1:1e9)),
      "surface has 100,000,000 points" = partial_dependence(
        network,
        c("wt", "hp"),
        newdata = mtcars,
        grid = 1e4,
        surface = TRUE
      ),
      "`seed` has 1,000,000,000" = many(seed = 1:1e9),
      "`epochs` has 1,000,000,000" = many(epochs = 1:1e9),
      "`hidden` has 1,000,000,000" = net_mlp(1:1e9),
      "`strides` must be at most" = layer_conv_2d(images, 2, 2, strides = 2e9),
      "`pool_size` must be at most" = layer_max_pooling_1d(net_sequential(), 2e9),
      "would give 32,000,000,000 values" = summary(layer_flatten(layer_conv_2d(images, 2e9, 2)))
    )
    lapply(calls, function(call) caught(eval(call))$value)
  })
  for (i in seq_along(found)) {
    expect_refusal(stop(found[[i]]), names(found)[i])
  }
})
