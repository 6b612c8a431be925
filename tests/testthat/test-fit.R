test_that("a seed fixes the fit and leaves R's generator alone", {
  data <- toy_data()
  train <- function(...) fit(toy_network(), data$x, data$y, epochs = 2, ...)
  set.seed(1)
  before <- .Random.seed
  expect_identical(train(seed = 5), train(seed = 5))
  expect_false(identical(get_weights(train(seed = 5)), get_weights(train(seed = 6))))
  expect_identical(.Random.seed, before)
  drawn <- train()
  expect_identical(withr::with_seed(1, train()), drawn)
  expect_identical(train(seed = drawn$seed), drawn)
})

test_that("training in stages equals training at once, also from the middle of an epoch", {
  data <- toy_data()
  for (network in list(toy_network(), toy_network(optimizer = "rmsprop"), net_mlp(4))) {
    train <- function(object, ...) fit(object, data$x, data$y, validation_split = 0.2, ...)
    whole <- train(network, epochs = 10, seed = 1)
    expect_identical(train(train(network, epochs = 4, seed = 1), epochs = 6), whole)
    partial <- train(network, steps = 23, seed = 1)
    expect_identical(partial$state$progress$steps, 23)
    expect_identical(train(partial, epochs = 11 - nrow(partial$history)), whole)
  }
})

test_that("compiling a fit keeps its weights and resets the optimiser", {
  data <- toy_data()
  model <- fit(toy_network(), data$x, data$y, epochs = 2, seed = 1)
  again <- compile(model, "adam")
  expect_identical(get_weights(again), get_weights(model))
  expect_identical(fit(again, data$x, data$y, steps = 1)$state$optimizer$iterations, 1)
})

test_that("losses and metrics are what their names say", {
  set.seed(1)
  x <- random_array(40, 3)
  y <- rpois(40, 2)
  weights <- runif(40)
  model <- layer_dense(net_sequential(), 1, "softplus") |>
    compile("sgd", loss_huber(0.5), c("mse", "rmse", "mae", "poisson")) |>
    fit(x, y, epochs = 1, seed = 1)
  mean <- predict(model, x)
  error <- abs(mean - y)
  expect_close(
    evaluate(model, x, y, sample_weight = weights),
    c(
      mean(weights * ifelse(error < 0.5, error^2 / 2, (error - 0.25) / 2)),
      mean(error^2),
      sqrt(mean(error^2)),
      mean(error),
      mean(mean - y * log(mean))
    ),
    1e-5
  )
  expect_named(evaluate(model, x, y), c("loss", "mse", "rmse", "mae", "poisson"))
})

test_that("cross-entropies stay exact at huge logits", {
  loss_at <- function(units, activation, loss, y) {
    network <- compile(layer_dense(net_sequential(1), units, activation), loss = loss)
    evaluate(
      set_weights(network, list(matrix(c(500, 0)[1:units], 1), numeric(units))),
      matrix(1),
      y
    )
  }
  expect_equal(loss_at(1, "sigmoid", "binary_crossentropy", 0), c(loss = 500))
  expect_equal(loss_at(2, "softmax", "sparse_categorical_crossentropy", 1), c(loss = 500))
})

test_that("validation takes a matrix's last rows, and separate rows do the same", {
  data <- toy_data(100)
  split <- fit(toy_network(), data$x, data$y, epochs = 2, validation_split = 0.25, seed = 1)
  held <- list(data$x[76:100, ], data$y[76:100])
  separate <- fit(
    toy_network(),
    data$x[1:75, ],
    data$y[1:75],
    epochs = 2,
    validation_data = held,
    seed = 1
  )
  expect_identical(split$history, separate$history)
  expect_named(split$history, c("epoch", "loss", "mae", "val_loss", "val_mae"))
  expect_equal(split$history$val_loss[2], evaluate(split, held[[1]], held[[2]])[["loss"]])
})

test_that("class weights equal the same sample weights", {
  network <- compile(layer_dense(net_sequential(), 3, "softmax"), "sgd", "categorical_crossentropy")
  train <- function(...) {
    get_weights(fit(network, iris[1:4], iris$Species, epochs = 2, seed = 1, ...))
  }
  expect_identical(
    train(class_weight = list(virginica = 3)),
    train(sample_weight = rep(c(1, 1, 3), each = 50))
  )
})

test_that("a formula fit works on the user's scale, whatever the units", {
  model <- fit(compile(net_mlp(), metrics = "mae"), mpg ~ wt + hp, mtcars, epochs = 1, seed = 1)
  expect_equal(
    evaluate(model, mtcars)[["mae"]],
    mean(abs(predict(model, mtcars) - mtcars$mpg)),
    tolerance = 1e-5
  )
  wild <- transform(mtcars, wt = wt * 1e9 + 1e12, mpg = mpg * 1e-6)
  rescaled <- fit(net_mlp(), mpg ~ wt + hp, wild, epochs = 1, seed = 1)
  expect_close(predict(rescaled, wild) * 1e6, predict(model, mtcars), 0.01)
})

