test_that("optimisers follow their formulas, with every option", {
  x <- cbind(c(1, 2, -1), c(0.5, -1, 2))
  y <- c(3, -2, 1)
  expect_rule <- function(optimizer, rule) {
    w <- c(0.3, -0.2)
    slots <- list2env(list(m = 0, v = 0, extra = 0))
    for (t in 1:6) {
      w <- rule(w, drop(2 * crossprod(x, x %*% w - y)) / 3, t, slots)
    }
    model <- layer_dense(net_sequential(), 1, use_bias = FALSE) |>
      compile(optimizer, "mse") |>
      set_weights(list(matrix(c(0.3, -0.2)))) |>
      fit(x, y, epochs = 6, precision = "double")
    expect_close(get_weights(model), w, 1e-12)
  }
  expect_rule(optimizer_sgd(0.1, 0.8), function(w, g, t, s) w + (s$m <- 0.8 * s$m - 0.1 * g))
  expect_rule(optimizer_sgd(0.1, 0.8, TRUE), function(w, g, t, s) {
    s$m <- 0.8 * s$m - 0.1 * g
    w + 0.8 * s$m - 0.1 * g
  })
  expect_rule(optimizer_sgd(0.1, decay = 0.5), function(w, g, t, s) w - 0.1 / (0.5 + 0.5 * t) * g)
  expect_rule(optimizer_sgd(0.1, weight_decay = 0.5), function(w, g, t, s) 0.95 * w - 0.1 * g)
  expect_rule(optimizer_sgd(0.1, clipvalue = 1), function(w, g, t, s) {
    w - 0.1 * pmin(pmax(g, -1), 1)
  })
  clipped <- function(w, g, t, s) w - 0.1 * g / max(1, sqrt(sum(g^2)))
  expect_rule(optimizer_sgd(0.1, clipnorm = 1), clipped)
  expect_rule(optimizer_sgd(0.1, global_clipnorm = 1), clipped)
  expect_rule(optimizer_rmsprop(0.1, momentum = 0.5, centered = TRUE), function(w, g, t, s) {
    s$v <- 0.9 * s$v + 0.1 * g^2
    s$extra <- 0.9 * s$extra + 0.1 * g
    w - (s$m <- 0.5 * s$m + 0.1 * g / sqrt(s$v - s$extra^2 + 1e-7))
  })
  expect_rule(optimizer_adam(0.3, beta_2 = 0.5, amsgrad = TRUE), function(w, g, t, s) {
    s$m <- 0.9 * s$m + 0.1 * g
    s$v <- 0.5 * s$v + 0.5 * g^2
    s$extra <- pmax(s$extra, s$v)
    w - 0.3 * sqrt(1 - 0.5^t) / (1 - 0.9^t) * s$m / (sqrt(s$extra) + 1e-7)
  })
})

test_that("L-BFGS on net_linear() reaches lm(), glm() and multinom()", {
  exact <- function(network, formula, data) {
    fit(network, formula, data, precision = "double", seed = 1)
  }
  expect_close(
    predict(exact(net_linear(), mpg ~ wt + factor(cyl), mtcars), mtcars),
    fitted(lm(mpg ~ wt + factor(cyl), mtcars)),
    1e-5
  )
  expect_close(
    predict(exact(net_linear(), am == 1 ~ wt, mtcars), mtcars),
    fitted(glm(am ~ wt, binomial, mtcars)),
    1e-6
  )
  expect_close(
    predict(exact(compile(net_linear(), loss = "poisson"), breaks ~ ., warpbreaks), warpbreaks),
    fitted(glm(breaks ~ ., poisson, warpbreaks)),
    1e-4
  )
  expect_close(
    predict(exact(net_linear(), Species ~ Sepal.Width, iris), iris),
    fitted(nnet::multinom(Species ~ Sepal.Width, iris, trace = FALSE, reltol = 1e-14)),
    1e-5
  )
})

