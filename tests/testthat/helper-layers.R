random_codes <- function(rows) matrix(sample(0:8, rows * 13, TRUE), rows)

# A random network for the rows of `random_codes()`.
sequence_network <- function() {
  pool <- one_of(list(layer_max_pooling_1d, layer_average_pooling_1d))
  net_sequential(13) |>
    layer_embedding(9, sample(5, 1), "glorot_uniform", embeddings_regularizer = "l2") |>
    layer_conv_1d(
      sample(6, 1),
      sample(4, 1),
      sample(2, 1),
      one_of(c("valid", "same", "causal")),
      activation = "tanh"
    ) |>
    pool(sample(3, 1), sample(2, 1), one_of(c("valid", "same"))) |>
    one_of(list(layer_global_average_pooling_1d, layer_flatten))() |>
    layer_dense(2)
}

# The layers of a chosen network, on three numbers and then the codes of some factors.
table_network <- function(levels = c(6L, 4L)) {
  dense <- function(units, ...) layer_dense(net_sequential(), units, ...)$layers[[1]]
  percentiles <- matrix(stats::qnorm(1:101 / 102), 101, 3)
  steps <- table_inputs(percentiles, 3, length(levels))$layer
  branches <- list(
    list(reading_codes(dense(2), levels)),
    list(steps, reading_codes(dense(5, "tanh"), levels), dense(2))
  )
  network <- net_sequential(3 + length(levels))
  network$layers <- list(sum_layer(branches, "sum"))
  network
}
