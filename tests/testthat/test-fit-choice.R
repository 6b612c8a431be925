rmse <- function(predicted, observed) sqrt(mean((c(predicted) - observed)^2))

# A trend, a threshold and a skewed predictor, with noise of 0.2.
stepped_table <- function(rows, seed) {
  withr::with_seed(seed, {
    data <- data.frame(a = runif(rows, -1, 1), b = runif(rows, -1, 1), c = exp(2 * rnorm(rows)))
    data$truth <- 2 * data$a + (data$b > 0.3) + tanh(log(data$c)) / 2
    transform(data, y = truth + rnorm(rows, sd = 0.2))
  })
}

stepped <- stepped_table(600, 1)
chosen <- fit(net_mlp(), y ~ a + b + c, stepped, seed = 1)

test_that("a chosen network finds a threshold and a skewed effect, and its trend goes on", {
  test <- stepped_table(2000, 2)
  expect_lt(rmse(predict(chosen, test), test$truth), 0.12)
  far <- predict(chosen, data.frame(a = c(5, 15), b = 0, c = 1))
  expect_close(diff(c(far)) / 10, 2, 0.15)
})

test_that("it is an ordinary fit", {
  expect_gt(nrow(chosen$history), 0)
  expect_equal(sum(chosen$choice$table$share), 1)
  expect_output(print(summary(chosen)), "Chosen from [0-9]+ candidates")
  expected <- predict(chosen, stepped)
  expect_identical(predict(unserialize(serialize(chosen, NULL)), stepped), expected)
  expect_identical(predict(set_weights(chosen, get_weights(chosen)), stepped), expected)
  session <- session_open(chosen)
  expect_identical(predict(session, stepped), expected)
  session_close(session)
  further <- fit(chosen, y ~ a + b + c, stepped, epochs = 2)
  expect_identical(nrow(further$history), nrow(chosen$history) + 2L)
  expect_lt(evaluate(further, stepped)[["loss"]], 1.1 * evaluate(chosen, stepped)[["loss"]])
  expect_false(identical(get_weights(further), get_weights(chosen)))
})

test_that("threads, a checkpoint and a lone fit give the same bits", {
  folder <- withr::local_tempdir()
  many <- function(...) fit_many(net_mlp(), dist ~ speed, cars, seed = 3:4, ...)
  fits <- many(workers = 2, checkpoint = folder)
  expect_identical(many(workers = 1, checkpoint = folder), fits)
  expect_identical(fit(net_mlp(), dist ~ speed, cars, seed = 4), fits[[2]])
})

test_that("on noise it does about as well as a constant, for numbers and for labels", {
  set.seed(3)
  data <- data.frame(random_array(2150, 8), y = rnorm(2150))
  train <- 1:150
  model <- fit(net_mlp(), y ~ ., data[train, ], seed = 1)
  expect_lt(rmse(predict(model, data[-train, ]), data$y[-train]), 1.04 * sd(data$y[-train]))
  data$y <- data$y > 0
  model <- fit(net_mlp(), y ~ ., data[train, ], seed = 1)
  chances <- predict(model, data[-train, ])
  expect_lt(-mean(dbinom(data$y[-train], 1, chances, log = TRUE)), 1.04 * log(2))
})

test_that("a mistyped value in one of several collinear columns does bounded harm", {
  set.seed(4)
  size <- rnorm(500)
  data <- data.frame(a = size, b = size + rnorm(500, sd = 0.1), c = rnorm(500))
  expect_identical(unname(entangled_columns(as.matrix(data))), 1:2)
  data$y <- 2 * size + sin(3 * size) + data$c + rnorm(500, sd = 0.1)
  model <- fit(net_mlp(), y ~ ., data, seed = 1)
  expect_lt(abs(predict(model, data.frame(a = 100, b = 0, c = 0))), 30)
})

test_that("a long tail is followed only where the effect goes on", {
  set.seed(7)
  x <- scale(cbind(exp(2 * rnorm(500)), exp(2 * rnorm(500)), rnorm(500)))
  y <- x[, 1] + rank(x[, 2]) / 500 + x[, 3] + rnorm(500, sd = 0.1)
  expect_identical(levelling_columns(x, matrix(y), apply(x, 2, quantile, 0:100 / 100)), 2L)
})

test_that("what the user set stays as given", {
  model <- fit(net_mlp(c(5, 3), "tanh"), mpg ~ wt + hp, mtcars, seed = 1)
  expect_identical(summary(model)$parameters, c(15, 18, 4))
  expect_identical(summary(model)$activation, c("tanh", "tanh", "linear"))
  expect_identical(sum(model$choice$table$share == 1), 1L)
  set <- fit(net_mlp(activation = "tanh", penalty = 2, skip = FALSE), mpg ~ wt, mtcars, seed = 1)
  expect_match(set$choice$table$candidate, "^64-64 tanh.*penalty 2")
})

test_that("a call that says how to train chooses nothing", {
  fixed <- fit(net_mlp(16, "silu", penalty = 0.1), mpg ~ wt, mtcars, epochs = 3, seed = 1)
  open <- fit(net_mlp(), mpg ~ wt, mtcars, epochs = 3, seed = 1)
  expect_null(open$choice)
  expect_identical(get_weights(open), get_weights(fixed))
  expect_null(fit(net_mlp(), as.matrix(mtcars["wt"]), mtcars$mpg, seed = 1)$choice)
  expect_null(fit(net_mlp(), mpg ~ wt, mtcars[1:6, ], seed = 1)$choice)
})