test_that("net_mlp()'s penalty is on the scale of the summed loss", {
  data <- toy_data(50)
  model <- fit(net_mlp(3, penalty = 2), data$x, data$y, epochs = 1, seed = 1, precision = "double")
  squares <- sum(unlist(get_weights(model)[c(1, 3)])^2)
  expect_close(
    model$history$loss,
    (sum((predict(model, data$x) - data$y)^2) + 2 * squares) / 50,
    1e-12
  )
})

test_that("initialisers have Keras's variances", {
  draw <- function(name) {
    get_weights(session_open(layer_dense(net_sequential(300), 100, kernel_initializer = name), 1))[[
      1
    ]]
  }
  variances <- c(glorot = 2 / 400, he = 2 / 300, lecun = 1 / 300)
  for (scheme in names(variances)) {
    for (name in paste0(scheme, c("_uniform", "_normal"))) {
      expect_close(mean(draw(name)^2) / variances[[scheme]], 1, 0.03)
    }
  }
  expect_close(sd(draw("random_normal")), 0.05, 0.001)
  expect_close(crossprod(draw("orthogonal")), diag(100), 1e-5)
})

test_that("a frozen layer keeps its weights", {
  data <- toy_data()
  for (optimizer in c("adamw", "lbfgs")) {
    network <- net_sequential(4) |>
      layer_dense(3, trainable = FALSE) |>
      layer_dense(1) |>
      compile(optimizer, "mse")
    weights <- function(epochs) get_weights(fit(network, data$x, data$y, epochs = epochs, seed = 1))
    expect_identical(weights(2)[1:2], weights(0)[1:2])
    expect_false(identical(weights(2)[3], weights(0)[3]))
  }
})

test_that("a large layer that is updated a piece at a time takes the very same steps", {
  set.seed(9)
  x <- random_array(150, 210)
  y <- rnorm(150)
  for (optimizer in list(optimizer_sgd, optimizer_rmsprop, optimizer_adamw)) {
    train <- function(...) {
      net_sequential() |>
        layer_dense(130, "relu") |>
        layer_dense(131, "tanh") |>
        layer_dense(1) |>
        compile(optimizer(...), "mse") |>
        fit(x, y, epochs = 2, batch_size = 70, seed = 1)
    }
    # Clipping needs the whole gradient first, even if it changes none of it.
    expect_identical(get_weights(train()), get_weights(train(clipvalue = 1e30)))
  }
})

test_that("Adam keeps to its formula over many steps, at any scale, and resumes to the bit", {
  set.seed(10)
  scales <- 10^seq(-8, 8, length.out = 37)
  start <- rnorm(37) / scales
  x <- diag(scales)
  w <- start
  m <- v <- 0
  for (t in 1:200) {
    g <- 2 * scales * (scales * w - 50) / 37
    m <- 0.9 * m + 0.1 * g
    v <- 0.999 * v + 0.001 * g^2
    w <- w - 1e-9 * sqrt(1 - 0.999^t) / (1 - 0.9^t) * m / (sqrt(v) + 1e-7)
  }
  network <- layer_dense(net_sequential(), 1, use_bias = FALSE) |>
    compile(optimizer_adam(1e-9), "mse") |>
    set_weights(list(matrix(start)))
  for (precision in c("single", "double")) {
    train <- function(object, steps) {
      fit(
        object,
        x,
        rep(50, 37),
        steps = steps,
        batch_size = 37,
        shuffle = FALSE,
        precision = precision
      )
    }
    whole <- get_weights(train(network, 200))
    expect_close(whole[[1]] / w, rep(1, 37), if (precision == "single") 2e-5 else 1e-12)
    expect_identical(get_weights(train(train(train(network, 63), 38), 99)), whole)
  }
})

test_that("AdamW has keras3's name too", {
  expect_identical(optimizer_adam_w(0.01, 0.1), optimizer_adamw(0.01, weight_decay = 0.1))
})
