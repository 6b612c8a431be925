# A trend, and noise whose spread rises and falls fiftyfold along `b`.
fanning <- function(rows, seed) {
  withr::with_seed(seed, {
    data <- data.frame(a = runif(rows, -1, 1), b = runif(rows, -1, 1))
    transform(data, y = 3 * a + sin(3 * b) + rnorm(rows, sd = 0.1 * exp(2 * sin(4 * b))))
  })
}

train <- fanning(300, 1)
fresh <- fanning(1000, 2)
fit_fanning <- function(...) fit_mixture(y ~ ., train, 2, gate = ~., restarts = 2, seed = 1, ...)
folder <- withr::local_tempdir()
m <- fit_fanning(workers = 2, checkpoint = folder)

test_that("the loss of a shared body is the mixture's, and so is its gradient", {
  set.seed(1)
  x <- random_array(21, 9) / 2
  y <- random_array(21, 1)
  network <- layer_dense(net_sequential(9), 9, use_bias = FALSE)
  specification <- network_specification(bind_shape(network, 9L), FALSE)
  specification[c("loss", "optimizer", "precision")] <- list(
    list(name = "gaussian_mixture"),
    optimizer_sgd(1),
    "double"
  )
  by_hand <- function(kernel) {
    out <- x %*% matrix(kernel, 9)
    shares <- prop.table(exp(out[, 7:9]), 1)
    -mean(log(rowSums(shares * dnorm(c(y), out[, 1:3], exp(out[, 4:6])))))
  }
  kernel <- c(diag(9))
  core <- list(
    specification = specification,
    state = list(seed = 1, weights = kernel),
    plan = list(epochs = 1, batch_size = 21, shuffle = FALSE)
  )
  result <- execute_jobs("fits", list(x = x, y = y), list(list(core = core)), 1)[[1]]
  expect_close(result$history$loss, by_hand(kernel), 1e-10)
  slopes <- apply(diag(81) * 1e-6, 2, function(by) by_hand(kernel + by) - by_hand(kernel - by))
  expect_close(kernel - result$state$weights, slopes / 2e-6, 1e-7)
})

test_that("a shared body wins where the spread varies, and its figures are honest", {
  expect_identical(m$starts$kind[m$starts$status == "best"], "shared body")
  oracle <- with(fresh, mean(dnorm(y, 3 * a + sin(3 * b), 0.1 * exp(2 * sin(4 * b)), log = TRUE)))
  score <- c(logLik(m, fresh)) / 1000
  expect_gt(score, oracle - 0.25)
  expect_close(m$held_out[["mixture"]], score, 0.2)
  # There is one class in truth, and the yardstick has the same freedom.
  expect_lt(m$held_out[["mixture"]] - m$held_out[["one_class"]], 0.05)
  expect_output(print(summary(m)), "a shared body with 15 members")
  expect_close(diff(predict(m, data.frame(a = c(5, 15), b = 0))) / 10, 3, 0.3)
})

test_that("its density, distribution function, quantiles, mean and draws agree", {
  row <- data.frame(a = 0.2, b = 0.8)
  y <- seq(-8, 10, 0.005)
  density <- exp(predict(m, cbind(row, y = y), "log_density")) * 0.005
  expect_close(sum(density), 1, 1e-3)
  expect_close(sum(density * y), predict(m, row), 1e-3)
  expect_close(cumsum(density) - density / 2, predict(m, cbind(row, y = y), "cdf"), 1e-3)
  limits <- predict(m, row, "quantile", probs = c(0.1, 0.9))
  expect_close(predict(m, cbind(row, y = c(limits)), "cdf"), c(0.1, 0.9), 1e-6)
  draws <- simulate(m, seed = 1, newdata = row[rep(1, 4000), ])[[1]]
  expect_close(ecdf(draws)(limits), c(0.1, 0.9), 0.02)
  expect_identical(dim(predict(m, fresh[0, ], "component")), c(0L, 2L))
})

test_that("its parts are ordinary fits, and its accessors keep their shape", {
  means <- predict(m, fresh, "component")
  expect_close(
    cbind(predict(get_expert(m, 1), fresh), predict(get_expert(m, 2), fresh)),
    means,
    1e-4
  )
  expect_close(predict(get_gate(m), fresh), predict(m, fresh, "gate"), 1e-5)
  swapped <- reorder_classes(open_mixture(m), 2:1)
  expect_close(predict(swapped, fresh, "posterior"), predict(m, fresh, "posterior")[, 2:1], 1e-5)
  squares <- (train$y - predict(m, type = "component"))^2
  posterior <- predict(m, type = "posterior")
  expect_close(log(sigma(m)), log(colSums(squares * posterior) / colSums(posterior)) / 2, 0.4)
  expect_true(all(sigma(m) %in% tidy(m)$estimate))
  expect_gte(m$shares[1], m$shares[2])
  withr::local_pdf(NULL)
  expect_no_error(plot(m))
  expect_no_error(plot(m, type = "trace"))
})

test_that("a checkpoint gives the same bits, and a bootstrap refits the body", {
  resumed <- expect_silent(fit_fanning(workers = 1, checkpoint = folder))
  expect_identical(resumed[names(m) != "call"], m[names(m) != "call"])
  refits <- function(workers) bootstrap_mixture(m, 2, seed = 1, workers = workers)$fits
  fits <- refits(1)
  expect_identical(refits(2), fits)
  expect_true(open_mixture(fits[[1]])$spread_output)
  expect_gt(cor(predict(fits[[1]], fresh), predict(m, fresh)), 0.98)
})

test_that("it is searched for after EM, whose last stages it then replaces", {
  expect_identical(fit_fanning(workers = 1)[names(m) != "call"], m[names(m) != "call"])
  after_em <- m$stages[-seq_len(match("audit", m$stages))]
  expect_identical(utils::tail(after_em, 2), c("body.body_members", "body_yardstick"))
  expect_false(any(c("finish", "refit") %in% m$stages))
})

test_that("whatever the user sets rules it out", {
  allowed <- function(..., data = train, gate = ~., dispersion = NULL) {
    given <- list(formula = y ~ ., data = data, gate = gate, dispersion = dispersion)
    defaults <- list(expert = net_mlp(), control = mixture_control(), fixed_effects = FALSE)
    given <- c(given, list(...), defaults[!names(defaults) %in% ...names()])
    isTRUE(specify_mixture(read_mixture_formula(given, emptyenv()), given, 2)$model$may_share_body)
  }
  expect_true(allowed())
  expect_false(allowed(dispersion = "constant"))
  expect_false(allowed(gate = ~a))
  expect_false(allowed(expert = net_mlp(8)))
  expect_false(allowed(gate_net = net_linear()))
  expect_false(allowed(family = "student"))
  expect_false(allowed(control = mixture_control(tune = FALSE)))
  expect_false(allowed(data = transform(train, y = round(y))))
})