test_that("rows without weight teach it nothing", {
  spoilt <- transform(stepped[1:300, ], y = ifelse(seq_along(y) > 200, -y, y))
  model <- fit(net_mlp(), y ~ a + b + c, spoilt, sample_weight = rep(1:0, c(200, 100)), seed = 1)
  expect_lt(rmse(predict(model, stepped), stepped$truth), 0.2)
})

test_that("several responses, rare labels and constant columns are taken", {
  both <- fit(net_mlp(), cbind(mpg, hp) ~ wt + one, cbind(mtcars, one = 1), seed = 1)
  expect_gt(min(diag(cor(predict(both, cbind(mtcars, one = 1)), mtcars[c("mpg", "hp")]))), 0.6)
  rare <- iris[c(1:40, 51:90, 101), ]
  model <- fit(net_mlp(), Species ~ ., rare, seed = 1)
  expect_close(rowSums(predict(model, rare)), rep(1, 81), 1e-5)
  expect_gt(mean(predict(model, rare, type = "class") == rare$Species), 0.97)
})

test_that("a factor with many levels is looked up, and its effects are shrunk", {
  set.seed(5)
  effects <- rnorm(300)
  data <- data.frame(item = factor(sample(300, 1500, TRUE)), x = rnorm(1500))
  truth <- effects[as.integer(as.character(data$item))] + data$x
  data$y <- truth + rnorm(1500)
  model <- fit(net_mlp(), y ~ item + x, data, seed = 1)
  expect_identical(model$input_shape, 2L)
  expect_lt(rmse(predict(model, data), truth), rmse(fitted(lm(y ~ item + x, data)), truth))
  expect_warning(
    new <- predict(model, data.frame(item = c("new", NA), x = 0)),
    "average level",
    class = "nnmix_column"
  )
  expect_lt(abs(new[1]), 0.3)
  expect_true(is.na(new[2]))
  expect_identical(nrow(predict(model, data[0, ])), 0L)
  expect_identical(fit(net_mlp(), y ~ item, data[1:400, ], seed = 1)$input_shape, 2L)
})

test_that("a sparse matrix trains and predicts as its dense copy does", {
  skip_without("Matrix")
  set.seed(6)
  x <- Matrix::rsparsematrix(90, 25, 0.1)
  y <- rnorm(90)
  train <- function(x) fit(toy_network(), x, y, epochs = 2, validation_split = 0.2, seed = 1)
  dense <- train(as.matrix(x))
  expect_close(get_weights(train(x)), get_weights(dense), 1e-6)
  for (form in list(x, methods::as(x, "TsparseMatrix"), x != 0, Matrix::Diagonal(25))) {
    expect_close(predict(dense, form), predict(dense, as.matrix(form)), 1e-6)
  }
  expect_equal(evaluate(dense, x, y), evaluate(dense, as.matrix(x), y))
  expect_lt(object.size(array_data(x, y, NULL, sparse = TRUE)$x), object.size(as.matrix(x)) / 3)
  x[7, 3] <- NA
  expect_refusal(train(x), "row 7")
})

test_that("each job of fit_many() can have its own epochs and batch size", {
  data <- toy_data(60)
  fits <- fit_many(toy_network(), data$x, data$y, epochs = 1:2, batch_size = c(8, 20), workers = 2)
  alone <- fit(toy_network(), data$x, data$y, epochs = 2, batch_size = 20, seed = fits[[2]]$seed)
  expect_identical(fits[[2]], alone)
  expect_identical(nrow(fits[[1]]$history), 1L)
  expect_refusal(fit_many(toy_network(), data$x, data$y, epochs = 1:2, seed = 1:3), "`epochs` has")
  expect_refusal(fit_many(toy_network(), data$x, data$y, epochs = c(1, -1)), "epochs")
})

test_that("select_network() drops a clear loser, and refits the best on all rows", {
  data <- transform(stepped, y = y + 3 * b^2)
  networks <- list(line = net_linear(), curve = net_mlp(8, "tanh", penalty = 0.1))
  select <- function(workers) select_network(networks, y ~ a + b, data, seed = 1, workers = workers)
  selection <- select(1)
  expect_identical(selection$table$chosen, c(FALSE, TRUE))
  expect_identical(selection$table$folds, c(1L, 5L))
  expect_identical(selection$best, fit(networks$curve, y ~ a + b, data, seed = 1))
  expect_identical(select(2), selection)
  expect_output(print(selection), "Chosen: curve")
})

test_that("its held-out loss is that of leaving each fold out by hand", {
  selection <- select_network(list(net_linear()), mpg ~ wt, mtcars, folds = 4, seed = 2)
  data <- training_data(mpg ~ wt, mtcars, NULL, NULL, NULL, NULL)
  fold <- network_folds(data, 1:32, 4, 2L)
  errors <- lapply(1:4, function(j) {
    predict(lm(mpg ~ wt, mtcars[fold != j, ]), mtcars[fold == j, ]) - mtcars$mpg[fold == j]
  })
  expect_close(selection$table$held_out, mean(unlist(errors)^2), 1e-2)
})

test_that("select_network() says what is wrong", {
  expect_refusal(select_network(list(), mpg ~ wt, mtcars), "one or more networks")
  expect_refusal(select_network(list(chosen), mpg ~ wt, mtcars), "no fits")
  expect_refusal(select_network(list(net_linear()), mpg ~ wt, mtcars, folds = 30), "too few")
  different <- list(net_linear(), compile(net_linear(), loss = "mae"))
  expect_refusal(select_network(different, mpg ~ wt, mtcars), "different losses")
})
