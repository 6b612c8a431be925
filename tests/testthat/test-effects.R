# The delta method by brute force, for any function of a peer's coefficients.
delta_peer <- function(peer, effect, covariance = vcov(peer)) {
  beta <- coef(peer)
  gradient <- vapply(
    seq_along(beta),
    function(i) {
      step <- replace(0 * beta, i, 1e-4 * sqrt(covariance[i, i]))
      (effect(beta + step) - effect(beta - step)) / (2 * step[i])
    },
    0
  )
  c(effect(beta), sqrt(drop(gradient %*% covariance %*% gradient)))
}

chicks <- function(formula = weight ~ Time + Diet | Chick, k = 2, ...) {
  linear_mixture(formula, ChickWeight, k, restarts = 3, ...)
}

test_that("effects are in the user's variables, with the errors of a Poisson glm()", {
  data <- transform(mtcars, count = rep(1:2, 16), cyl = factor(cyl))
  formula <- carb ~ poly(wt, 2) + log(hp) + cyl + am + offset(log(gear))
  m <- fit_mixture(formula, data, 1, "poisson", net_linear(), weights = count, seed = 1)
  effects <- marginal_effects(m, robust = FALSE)
  expect_identical(effects$term, c("wt", "hp", "cyl", "cyl", "am"))
  expect_identical(effects$contrast, c("slope", "slope", "6 - 4", "8 - 4", "1 - 0"))
  raw <- ~ wt + I(wt^2) + log(hp) + factor(cyl, c(4, 6, 8)) + am
  peer <- glm(update(raw, carb ~ . + offset(log(gear))), poisson, data, count, epsilon = 1e-12)
  mean_at <- function(b, ...) data$gear * exp(drop(model.matrix(raw, transform(data, ...)) %*% b))
  truths <- list(
    function(b) mean_at(b) * (b[2] + 2 * b[3] * data$wt),
    function(b) mean_at(b) * b[4] / data$hp,
    function(b) mean_at(b, cyl = 6) - mean_at(b, cyl = 4),
    function(b) mean_at(b, cyl = 8) - mean_at(b, cyl = 4),
    function(b) mean_at(b, am = 1) - mean_at(b, am = 0)
  )
  for (i in seq_along(truths)) {
    expected <- delta_peer(peer, function(b) weighted.mean(truths[[i]](b), data$count))
    expect_close(c(effects$estimate[i], effects$std.error[i]) / expected, c(1, 1), 1e-4)
  }
  link <- marginal_effects(m, "am", type = "link", level = 0.9, robust = FALSE)
  expect_close(link[c("conf.low", "conf.high")], confint.default(peer, "am", 0.9), 1e-5)
})

test_that("clustered errors are those of sandwich::vcovCL()", {
  skip_without("sandwich")
  peer <- lm(weight ~ Time + Diet, ChickWeight)
  clustered <- sandwich::vcovCL(peer, ChickWeight$Chick, type = "HC2")
  effects <- marginal_effects(chicks(k = 1), cluster = ~Chick)
  expect_close(effects$estimate, coef(peer)[-1], 1e-6)
  expect_close(effects$std.error, sqrt(diag(clustered))[-1], 1e-5)
})

test_that("classes are weighted by their posterior, and the whole includes the gate", {
  m <- chicks(weight ~ Time + I(Time^2) | Chick, gate = ~ I(Diet == 1))
  posterior <- predict(m, type = "posterior")
  time <- colSums(posterior * ChickWeight$Time) / colSums(posterior)
  rows <- matrix(0, 2, length(coef(m)))
  rows[1, 2:3] <- c(1, 2 * time[1])
  rows[2, 5:6] <- c(1, 2 * time[2])
  effects <- marginal_effects(m, "Time")
  expect_identical(effects$class, c(1:2, NA))
  expect_close(effects$estimate[1:2], rows %*% coef(m), 1e-4)
  expect_close(effects$std.error[1:2], sqrt(diag(rows %*% vcov(m) %*% t(rows))), 1e-5)
  gap <- marginal_effects(m, "Time", contrast = TRUE)
  expect_identical(c(gap$class, gap$reference), 2:1)
  expect_close(gap$estimate, diff(effects$estimate[1:2]), 1e-9)
  expect_close(gap$std.error^2, diff(rows) %*% vcov(m) %*% t(diff(rows)), 1e-5)

  on_diet <- function(diet, ...) predict(m, transform(ChickWeight, Diet = factor(diet, 1:4)), ...)
  whole <- marginal_effects(m, "Diet")
  expect_identical(whole$class, NA_integer_)
  expect_close(whole$estimate, mean(on_diet(1) - on_diet(2)), 1e-8)
  gate <- marginal_effects(m, part = "gate")
  expected <- delta_peer(m, function(b) plogis(b[7] + b[8]) - plogis(b[7]))
  expect_close(gate[2, c("estimate", "std.error")], expected, 1e-6)
  # Without responses, the rows are weighted by the gate.
  new <- data.frame(Time = c(2, 20), Diet = factor(1:2, 1:4))
  shares <- predict(m, new, "gate")[, 1]
  slopes <- coef(m)[2] + 2 * coef(m)[3] * new$Time
  expect_close(marginal_effects(m, "Time", new)$estimate[1], weighted.mean(slopes, shares), 1e-4)
})

