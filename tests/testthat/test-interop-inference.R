chick_classes <- function(formula = weight ~ Time + Diet | Chick, k = 2, ...) {
  linear_mixture(formula, ChickWeight, k, restarts = 3, ...)
}

test_that("sandwich gives one class the errors of glm(), and clusters a mixture by group", {
  skip_without("sandwich", "lmtest")
  m <- linear_mixture(carb ~ wt + hp, mtcars, 1, family = "poisson")
  peer <- glm(carb ~ wt + hp, poisson, mtcars, epsilon = 1e-14)
  expect_equal(sandwich::estfun(m), sandwich::estfun(peer), tolerance = 1e-5)
  expect_equal(sandwich::sandwich(m), sandwich::sandwich(peer), tolerance = 1e-5)
  expect_close(lmtest::coeftest(m, vcov(m, robust = FALSE)), lmtest::coeftest(peer), 1e-5)
  expect_equal(
    sandwich::vcovCL(chick_classes(k = 1), ChickWeight$Time),
    sandwich::vcovCL(lm(weight ~ Time + Diet, ChickWeight), ChickWeight$Time, type = "HC0"),
    tolerance = 1e-5
  )
  m <- chick_classes(weight ~ Time | Chick, random = ~1)
  expect_equal(sandwich::vcovCL(m, ChickWeight$Chick), sandwich::sandwich(m) * 50 / 49)
  # These classes overlap, and `sandwich()` has neither a correction nor a floor.
  expect_close(sqrt(diag(sandwich::sandwich(m) / vcov(m))), rep(0.9, 4), 0.1)
})

test_that("vcovHC() gives one class the errors of lm() and glm()", {
  skip_without("sandwich")
  formula <- carb ~ wt + factor(cyl)
  for (family in c("gaussian", "poisson")) {
    m <- linear_mixture(formula, mtcars, 1, family = family)
    peer <- glm(formula, family, mtcars, epsilon = 1e-14)
    for (type in paste0("HC", 0:3)) {
      expect_equal(sandwich::vcovHC(m, type), sandwich::vcovHC(peer, type), tolerance = 1e-5)
    }
  }
  m <- chick_classes(weight ~ Time | Chick)
  expect_equal(sandwich::vcovHC(m, "HC0"), sandwich::sandwich(m))
  expect_refusal(sandwich::vcovHC(m), "HC1")
})

test_that("lmtest::lrtest() drops a predictor by name", {
  skip_without("lmtest")
  m <- fit_mixture(mpg ~ wt + hp, mtcars, 1, expert = net_linear(), seed = 1)
  peer <- lmtest::lrtest(lm(mpg ~ wt + hp, mtcars), "hp")
  expect_close(lmtest::lrtest(m, "hp")[2, ], peer[2, ], 1e-6)
  large <- fit_mixture(
    weight ~ Time + I(Time^2) | Chick,
    ChickWeight,
    2,
    expert = net_linear(),
    random = ~1,
    restarts = 2,
    seed = 1
  )
  small <- update(large, . ~ Time)
  test <- lmtest::lrtest(large, "I(Time^2)")
  expect_close(test[2, c("Df", "Chisq")], c(-2, 2 * (logLik(large) - logLik(small))), 1e-6)
})

test_that("emmeans gives one class the means of glm(), and has the classes as a factor", {
  skip_without("emmeans")
  means <- function(...) unlist(summary(emmeans::emmeans(...))[2:3], use.names = FALSE)
  data <- transform(warpbreaks, size = seq(1, 2, length.out = 54))
  formula <- breaks ~ wool + tension + poly(size, 2) + offset(log(size))
  m <- linear_mixture(formula, data, 1, family = "poisson")
  peer <- glm(formula, poisson, data, epsilon = 1e-12)
  expect_equal(
    means(m, ~tension, type = "response", at = list(size = 2), robust = FALSE),
    means(peer, ~tension, type = "response", at = list(size = 2), offset = log(2), data = data),
    tolerance = 1e-5
  )
  m <- chick_classes(weight ~ Time | Chick, shared = ~Diet)
  found <- summary(emmeans::emmeans(m, ~class, at = list(Time = 10, Diet = "1")))
  expect_close(found$emmean, predict(m, data.frame(Time = 10, Diet = "1"), "component"), 1e-8)
  expect_close(found$SE[1]^2, c(1, 10) %*% vcov(m)[1:2, 1:2] %*% c(1, 10), 1e-5)
  trends <- summary(emmeans::emtrends(m, ~class, "Time"))
  expect_close(trends[2:3], c(coef(m)[c(2, 4)], sqrt(diag(vcov(m)))[c(2, 4)]), 1e-5)
  resampled <- bootstrap_mixture(m, 5, seed = 1, workers = 1)
  found <- summary(emmeans::emmeans(resampled, ~class, at = list(Time = 0, Diet = "1")))
  expect_close(found$SE[1], sd(vapply(resampled$fits, function(fit) coef(fit)[[1]], 0)), 1e-8)
  labels <- linear_mixture(Species ~ Sepal.Width, iris, 1)
  found <- summary(emmeans::emmeans(labels, ~outcome, at = list(Sepal.Width = 3)))
  expect_close(found$emmean, predict(labels, data.frame(Sepal.Width = 3)), 1e-8)
})

