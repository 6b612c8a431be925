with_unknown_layer <- function(network) {
  network$layers[[2]]$type <- "attention"
  network
}

# Only a network that nnmix chose has these.
chosen_types <- c("indexed_dense", "soft_steps", "sum")

test_that("every layer's constructor has an entry in the table, and every entry a constructor", {
  made <- setdiff(grep("^layer_", getNamespaceExports("nnmix"), value = TRUE), "layer_outputs")
  expect_setequal(c(sub("^layer_", "", made), "torchscript", chosen_types), names(layer_types))
})

test_that("the table's shapes and weights are those of both engines", {
  network <- net_sequential(c(8, 6, 2)) |>
    layer_conv_2d(3, c(3, 2), padding = "same") |>
    layer_batch_normalization(center = FALSE) |>
    layer_max_pooling_2d(c(2, 1)) |>
    layer_average_pooling_2d() |>
    layer_dropout(0.5) |>
    layer_residual(layer_dense(net_sequential(), 3, use_bias = FALSE)) |>
    layer_flatten() |>
    layer_reshape(c(3, -1, 2)) |>
    layer_global_average_pooling_2d() |>
    layer_activation("tanh") |>
    layer_dense(4)
  elsewhere <- c("torchscript", "embedding", chosen_types)
  elsewhere <- c(elsewhere, grep("_1d$", names(layer_types), value = TRUE))
  expect_setequal(summary(network)$type, setdiff(names(layer_types), elsewhere))
  expect_identical(summary(network)$parameters, c(39, 9, 0, 0, 0, 9, 0, 0, 0, 0, 12))
  x <- array(sin(1:192), c(2, 8, 6, 2))
  outputs <- function(engine) layer_outputs(session_open(network, seed = 1, engine = engine), x)
  shapes <- vapply(outputs("native"), function(output) shape_text(row_shape(output)), "")
  expect_identical(unname(shapes[c(4, 8, 11)]), c("(2, 3, 3)", "(3, 3, 2)", "(4)"))
  skip_without_torch()
  expect_close(outputs("torch"), outputs("native"), 1e-5)
})

test_that("a trait can depend on the layer's settings, and is found inside a block", {
  dropping <- function(rate) layer_dropout(net_sequential(), rate)
  expect_false(has_batch_layers(dropping(0)$layers))
  expect_true(has_batch_layers(layer_residual(net_sequential(), dropping(0.1))$layers))
  expect_refusal(layer_has(dropping(0)$layers[[1]], "recurrent"), "no trait `recurrent`")
})

test_that("an unknown type of layer is an error in R", {
  data <- toy_data(20)
  unknown <- with_unknown_layer(toy_network())
  expect_refusal(fit(unknown, data$x, data$y), "no layer of type \"attention\"")
  expect_refusal(compile(unknown, "adam"), "no layer of type \"attention\"")
  fitted <- with_unknown_layer(fit(toy_network(), data$x, data$y, epochs = 1, seed = 1))
  expect_refusal(predict(fitted, data$x), "damaged, in its layers")
})

test_that("an unknown type of layer is an error on both engines", {
  open <- function(engine) {
    specification <- network_specification(
      bind_shape(toy_network(), 4L),
      TRUE,
      list(engine = engine)
    )
    native(cpp_session_open(with_unknown_layer(specification), list(seed = 1)))
  }
  expect_refusal(open("native"), "no layer \"attention\"")
  skip_without_torch()
  expect_refusal(open("torch"), "no layer \"attention\"")
})