test_that("the whole mixture's error allows for its shares, spreads and shared effects", {
  m <- chicks(weight ~ Time | Chick, family = "lognormal", shared = ~Diet, random = ~1)
  m <- open_mixture(m)
  values <- all_parameters(m)$values
  map <- all_parameters(m)$map
  covariance <- map %*% parameter_covariance(m)$matrix %*% t(map)
  effect <- function(values) {
    moved <- with_parameters(m, values)
    at <- function(diet) predict(moved, transform(ChickWeight, Diet = factor(diet, 1:4)))
    mean(at(3) - at(1))
  }
  expected <- delta_peer(list(coefficients = values), effect, covariance)
  effects <- marginal_effects(m, "Diet")
  expect_close(effects[6, c("estimate", "std.error")] / expected, c(1, 1), 1e-5)
  expect_close(coef(with_parameters(m, values + 0.1)), coef(m) + 0.1, 1e-9)
})

test_that("random effects are integrated out, and fixed effects absorb what is constant", {
  m <- chicks(weight ~ Time | Chick, 1, family = "poisson", random = ~1)
  variance <- tidy(m)$estimate[tidy(m)$term == "sd__(Intercept)"]^2
  means <- exp(coef(m)[1] + coef(m)[2] * ChickWeight$Time + variance / 2)
  expect_equal(marginal_effects(m)$estimate, mean(means) * coef(m)[[2]], tolerance = 1e-4)

  within <- suppressWarnings(chicks(k = 1, fixed_effects = TRUE))
  effects <- marginal_effects(within, robust = FALSE)
  expected <- coef(summary(lm(weight ~ Time + factor(Chick, ordered = FALSE), ChickWeight)))[2, 1:2]
  expect_identical(effects$term, "Time")
  expect_close(effects[c("estimate", "std.error")] / expected, c(1, 1), 2e-3)
  expect_refusal(marginal_effects(within, "Diet"), "absorb")
  grid <- list(Time = mean(ChickWeight$Time) + 0:1)
  centre <- partial_dependence(within, "Time", grid = grid, robust = FALSE)
  expect_close(centre$estimate[1], mean(ChickWeight$weight), 1e-6)
  expect_close(centre$std.error, c(0, effects$std.error), 1e-6)

  serial <- chicks(weight ~ Time | Chick, 1, time = ChickWeight$Time, serial = TRUE)
  expected <- c(coef(serial)[2], sqrt(vcov(serial)[2, 2]))
  expect_close(marginal_effects(serial)[c("estimate", "std.error")], expected, 1e-6)
})

test_that("labels, dates, steps, aliased columns and matrices all have effects", {
  labels <- linear_mixture(Species ~ Sepal.Width, iris, 1)
  effects <- marginal_effects(labels)
  shifted <- function(by) predict(labels, transform(iris, Sepal.Width = Sepal.Width + by))
  expect_identical(effects$outcome, levels(iris$Species))
  expect_close(effects$estimate, colMeans(shifted(1e-5) - shifted(-1e-5)) / 2e-5, 1e-5)

  data <- transform(cars, day = as.Date("2020-01-01") + speed, twice = 2 * speed)
  slope <- coef(lm(dist ~ speed, cars))[[2]]
  expect_close(marginal_effects(linear_mixture(dist ~ day, data, 1))$estimate, slope, 1e-5)
  aliased <- marginal_effects(linear_mixture(dist ~ speed + twice, data, 1))
  expect_equal(aliased$estimate, c(slope, NA), tolerance = 1e-6)
  steps <- marginal_effects(linear_mixture(dist ~ I(speed > 15), cars, 1))
  expect_gt(steps$estimate, slope / 3)
  cylinders <- marginal_effects(linear_mixture(mpg ~ factor(cyl), mtcars, 1), newdata = mtcars[1, ])
  expect_close(cylinders$estimate, coef(lm(mpg ~ factor(cyl), mtcars))[-1], 1e-6)
  x <- as.matrix(mtcars[c("wt", "hp")])
  effects <- marginal_effects(linear_mixture(x, mtcars$mpg, 1))
  expect_close(effects$estimate, coef(lm(mtcars$mpg ~ x))[-1], 1e-6)
})

