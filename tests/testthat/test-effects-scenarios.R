test_that("a scenario's effect is the mean change in the predictions, with its error", {
  m <- linear_mixture(carb ~ wt * hp + factor(cyl), mtcars, 1, family = "poisson")
  heavier <- function(data) transform(data, wt = wt + 1, hp = 1.1 * hp, cyl = 6)
  peer <- glm(carb ~ wt * hp + factor(cyl, c(4, 6, 8)), poisson, mtcars, epsilon = 1e-12)
  means <- function(data) {
    x <- model.matrix(formula(peer), data)
    colMeans(cbind(1, x) * exp(drop(x %*% coef(peer))))
  }
  moved <- means(heavier(mtcars)) - means(mtcars)
  effect <- marginal_effects(m, change = heavier)
  expect_close(effect$estimate, moved[1], 1e-6)
  expect_close(effect$std.error^2, moved[-1] %*% vcov(m) %*% moved[-1], 1e-6)
  both <- marginal_effects(m, change = list(a = heavier, b = function(d) transform(d, hp = 100)))
  expect_identical(c(both$term, both$contrast), c("a", "b", "wt, hp, cyl", "hp"))
  withr::local_pdf(NULL)
  expect_no_error(plot(both))

  expect_refusal(marginal_effects(m, change = identity), "none of the predictors")
  expect_refusal(marginal_effects(m, change = head), "the rows and the columns")
  expect_refusal(marginal_effects(m, change = ~wt), "must be a function")
  expect_refusal(marginal_effects(m, "wt", change = heavier), "not both")
  expect_refusal(marginal_effects(m, change = function(d) transform(d, wt = NA)), "missing")
})

test_that("scenarios work for classes, gates, bootstraps and networks", {
  m <- linear_mixture(weight ~ Time | Chick, ChickWeight, 2, gate = ~Diet, restarts = 2)
  later <- function(data) transform(data, Time = Time + 2, Diet = "3")
  expected <- c(2 * coef(m)[c(2, 4)], mean(predict(m, later(ChickWeight)) - predict(m)))
  expect_close(marginal_effects(m, change = later)$estimate, expected, 1e-8)
  resampled <- marginal_effects(m, change = later, times = 3, seed = 1, workers = 1)
  expect_close(resampled$estimate, expected, 1e-8)
  model <- fit(net_mlp(4), mpg ~ wt + hp, mtcars, seed = 1)
  lighter <- function(data) transform(data, wt = wt / 2)
  expected <- mean(predict(model, lighter(mtcars)) - predict(model, mtcars))
  expect_close(marginal_effects(model, NULL, mtcars, change = lighter)$estimate, expected, 1e-5)
})

test_that("a difference that is zero by construction has no p-value", {
  m <- linear_mixture(mpg ~ wt, mtcars, 2, shared = ~ hp + am, restarts = 3)
  for (object in list(m, bootstrap_mixture(m, 5, seed = 1, workers = 1))) {
    gaps <- suppressWarnings(marginal_effects(object, contrast = TRUE))
    expect_identical(gaps$estimate[2:3], c(0, 0))
    expect_identical(is.na(gaps$p.value), c(FALSE, TRUE, TRUE))
  }
})

test_that("one bootstrap gives a coefficient one interval through every function", {
  control <- mixture_control(tune = FALSE)
  for (expert in list(net_linear(), net_mlp(2))) {
    m <- fit_mixture(mpg ~ wt, mtcars, 1, NULL, expert, shared = ~hp, control = control, seed = 1)
    resampled <- bootstrap_mixture(m, 10, seed = 1, workers = 1)
    limits <- confint(resampled, "hp", 0.8)
    table <- tidy(resampled, TRUE, 0.8)
    expect_close(table[table$term == "hp", c("conf.low", "conf.high")], limits, 1e-10)
    effect <- marginal_effects(resampled, "hp", level = 0.8)
    expect_close(effect[c("conf.low", "conf.high")], limits, 1e-7)
  }
  m <- fit_mixture(mpg ~ wt, mtcars, 1, expert = net_mlp(2), control = control, seed = 1)
  expect_refusal(tidy(m, conf.int = TRUE), "bootstrap_mixture")
})
