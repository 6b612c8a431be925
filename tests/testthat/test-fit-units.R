# Units whose own effect has variance 1, and rows with a variance of 0.16 about it. No model can
# have an expected loss below 1.16 on new units.
unit_table <- function(units, each = 8, seed = 1) {
  withr::local_seed(seed)
  own <- data.frame(id = seq_len(units), matrix(rnorm(4 * units), units))
  own$y <- own$X1 + rnorm(units)
  rows <- own[sample(rep(seq_len(units), each)), ]
  rows$y <- rows$y + rnorm(nrow(rows), sd = 0.4)
  rows
}
squared_error <- function(model, data) mean((predict(model, data) - data$y)^2)
figures <- function(message) {
  as.double(regmatches(message, gregexpr("(?<=is |but )[0-9.]+", message, perl = TRUE))[[1]])
}
units <- unit_table(50)
unseen <- unit_table(2000, 1, 2)

test_that("with `| id`, the held-out loss is that of new units, and the fit is as good as lm()", {
  model <- expect_no_warning(fit(net_mlp(), y ~ . | id, units, seed = 1))
  truth <- squared_error(model, unseen[names(unseen) != "id"])
  expect_close(min(model$choice$table$held_out) / truth, 1, 0.35)
  expect_lt(truth, 1.1 * squared_error(lm(y ~ . - id, units), unseen))
  expect_identical(model$blueprint$names, paste0("X", 1:4))
  expect_output(print(model), "400 held-out rows of 50 whole units")
  expect_close(evaluate(model, unseen[-1])[["loss"]], truth, 1e-4)
})

test_that("any spelling of the same units gives the same fit, alone or among many", {
  units <- transform(units, name = paste("unit", id), a = id %/% 10, b = id %% 10)
  network <- net_mlp(3)
  expected <- get_weights(fit(network, y ~ X1 | id, units, seed = 1))
  for (formula in c(y ~ X1 | name, y ~ X1 | factor(id), y ~ X1 | a:b)) {
    expect_identical(get_weights(fit(network, formula, units, seed = 1)), expected)
  }
  many <- fit_many(network, y ~ X1 | id, units, seed = 1:2, workers = 2)
  expect_identical(get_weights(many[[1]]), expected)
})

test_that("folds and `validation_split` part no unit, also when training goes on", {
  data <- training_data(y ~ . | id, units, NULL, NULL, NULL, NULL)
  fold <- network_folds(data, 1:400, 5, 1L)
  expect_identical(tabulate(unique(cbind(fold, units$id))[, 1]), rep(10L, 5))
  model <- fit(net_mlp(3), y ~ . | id, units, epochs = 1, validation_split = 0.2, seed = 1)
  again <- training_data(units, NULL, NULL, NULL, NULL, model$blueprint)
  plan <- new_fit_job(model, again, training_options("fit", validation_split = 0.2), NULL)$core$plan
  expect_length(plan$validation_rows, 80)
  expect_length(intersect(units$id[plan$rows], units$id[plan$validation_rows]), 0)
})

test_that("select_network() scores whole units, and its errors count units", {
  networks <- list(line = net_linear(), wide = net_mlp(32, "tanh", penalty = 0.01))
  table <- select_network(networks, y ~ . | id, units, seed = 1, workers = 1)$table
  expect_identical(table$chosen, c(TRUE, FALSE))
  fold <- network_folds(training_data(y ~ . | id, units, NULL, NULL, NULL, NULL), 1:400, 5, 1L)
  losses <- unsplit(
    lapply(1:5, function(held) {
      line <- lm(y ~ . - id, units[fold != held, ])
      (predict(line, units[fold == held, ]) - units$y[fold == held])^2
    }),
    fold
  )
  expect_close(table$held_out[1], mean(losses), 1e-3)
  expect_close(table$se[1], sd(tapply(losses, units$id, mean)) / sqrt(50), 1e-3)

  found <- caught(select_network(networks, y ~ . - id, units, seed = 1, workers = 1))
  expect_match(found$warnings, "identify 50 clusters")
  expect_close(figures(found$warnings)[1], found$value$table$held_out[2], 0.001)
  expect_gt(figures(found$warnings)[2], 1.16)
})