test_that("effects and their errors are those of marginaleffects, on its models and on ours", {
  skip_if_not(nzchar(system.file(package = "marginaleffects")))
  expect_same <- function(ours, theirs, unit = 1) {
    ours <- ours[order(ours$term, ours$contrast), ]
    theirs <- theirs[order(theirs$term, theirs$contrast), ]
    expect_close(ours$estimate / theirs$estimate, rep(1, nrow(theirs)), 1e-3)
    expect_close(ours$std.error / theirs$std.error, rep(unit, nrow(theirs)), 1e-3)
  }
  data <- transform(mtcars, cyl = factor(cyl))
  formula <- carb ~ poly(wt, 2) + log(hp) * am + cyl
  for (family in c("gaussian", "poisson")) {
    m <- linear_mixture(formula, data, 1, family = family)
    peer <- if (family == "gaussian") {
      lm(formula, data)
    } else {
      glm(carb ~ wt + I(wt^2) + log(hp) * am + cyl, poisson, data, epsilon = 1e-12)
    }
    # lm() divides the squares by the degrees of freedom, and maximum likelihood by 32.
    unit <- if (family == "gaussian") sqrt(df.residual(peer) / 32) else 1
    slopes <- marginaleffects::avg_slopes(peer, newdata = data)
    expect_same(marginal_effects(m, robust = FALSE), slopes, unit)
  }
  m <- chick_classes(weight ~ poly(Time, 2) | Chick, gate = ~ I(Diet == 1))
  whole <- function(...) subset(marginal_effects(m, "Time", ...), is.na(class))
  expect_same(whole(), marginaleffects::avg_slopes(m, variables = "Time"))
  classical <- marginaleffects::avg_slopes(m, variables = "Time", vcov = "iid")
  expect_same(whole(robust = FALSE), classical)
  expect_setequal(marginaleffects::avg_slopes(m)$term, c("Time", "Diet"))
  m <- chick_classes(weight ~ Time | Chick)
  by_class <- marginaleffects::avg_slopes(m, type = "component")
  expect_close(by_class$estimate, coef(m)[c(2, 4)], 1e-5)
  expect_close(by_class$std.error, sqrt(diag(vcov(m)))[c(2, 4)], 1e-3)
  networks <- as_independent(toy_mixture(workers = 1))
  expect_close(
    marginaleffects::avg_slopes(networks, eps = 0.1)$estimate,
    marginal_effects(networks)$estimate[3],
    0.05
  )
  model <- fit(net_linear(), mpg ~ wt, mtcars, epochs = 10, precision = "double", seed = 1)
  expect_close(marginaleffects::avg_slopes(model, newdata = mtcars)$estimate, coef(model)[2], 1e-5)
})

