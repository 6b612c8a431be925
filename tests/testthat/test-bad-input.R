test_that("wrong shapes are named", {
  data <- toy_data()
  fixed <- compile(layer_dense(net_sequential(3), 1), "sgd", "mse")
  expect_refusal(fit(fixed, data$x, data$y), "shape \\(3\\).*shape \\(4\\)")
  expect_refusal(fit(toy_network(), data$x, data$y[-1]), "200 rows.*199")
  expect_refusal(fit(toy_network(), data$x, cbind(data$y, 1)), "must have shape \\(1\\)")
  expect_refusal(fit(toy_network(), data$x, data$y, sample_weight = 1:3), "sample_weight")
  expect_refusal(fit(toy_network(), data$x[0, ], numeric()), "no rows")
  expect_refusal(set_weights(fixed, list(matrix(0, 1, 3), 0)), "weights\\[\\[1\\]\\].*\\(3, 1\\)")
  expect_refusal(layer_conv_2d(net_sequential(9), 2, 3), "takes images")
  expect_refusal(layer_conv_2d(net_sequential(c(2, 2, 1)), 2, 3), "larger than its input")
  expect_refusal(layer_reshape(net_sequential(9), c(2, -1)), "9 values")
  expect_refusal(
    layer_residual(net_sequential(9), layer_dense(net_sequential(), 2)),
    "cannot be added"
  )
})

test_that("missing and infinite values are placed", {
  data <- toy_data()
  expect_refusal(fit(toy_network(), replace(data$x, 207, NA), data$y), "missing.*row 7, column 2")
  expect_refusal(fit(toy_network(), data$x, replace(data$y, 3, Inf)), "`y`.*infinite.*row 3")
  expect_refusal(fit(toy_network(), replace(data$x, 1, 1e300), data$y), "single precision")
  expect_refusal(fit(toy_network(), matrix(c(1L, NA)), 1:2), "missing.*row 2")
  expect_refusal(fit(net_mlp(), mpg ~ log(am), mtcars), "infinite.*row 4, column `log\\(am\\)`")
  expect_refusal(fit(net_mlp(), Ozone ~ Wind, airquality, na.action = na.fail), "37 rows.*`Ozone`")
  expect_warning(
    fit(net_mlp(), Ozone ~ Wind, airquality, epochs = 1),
    "37 rows",
    class = "nnmix_warning"
  )
})

test_that("labels out of range are named", {
  classifier <- function(units, activation, loss) {
    compile(layer_dense(net_sequential(), units, activation), loss = loss)
  }
  x <- matrix(1:3)
  sparse <- classifier(3, "softmax", "sparse_categorical_crossentropy")
  expect_refusal(fit(sparse, x, 1:3), "from 0 to 2.*has 3 in row 3")
  expect_refusal(fit(sparse, x, c(0, 0.5, 1)), "whole")
  expect_refusal(fit(sparse, x, c("a", "b", "a")), "2 labels.*3 output units")
  expect_refusal(
    fit(classifier(3, "softmax", "categorical_crossentropy"), x, 0:2),
    "to_categorical"
  )
  expect_refusal(fit(classifier(1, "sigmoid", "binary_crossentropy"), x, 0:2), "from 0 to 1")
  expect_refusal(fit(classifier(1, "softplus", "poisson"), x, -1:1), "not negative")
  expect_refusal(fit(toy_network(), x, factor(1:3)), "holds labels")
})

test_that("a diverging loss is an error that says what to do", {
  data <- toy_data()
  network <- toy_network(optimizer = optimizer_sgd(1e6))
  expect_error(
    fit(network, data$x, data$y, seed = 1),
    "diverged.*learning rate",
    class = "nnmix_diverged"
  )
})

test_that("bad arguments are named", {
  expect_refusal(layer_dense(net_sequential(), 2.5), "`units`")
  expect_refusal(layer_dense(net_sequential(), 2, "rellu"), "`activation`.*rellu")
  expect_refusal(layer_dropout(net_sequential(), 1), "`rate`")
  expect_refusal(optimizer_sgd(-1), "`learning_rate`")
  expect_refusal(compile(net_mlp(dropout = 0.5), "lbfgs"), "dropout")
  expect_refusal(fit(net_mlp(), mpg ~ wt, mtcars, seed = "a"), "`seed`")
  expect_refusal(fit_many(net_mlp(), mpg ~ wt, mtcars, workers = 0), "`workers`")
  expect_refusal(session_open(layer_dense(net_sequential(1e5), 1e5)), "10,000,100,000 weights")
  text <- transform(mtcars, wt = sub(".", ",", wt, fixed = TRUE))
  expect_refusal(fit(net_mlp(), mpg ~ wt, text), "`wt` is text that looks like numbers")
})