test_that("the bootstrap and the importance of a fit with `| id` count units", {
  skip_if_not_installed("sandwich")
  model <- fit(net_linear(), y ~ X1 | id, units, seed = 1)
  resampled <- bootstrap_mixture(model, 150, data = units, seed = 1, workers = 1)
  clustered <- sqrt(sandwich::vcovCL(lm(y ~ X1, units), units$id)[2, 2])
  expect_close(marginal_effects(resampled)$std.error / clustered, 1, 0.2)
  error <- function(data) permutation_importance(model, data, seed = 1, workers = 1)$std.error
  expect_gt(error(units), 1.5 * error(units[-1]))

  chosen <- fit(net_mlp(2), y ~ X1 | id, units, seed = 1)
  expect_identical(deparse(formula(chosen)), "y ~ X1 | id")
  refits <- bootstrap_mixture(chosen, 2, data = units, seed = 1, workers = 1)$fits
  expect_lt(refits[[1]]$choice$units, 50)
})

test_that("few, missing or misspelt units are dealt with", {
  expect_identical(fit(net_mlp(2), y ~ X1 | id, unit_table(3, 20), seed = 1)$choice$folds, 3L)
  expect_refusal(select_network(net_linear(), y ~ X1 | id, unit_table(3)), "too few units \\(3\\)")
  expect_refusal(fit(net_mlp(), y ~ X1 | id, unit_table(1, 20)), "only one unit")
  expect_refusal(fit(net_mlp(), y ~ X1 | person, units), "`person`")
  expect_refusal(fit(net_mlp(), y ~ X1 + (1 | id), units), "y ~ x \\| id")
  units$id[3] <- NA
  expect_warning(fit(net_linear(), y ~ X1 | id, units, seed = 1), "missing values, in `id`")
})

test_that("without `| id`, a fit that fails on held-out clusters warns, with both figures", {
  withr::local_seed(1)
  # The units' predictors alone; beside ones that vary within a unit; and rounded.
  varying <- transform(units, visit = ave(id, id, FUN = seq_along), dose = rnorm(400))
  rounded <- transform(varying, X1 = round(X1, 1), X2 = round(9 * X2), X3 = X3 > 0, X4 = cut(X4, 3))
  for (data in list(units, varying, rounded)) {
    found <- caught(fit(net_mlp(), y ~ . - id, data, seed = 1))
    expect_match(found$warnings, "identify (4[5-9]|50) clusters.*y ~ x \\| id")
    table <- found$value$choice$table
    expect_close(figures(found$warnings)[1], table$held_out[which.max(table$share)], 0.001)
    expect_gt(figures(found$warnings)[2], 1)
  }
  labelled <- transform(units, y = factor(y > 0))
  expect_warning(fit(net_mlp(), y ~ . - id, labelled, seed = 1), class = "nnmix_clusters")
})

test_that("a designed experiment, a factor of units and an ordinary table give no warning", {
  withr::local_seed(1)
  design <- expand.grid(a = 1:5, b = 1:5, replicate = 1:6)
  design$y <- sin(design$a) + design$a * design$b / 10 + rnorm(150, sd = 0.2)
  expect_identical(max(predictor_clusters(design[1:2], 1:150)), 25L)
  expect_no_warning(fit(net_mlp(), y ~ a + b, design, seed = 1))
  expect_null(predictor_clusters(transform(units[1:5], id = factor(id)), 1:400))
  ordinary <- data.frame(age = sample(20:70, 500, TRUE), sex = rbinom(500, 1, 0.5), x = rnorm(500))
  expect_null(predictor_clusters(ordinary, 1:500))
})