test_that("blocks of rows add up to the whole", {
  m <- chicks(weight ~ poly(Time, 2) | Chick)
  many <- ChickWeight[rep(seq_len(nrow(ChickWeight)), 250), "Time", drop = FALSE]
  expect_gt(2 * nrow(many), block_cells / 4)
  expect_equal(
    marginal_effects(m, newdata = many),
    marginal_effects(m, newdata = ChickWeight[2]),
    tolerance = 1e-5
  )
})

test_that("partial dependence is the mean prediction, with the errors of glm()", {
  m <- linear_mixture(carb ~ wt * hp, mtcars, 1, family = "poisson")
  peer <- glm(carb ~ wt * hp, poisson, mtcars, epsilon = 1e-12)
  curve <- partial_dependence(m, "wt", grid = list(wt = c(2, 4)), robust = FALSE)
  expected <- delta_peer(peer, function(b) mean(exp(cbind(1, 4, mtcars$hp, 4 * mtcars$hp) %*% b)))
  expect_close(curve[2, c("wt", "estimate", "std.error")], c(4, expected), 1e-5)
  surface <- partial_dependence(m, c("wt", "hp"), grid = 4, robust = FALSE)
  expect_identical(unique(surface$term), "wt:hp")
  expected <- predict(peer, surface, "response", se.fit = TRUE)
  expect_close(surface[c("estimate", "std.error")], expected[1:2], 1e-4)
  both <- partial_dependence(m, c("wt", "hp"), surface = FALSE)
  expect_identical(is.na(both$hp), both$term == "wt")

  mixed <- chicks()
  curves <- partial_dependence(mixed, "Diet", max_rows = Inf)
  means <- predict(mixed, transform(ChickWeight, Diet = factor(2, 1:4)), "component")
  posterior <- predict(mixed, type = "posterior")
  expected <- c(colSums(means * posterior) / colSums(posterior), mean(means %*% mixed$shares))
  expect_close(curves$estimate[curves$Diet == 2], expected, 1e-8)
  expect_close(partial_dependence(mixed, "Diet", max_rows = 100)$estimate, curves$estimate, 1.5)
})

test_that("local effects follow correlated predictors where they lie", {
  data <- withr::with_seed(1, data.frame(a = runif(1000, -1, 1), noise = rnorm(1000, sd = 0.01)))
  data <- transform(data, b = a + rev(noise) * 5, y = a * (a + rev(noise) * 5) + noise)
  m <- linear_mixture(y ~ a * b, data, 1)
  # The slope in `a` is `b`, whose mean given `a` is `a`.
  local <- partial_dependence(m, "a", "local")
  expect_close(local$estimate, local$a^2 / 2 - mean(data$a^2) / 2 + mean(data$y), 0.01)
  expect_lt(diff(range(partial_dependence(m, "a")$estimate)), 0.05)
  straight <- linear_mixture(mpg ~ wt + hp, mtcars, 1)
  grid <- list(wt = range(mtcars$wt))
  expect_equal(
    partial_dependence(straight, "wt", "local", grid = grid),
    partial_dependence(straight, "wt", grid = grid),
    tolerance = 1e-6
  )
})