test_that("marginaleffects averages the rows that it is given, and none of its padding", {
  skip_if_not(nzchar(system.file(package = "marginaleffects")))
  data <- as.data.frame(ChickWeight)
  third <- data[data$Diet == 3, ]
  m <- linear_mixture(weight ~ Time + Diet, data, 1)
  peer <- lm(weight ~ Time + Diet, data)
  found <- marginaleffects::avg_predictions(m, newdata = third)
  expect_close(found$estimate, mean(third$weight), 1e-6)
  calls <- alist(
    predictions(m, marginaleffects::datagrid(model = m, Time = 1:2), vcov = errors),
    predictions(m, third[c(9, 2), ], vcov = errors),
    avg_predictions(m, variables = "Diet", vcov = errors),
    avg_predictions(m, by = "Diet", vcov = errors),
    avg_comparisons(m, newdata = third, vcov = errors),
    slopes(m, newdata = "mean", vcov = errors)
  )
  for (call in calls) {
    call[[1]] <- getExportedValue("marginaleffects", as.character(call[[1]]))
    ours <- eval(call, list(errors = TRUE))
    theirs <- eval(call, list(m = peer, errors = "HC2"))
    expect_close(ours$estimate, theirs$estimate, 1e-5)
    expect_equal(ours$std.error, theirs$std.error, tolerance = 1e-3)
  }
  m <- chick_classes()
  found <- marginaleffects::avg_predictions(m, newdata = third, type = "component")
  expect_close(found$estimate, colMeans(predict(m, third, "component")), 1e-6)
  model <- fit(net_mlp(2), weight ~ Time + Diet, data, epochs = 3, seed = 1)
  found <- marginaleffects::avg_predictions(model, newdata = third)
  expect_close(found$estimate, mean(predict(model, third)), 1e-4)
})

test_that("a datagrid() has all that the mean reads, and only levels that were fitted", {
  skip_if_not(nzchar(system.file(package = "marginaleffects")))
  expect_grid <- function(m, ...) {
    grid <- marginaleffects::datagrid(model = m, ...)
    found <- expect_silent(marginaleffects::predictions(m, grid))
    expect_close(found$estimate, predict(m, grid), 1e-8)
  }
  rates <- fit_mixture(carb ~ wt, mtcars, 1, "poisson", net_linear(), offset = log(gear), seed = 1)
  expect_grid(rates, wt = 3)
  chicks <- ChickWeight[as.integer(as.character(ChickWeight$Chick)) %% 5 == 0, ]
  slopes <- linear_mixture(weight ~ Diet | Chick, chicks, 1, family = "lognormal", random = ~Time)
  expect_grid(slopes, Diet = "2")
  expect_grid(linear_mixture(weight ~ Time + Diet, chicks[chicks$Diet != 4, ], 1), Time = 1:2)
  empty_cell <- subset(warpbreaks, wool != "B" | tension != "H")
  expect_grid(linear_mixture(breaks ~ wool * tension, empty_cell, 1), wool = "A")
})

test_that("DHARMa is refused censored times, which it would take for exact ones", {
  skip_if_not(nzchar(system.file(package = "DHARMa")))
  skip_without("survival")
  m <- linear_mixture(survival::Surv(time, status) ~ age, survival::lung, 1, family = "weibull")
  expect_refusal(suppressWarnings(DHARMa::simulateResiduals(m)), "censored.*residuals")
})

test_that("DHARMa's residuals are the quantile residuals", {
  skip_if_not(nzchar(system.file(package = "DHARMa")))
  m <- linear_mixture(waiting ~ eruptions, faithful, 2, restarts = 3)
  # DHARMa warns of any class of model that it does not ship with.
  found <- suppressWarnings(DHARMa::simulateResiduals(m, n = 1000))
  expect_close(residuals(found), pnorm(residuals(m)), 0.07)
  counts <- linear_mixture(cbind(ncases, ncontrols) ~ agegp, esoph, 1, family = "binomial")
  found <- suppressWarnings(DHARMa::simulateResiduals(counts))
  expect_equal(found$observedResponse, esoph$ncases, ignore_attr = TRUE)
  expect_gt(cor(residuals(found), pnorm(residuals(counts))), 0.7)
})

test_that("parsnip's engine tunes `batch_size`", {
  skip_if_not(nzchar(system.file(package = "tune")))
  result <- in_subprocess({
    library(nnmix)
    library(parsnip)
    model <- set_engine(mlp("regression", epochs = 2), "nnmix", batch_size = tune(), seed = 1)
    set.seed(1)
    found <- tune::tune_grid(model, mpg ~ wt, rsample::vfold_cv(mtcars, 2), grid = 2)
    final <- fit(tune::finalize_model(model, list(batch_size = 8)), mpg ~ wt, mtcars)
    list(tried = unique(tune::collect_metrics(found)$batch_size), steps = glance(final$fit)$steps)
  })
  expect_length(result$tried, 2)
  expect_equal(result$steps, 2 * 32 / 8)
})