test_that("labels come back as they went in, and accuracy counts them", {
  model <- fit(
    compile(net_mlp(), metrics = "accuracy"),
    Species ~ .,
    iris,
    validation_split = 0.3,
    seed = 1
  )
  labels <- predict(model, iris[5:1], type = "class")
  expect_identical(levels(labels), levels(iris$Species))
  expect_equal(evaluate(model, iris)[["accuracy"]], mean(labels == iris$Species))
  # The last rows are all of one species, so this needs rows held out at random.
  expect_gt(model$history$val_accuracy[10], 0.85)
  expect_type(predict(fit(net_linear(), am == 1 ~ wt, mtcars), mtcars, type = "class"), "logical")
})

test_that("new data keep a row for each row", {
  model <- fit(net_linear(), breaks ~ tension + poly(as.integer(wool), 1), warpbreaks, seed = 1)
  all_rows <- predict(model, warpbreaks)
  expect_identical(predict(model, warpbreaks[54, ]), all_rows[54, , drop = FALSE])
  expect_identical(dim(predict(model, warpbreaks[0, ])), c(0L, 1L))
  gappy <- transform(warpbreaks, tension = replace(as.character(tension), 2, NA))
  expect_identical(predict(model, gappy), replace(all_rows, 2, NA))
  expect_refusal(predict(model, transform(warpbreaks, tension = "X")), "tension.*\"X\"")
  expect_refusal(predict(model, warpbreaks[1:2]), "lacks the column `tension`")
})

test_that("a fit drags no environment along", {
  model <- local({
    ballast <- runif(1e6)
    degree <- length(ballast) / 5e5
    fit(net_linear(), mpg ~ poly(wt, degree), mtcars, seed = 1)
  })
  expect_lt(length(serialize(model, NULL)), 2e4)
  expect_close(predict(model, mtcars), fitted(lm(mpg ~ poly(wt, 2), mtcars)), 0.01)
})

test_that("layer outputs and the summary follow the layers", {
  network <- net_sequential(c(4, 4, 2)) |>
    layer_max_pooling_2d(name = "pool") |>
    layer_flatten() |>
    layer_dense(3, "relu")
  expect_equal(summary(network)$parameters, c(0, 0, 27))
  expect_output(print(network), "pool.*\\(2, 2, 2\\).*Total: 27")
  x <- random_array(5, 4, 4, 2)
  session <- session_open(network, seed = 1)
  outputs <- layer_outputs(session, x)
  expect_named(outputs, c("pool", "flatten", "dense"))
  expect_close(outputs$pool[3, 1, 2, 2], max(x[3, 1:2, 3:4, 2]), 1e-6)
  expect_identical(outputs$flatten, array_reshape(outputs$pool, c(5, 8)))
  expect_identical(outputs$dense, predict(session_snapshot(session), x))
})

test_that("batch normalisation survives a last batch of one row", {
  data <- toy_data(33)
  network <- net_sequential() |>
    layer_dense(4) |>
    layer_batch_normalization() |>
    layer_dense(1) |>
    compile("adam", "mse")
  expect_true(all(is.finite(predict(fit(network, data$x, data$y, seed = 1), data$x))))
})

test_that("every metric reads a factor as it reads its one-hot matrix", {
  network <- compile(
    layer_dense(net_sequential(), 3, "softmax"),
    "sgd",
    "categorical_crossentropy",
    c("mse", "mae", "huber", "binary_accuracy", "poisson")
  )
  train <- function(y) fit(network, iris[1:4], y, epochs = 2, seed = 1)$history
  expect_identical(train(iris$Species), train(to_categorical(iris$Species)))
})

test_that("the columns of a data frame are matched by name", {
  model <- fit(net_mlp(), iris[1:4], iris$Species, seed = 1)
  expect_identical(predict(model, iris[5:1]), predict(model, iris[1:4]))
  expect_identical(
    evaluate(model, iris[4:1], iris$Species),
    evaluate(model, iris[1:4], iris$Species)
  )
})

test_that("a fit that goes on keeps its validation rows and its response's scale", {
  frozen <- compile(net_mlp(), optimizer_sgd(0))
  model <- fit(frozen, mpg ~ wt, mtcars, epochs = 1, validation_split = 0.3, seed = 1)
  losses <- fit(
    model,
    mpg ~ wt,
    mtcars,
    epochs = 1,
    validation_split = 0.3,
    seed = 2
  )$history$val_loss
  expect_identical(losses[2], losses[1])
  expect_refusal(compile(model, loss = "poisson"), "standardised")
})

test_that("a shuffled epoch takes each row once, also of more rows than the cache holds", {
  set.seed(12)
  for (rows in c(1, 2, 77, 70001)) {
    x <- random_array(rows, 3)
    y <- rnorm(rows)
    network <- layer_dense(net_sequential(), 1, use_bias = FALSE) |>
      compile(optimizer_sgd(0), "mse") |>
      set_weights(list(matrix(1:3)))
    chosen <- list(seq_len(rows), rev(seq(1, rows, 2)))
    fits <- fit_many(network, x, y, rows = chosen, epochs = 2, precision = "double", workers = 1)
    for (i in 1:2) {
      expect_close(fits[[i]]$history$loss, rep(mean((x %*% 1:3 - y)[chosen[[i]]]^2), 2), 1e-10)
    }
  }
})