test_that("importance is the likelihood that theory says a shuffle loses", {
  draw <- function(seed) {
    withr::local_seed(seed)
    data <- data.frame(a = rnorm(1500), b = rnorm(1500), id = rep(1:150, each = 10))
    data$g <- rnorm(150)[data$id]
    first <- (runif(150)[data$id] < plogis(2 * data$g))
    transform(data, y = ifelse(first, a + 20, 0.5 * b) + rnorm(1500))
  }
  m <- linear_mixture(y ~ a + b | id, draw(1), 2, gate = ~g, restarts = 3)
  high <- which.max(coef(m)[c(1, 4)])
  # A shuffle adds 2 * slope^2 to the squared error of a class's rows.
  theory <- (m$shares * (coef(m)[c(2, 5)]^2 + coef(m)[c(3, 6)]^2) / sigma(m)^2)[c(high, 3 - high)]
  for (newdata in list(NULL, draw(2))) {
    found <- permutation_importance(m, newdata, seed = 1, workers = 1)
    of <- function(term, class) found$estimate[found$term == term & found$class %in% class]
    expect_close(c(of("a", high), of("b", 3 - high)) / theory, c(1, 1), 0.2)
    expect_close(c(of("b", high), of("a", 3 - high)), c(0, 0), 0.01)
    expect_gt(found$conf.low[found$part == "gate"], 0)
    expect_close(of("a", NA) / of("a", high), 1, 0.15)
  }
  withr::local_seed(3)
  before <- .Random.seed
  again <- function(workers) permutation_importance(m, repeats = 1, seed = 2, workers = workers)
  expect_identical(again(2), again(1))
  expect_identical(.Random.seed, before)
  expect_refusal(permutation_importance(m, draw(2)[-5]), "`y`")
})

test_that("cross-fitting gives no importance to what a network memorised", {
  data <- withr::with_seed(1, data.frame(a = rnorm(60), b = rnorm(60), y = rnorm(60)))
  expert <- net_mlp(12, "tanh", penalty = 0.01, skip = FALSE)
  control <- mixture_control(folds = 1, max_iterations = 30)
  m <- fit_mixture(y ~ a + b, data, 1, expert = expert, control = control, seed = 1, workers = 1)
  expect_true(all(permutation_importance(m, data, seed = 1)$conf.low > 0))
  expect_true(all(permutation_importance(m, seed = 1, workers = 1)$conf.low < 0))
})

test_that("a plain network is explained, and bootstrapped like lm()", {
  data <- withr::with_seed(1, data.frame(a = rnorm(400), b = rnorm(400), noise = rnorm(400)))
  data <- transform(data, y = 2 * a + noise, side = factor(b > 0, labels = c("no", "yes")))
  model <- fit(net_linear(), y ~ a + side, data, epochs = 2, seed = 1)
  peer <- coef(summary(lm(y ~ a + side, data)))[-1, ]
  expect_close(marginal_effects(model, newdata = data)$estimate, peer[, 1], 1e-3)
  resampled <- bootstrap_mixture(model, 60, data = data, seed = 1, workers = 1)
  effects <- marginal_effects(resampled)
  expect_identical(effects$contrast, c("slope", "yes - no"))
  expect_close(effects$std.error / peer[, 2], c(1, 1), 0.25)
  expect_close(confint(resampled, "a"), confint(lm(y ~ a + side, data), "a"), 0.05)
  band <- predict(resampled, data[1:5, ])
  expect_true(all(band$lower < band$estimate & band$estimate < band$upper))
  for (found in list(
    permutation_importance(model, data, seed = 1),
    permutation_importance(resampled, seed = 1, workers = 1)
  )) {
    expect_close(found$estimate, c(4 * var(data$a) / var(data$noise), 0), 0.5)
  }

  toy <- toy_data()
  model <- fit(toy_network(), toy$x, toy$y, epochs = 3, batch_size = 50, seed = 1)
  again <- function(workers) bootstrap_mixture(model, 3, data = toy, seed = 1, workers = workers)
  expect_identical(again(2), again(1))
  expect_identical(nrow(again(1)$fits[[1]]$history), 3L)
  curve <- partial_dependence(again(1), "x2", grid = list(x2 = 1))
  expect_close(curve$estimate, mean(predict(model, replace(toy$x, col(toy$x) == 2, 1))), 1e-6)
  expect_identical(nrow(permutation_importance(model, toy$x, y = toy$y, seed = 1)), 4L)
  expect_refusal(confint(again(1)), "marginal_effects")
  expect_refusal(bootstrap_mixture(model, 3), "keeps no data")
  expect_refusal(marginal_effects(model), "keeps no data")
})

test_that("a weighted network's bootstrap follows its weights, and warns without them", {
  data <- withr::with_seed(1, data.frame(x = rnorm(200), noise = rnorm(200, sd = 0.2)))
  weights <- rep(c(9, 1), 100)
  data$y <- ifelse(weights == 9, 1, -1) * data$x + data$noise
  weighted <- function(weights) fit(net_linear(), y ~ x, data, sample_weight = weights, seed = 1)
  resample <- function(model, ...) {
    bootstrap_mixture(model, 20, ..., data = data, seed = 1, workers = 1)
  }
  limits <- expect_silent(confint(resample(weighted(weights), sample_weight = weights), "x"))
  expect_close(mean(limits), coef(lm(y ~ x, data, weights = weights))[["x"]], 0.05)
  expect_warning(resample(weighted(weights)), "sample_weight", class = "nnmix_weights")
  expect_silent(resample(weighted(rep(2, 200))))
  labels <- fit(net_linear(), y > 0 ~ x, data, class_weight = c(1, 5), seed = 1)
  expect_warning(resample(labels), "class_weight", class = "nnmix_weights")
})

