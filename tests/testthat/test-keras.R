keras_array <- function(array) array(unlist(array$values), unlist(array$dim))

keras_network <- function(case) {
  network <- net_sequential(unlist(case$x$dim)[-1])
  for (words in strsplit(strsplit(case$network, ", ")[[1]], " ")) {
    network <- switch(
      words[1],
      dense = layer_dense(network, as.integer(words[2]), if (length(words) > 2) words[3]),
      conv_2d = layer_conv_2d(network, 3, 3, activation = "relu"),
      max_pooling_2d = layer_max_pooling_2d(network, 2),
      flatten = layer_flatten(network),
      batch_normalization = layer_batch_normalization(network)
    )
  }
  compile(network, case$optimizer, case$loss)
}

expect_keras_steps <- function(case, engine) {
  model <- keras_network(case) |>
    set_weights(lapply(case$initial_weights, keras_array)) |>
    fit(
      keras_array(case$x),
      keras_array(case$y),
      epochs = case$epochs,
      batch_size = case$batch_size,
      shuffle = FALSE,
      validation_split = case$validation_split,
      sample_weight = unlist(case$sample_weight$values),
      engine = engine
    )
  final <- lapply(case$final_weights, keras_array)
  expect_identical(lapply(get_weights(model), dim), lapply(final, dim))
  expect_close(get_weights(model), final, 1e-5)
  expect_close(model$history[names(case$history)], case$history, 1e-5)
  predicted <- predict(session_open(model, engine = engine), keras_array(case$x))
  expect_close(predicted, keras_array(case$prediction), 1e-5)
}

for (case in jsonlite::read_json(test_path("fixtures", "keras-steps.json"))$cases) {
  test_that(paste("the", case$name, "case matches Keras on every kernel set"), {
    for (kernels in nnmix_info()$available_kernels) {
      withr::local_envvar(NNMIX_KERNELS = kernels)
      expect_keras_steps(case, "native")
    }
  })

  test_that(paste("the", case$name, "case matches Keras on libtorch"), {
    skip_without_torch()
    expect_keras_steps(case, "torch")
  })
}

test_that("old Keras habits work", {
  expect_identical(optimizer_adam(lr = 0.1), optimizer_adam(learning_rate = 0.1))
  expect_identical(
    layer_dense(net_sequential(), 2, input_shape = 3),
    layer_dense(net_sequential(3), 2)
  )
  expect_equal(to_categorical(c(0, 2)), rbind(c(1, 0, 0), c(0, 0, 1)))
  expect_equal(array_reshape(1:6, c(2, -1)), rbind(1:3, 4:6))
  expect_equal(array_reshape(rbind(1:3, 4:6), c(3, 2)), rbind(1:2, 3:4, 5:6))
  data <- toy_data()
  model <- fit(toy_network(), x = data$x, y = data$y, epochs = 1, verbose = 0)
  expect_identical(evaluate(model, x = data$x, y = data$y), evaluate(model, data$x, data$y))
})

test_that("a Keras argument that is not supported is refused by name", {
  expect_refusal(layer_dense(net_sequential(), 2, kernel_constraint = 1), "kernel_constraint")
  expect_refusal(layer_conv_2d(net_sequential(), 2, 3, dilation_rate = 2), "dilation_rate")
  expect_refusal(optimizer_adam(use_ema = TRUE), "use_ema")
  expect_refusal(compile(net_mlp(), jit_compile = TRUE), "jit_compile")
  expect_refusal(fit(net_mlp(), mpg ~ wt, mtcars, steps_per_epoch = 2), "steps_per_epoch")
  expect_refusal(callback_model_checkpoint("a", save_weights_only = TRUE), "save_weights_only")
})

test_that("forgetting to assign ends in an error that says to", {
  expect_refusal(compile(net_sequential(3), "adam", "mse"), "assign")
  expect_refusal(fit(layer_dense(net_sequential(), 1), matrix(1:3), 1:3), "assign")
  expect_refusal(predict(toy_network(), matrix(1:3)), "assign")
})