test_that("a mixture's bootstrap gives errors like the clustered ones", {
  m <- chicks(weight ~ poly(Time, 2) | Chick, 1)
  resampled <- marginal_effects(m, times = 300, seed = 2, workers = 1)
  clustered <- marginal_effects(m, robust = TRUE)
  expect_identical(resampled$estimate, clustered$estimate)
  expect_close(resampled$std.error / clustered$std.error, 1, 0.2)
})

test_that("the refits of a small class do not go flat under the penalty chosen for it", {
  data <- withr::with_seed(1, data.frame(x = runif(300, -2, 2), noise = rnorm(300, sd = 0.3)))
  data$id <- rep(1:50, each = 6)
  data$y <- ifelse(data$id <= 8, 9 + sin(1.5 * data$x), 3 * data$x) + data$noise
  control <- mixture_control(tune = FALSE, max_iterations = 20)
  m <- fit_mixture(y ~ x | id, data, 2, restarts = 2, control = control, seed = 1, workers = 1)
  m$outcomes[[1]]$choices[[2]]$penalty <- 4
  rises <- vapply(
    bootstrap_mixture(m, 8, seed = 1, workers = 1)$fits,
    function(fit) diff(predict(fit, data.frame(x = c(-1, 1)), "component")[, 2]),
    0
  )
  expect_gt(min(rises), 0.5)
  expect_close(median(rises), 2 * sin(1.5), 0.5)
})

test_that("copies of a row are resampled and held out together", {
  data <- withr::with_seed(1, data.frame(a = rnorm(40), y = rnorm(40)))[rep(1:40, 3), ]
  expert <- net_mlp(12, "tanh", penalty = 0.01, skip = FALSE)
  control <- mixture_control(max_iterations = 5)
  m <- fit_mixture(y ~ a, data, 1, expert = expert, control = control, seed = 1, workers = 1)
  m <- open_mixture(m)
  counts <- resample_counts(open_bootstrap(bootstrap_mixture(m, 2, seed = 1, workers = 1)))
  expect_equal(colSums(counts), c(120, 120))
  found <- permutation_importance(m, folds = 4, seed = 1, workers = 1)
  expect_lt(found$conf.low, 0)
  expect_close((found$conf.high - found$estimate) / found$std.error, qt(0.975, 39), 1e-9)
})

test_that("what cannot be explained is refused, with the reason", {
  m <- chicks(k = 1)
  expect_refusal(marginal_effects(lm(dist ~ speed, cars)), "must be a mixture")
  expect_refusal(marginal_effects(m, "time"), "`Time`, `Diet`")
  expect_refusal(marginal_effects(m, contrast = TRUE), "at least two")
  expect_refusal(marginal_effects(m, part = "gate"), "no gate")
  expect_refusal(marginal_effects(m, level = 95), "`level`")
  expect_refusal(marginal_effects(m, newdata = ChickWeight[0, ]), "no complete row")
  expect_refusal(marginal_effects(m, conf = 0.9), "does not support")
  expect_refusal(marginal_effects(linear_mixture(waiting ~ 1, faithful, 1)), "no predictors")
  expect_refusal(partial_dependence(m, c("Time", "Diet"), "local"), "surface")
  expect_refusal(partial_dependence(m, "Diet", grid = list(Diet = 7)), "can take")
  bare <- chicks(k = 1, control = mixture_control(keep_data = FALSE))
  expect_refusal(marginal_effects(bare), "keep_data")
  expect_close(marginal_effects(bare, newdata = ChickWeight)$estimate, coef(m)[-1], 1e-6)
})

test_that("errors that a few wild refits decide come with a warning", {
  resampled <- bootstrap_mixture(linear_mixture(dist ~ speed, cars, 1), 20, seed = 1, workers = 1)
  expect_no_warning(marginal_effects(resampled))
  resampled$fits[[1]] <- linear_mixture(dist ~ speed, transform(cars, dist = 100 * dist), 1)
  expect_warning(marginal_effects(resampled), class = "nnmix_wild_refits")
})
