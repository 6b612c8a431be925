# Linear experts whose units differ, against the packages that fit one such class.

test_that("random effects match lmer()", {
  skip_without("lme4")
  data <- package_data("sleepstudy", "lme4")
  peer <- lme4::lmer(Reaction ~ Days + (Days | Subject), data, REML = FALSE)
  m <- linear_mixture(Reaction ~ Days + (1 + Days | Subject), data, 1)
  expect_close(
    c(coef(m), sigma(m), logLik(m)),
    c(lme4::fixef(peer), sigma(peer), logLik(peer)),
    1e-3
  )
  expect_equal(AIC(m), AIC(peer))
  expect_equal(vcov(m, robust = FALSE), as.matrix(vcov(peer)), tolerance = 1e-3)
  expect_equal(c(nlme::VarCorr(m)[[1]]), c(nlme::VarCorr(peer)[[1]]), tolerance = 1e-3)
  expect_equal(as.matrix(nlme::ranef(m)), as.matrix(nlme::ranef(peer)[[1]]), tolerance = 1e-3)
  expect_close(augment(m)$.fitted_group, fitted(peer), 1e-2)
  variances <- subset(tidy(m), part == "variance")
  expect_close(variances$estimate, as.data.frame(nlme::VarCorr(peer))$sdcor[1:3], 1e-2)
  expect_output(print(nlme::VarCorr(m)), "Std.Dev.")
  again <- update(m, . ~ . + I(Days^2), expert = net_linear(), workers = 1)
  expect_identical(open_mixture(again)$structure, open_mixture(m)$structure)
})

test_that("a serial process and a changing spread match lme() and gls()", {
  milk <- as.data.frame(nlme::Milk)
  serial <- nlme::corExp(form = ~ Time | Cow, nugget = TRUE)
  peer <- nlme::lme(protein ~ Time + Diet, milk, ~ 1 | Cow, serial, method = "ML")
  shuffled <- transform(milk, day = as.Date("2020-01-01") + 7 * Time)[order(milk$protein), ]
  m <- linear_mixture(
    protein ~ Time + Diet | Cow,
    shuffled,
    1,
    random = ~1,
    serial = TRUE,
    time = day
  )
  expect_close(c(coef(m), logLik(m)), c(nlme::fixef(peer), logLik(peer)), 1e-3)
  expect_close(
    variance_table(open_mixture(m))$range__serial / 7,
    coef(peer$modelStruct$corStruct, FALSE)[1],
    0.02
  )
  # The intercepts' variance is zero here, which is an answer.
  expect_lt(variance_table(open_mixture(m))[["sd__(Intercept)"]], 1e-3)
  expect_true(m$converged && !anyNA(confint(m)))

  peer <- nlme::gls(dist ~ speed, cars, weights = nlme::varExp(form = ~speed), method = "ML")
  m <- linear_mixture(dist ~ speed, cars, 1, dispersion = ~speed)
  expect_close(c(coef(m), logLik(m)), c(coef(peer), coef(peer$modelStruct), logLik(peer)), 1e-3)
  expect_close(sigma(m), sqrt(mean(attr(residuals(peer), "std")^2)), 1e-3)
})

test_that("a random intercept matches glmer() with 25 nodes", {
  skip_without("lme4")
  peer <- lme4::glmer(y ~ trt + week + (1 | ID), MASS::bacteria, binomial, nAGQ = 25)
  m <- linear_mixture(y ~ trt + week + (1 | ID), MASS::bacteria, 1)
  expect_close(c(coef(m), logLik(m)), c(lme4::fixef(peer), logLik(peer)), 1e-3)
  expect_equal(vcov(m, robust = FALSE), as.matrix(vcov(peer)), tolerance = 1e-2)
  peer <- lme4::glmer(y ~ lbase + trt + (1 | subject), MASS::epil, poisson, nAGQ = 25)
  m <- linear_mixture(y ~ lbase + trt | subject, MASS::epil, 1, family = "poisson", random = ~1)
  expect_close(coef(m), lme4::fixef(peer), 1e-3)
  expect_close(predict(m) / exp(predict(peer, re.form = NA)), rep(exp(peer@theta^2 / 2), 236), 1e-3)
})

test_that("fixed effects are plm()'s within estimator, and need a past to forecast", {
  skip_without("plm", "AER", "sandwich")
  data <- transform(
    package_data("Fatalities", "AER"),
    rate = 1e4 * fatal / pop,
    code = as.integer(state)
  )
  peer <- plm::plm(rate ~ beertax + year, data, index = c("state", "year"))
  m <- linear_mixture(rate ~ beertax + code | state, data, 1, shared = ~year, fixed_effects = TRUE)
  expect_close(coef(m)[-2], coef(peer), 1e-6)
  expect_identical(coef(m)[["code"]], NA_real_)
  expect_close(sandwich::sandwich(m), plm::vcovHC(peer), 1e-6)
  expect_close(residuals(m, "response"), residuals(peer), 1e-6)
  expect_close(mean(augment(m)$.fitted), mean(data$rate), 1e-6)
  expect_refusal(predict(m, data), "`given`")
  expect_warning(forecast <- predict(m, data[7:8, ], given = data[1:6, ]), "has none of \"az\"")
  expect_identical(is.na(forecast), c(FALSE, TRUE))
  plain <- linear_mixture(rate ~ beertax | state, data, 1)
  expect_refusal(anova(m, plain), "contrasts")
  expect_warning(
    linear_mixture(rate ~ beertax | state, data, 1, shared = ~ factor(code)),
    "fixed_effects"
  )
})

# Two classes, units at their own levels, and a treatment of whole units that does nothing.
levels_panel <- function(seed, level = 1, groups = 80) {
  withr::with_seed(seed, {
    id <- rep(seq_len(groups), each = 6)
    data <- data.frame(
      id,
      t = 1:6,
      x = rnorm(6 * groups),
      treated = id %% 2,
      class = 1 + (id %% 5 < 2)
    )
    mean <- ifelse(data$class == 1, 2 + data$x, -data$x)
    transform(data, y = mean + level * rnorm(groups)[id] + rnorm(6 * groups, sd = 0.7))
  })
}

test_that("what is common has one value and one parameter, at the likelihood's maximum", {
  data <- levels_panel(1)
  fit <- function(...) linear_mixture(y ~ x | id, data, 2, restarts = 4, ...)
  m <- fit(random = ~1, common = c("random", "dispersion"))
  expect_identical(open_mixture(m)$variances[[1]], open_mixture(m)$variances[[2]])
  expect_identical(
    c(open_mixture(m)$log_spread[1], m$df, fit(random = ~1)$df),
    c(open_mixture(m)$log_spread[2], 7, 9)
  )
  log_lik <- function(p) {
    root <- chol(p[6]^2 + diag(p[7]^2, 6))
    each <- sapply(1:2, function(j) {
      white <- backsolve(
        root,
        matrix(data$y - p[2 * j - 1] - p[2 * j] * data$x, 6),
        transpose = TRUE
      )
      exp(colSums(dnorm(white, log = TRUE)) - sum(log(diag(root))))
    })
    sum(log(each %*% c(p[5], 1 - p[5])))
  }
  found <- c(coef(m), m$shares[1], variance_table(open_mixture(m))[1, 2], sigma(m)[1])
  best <- optim(found, log_lik, method = "BFGS", control = list(fnscale = -1), hessian = TRUE)
  expect_close(c(found, logLik(m)), c(best$par, best$value), 1e-4)
  expect_equal(vcov(m, robust = FALSE), solve(-best$hessian)[1:4, 1:4], tolerance = 1e-3)
  equal <- fit(common = "dispersion", family = "student")
  expect_identical(c(open_mixture(equal)$shape[1], equal$df), c(open_mixture(equal)$shape[2], 7))
})

test_that("group weights are whole groups repeated, and unless whole are survey weights", {
  skip_without("sandwich")
  data <- transform(levels_panel(2), n = 1 + id %% 3)
  copies <- do.call(
    rbind,
    lapply(1:3, function(i) transform(subset(data, n >= i), id = id + 100 * i))
  )
  weighted <- linear_mixture(y ~ x | id, data, 2, random = ~1, group_weights = n, restarts = 3)
  repeated <- linear_mixture(y ~ x | id, copies, 2, random = ~1, restarts = 3)
  figures <- function(m) c(coef(m), vcov(m), m$shares, logLik(m), nobs(m))
  expect_close(figures(weighted), figures(repeated), 1e-4)
  expect_equal(logLik(weighted, data), logLik(weighted))
  data$n <- data$n / 2
  survey <- linear_mixture(y ~ x | id, data, 1, group_weights = n)
  clustered <- sandwich::vcovCL(lm(y ~ x, data, weights = n), ~id, type = "HC0")
  expect_equal(vcov(survey, robust = TRUE), clustered, tolerance = 1e-5)
  expect_equal(
    tidy(survey, robust = TRUE)$std.error[1:2],
    unname(sqrt(diag(clustered))),
    tolerance = 1e-5
  )
  expect_refusal(linear_mixture(y ~ x | id, data, 1, group_weights = t), "varies within group 1")
})

test_that("linear experts warn of a dependence that they cannot model, and only of that", {
  fit <- function(data, k = 2, ...) {
    fit_mixture(
      y ~ x | id,
      data,
      k,
      expert = net_linear(),
      restarts = 4,
      seed = 1,
      workers = 1,
      ...
    )
  }
  fixed <- mixture_control(tune = FALSE)
  for (seed in 1:5) {
    expect_silent(fit(levels_panel(seed)))
    expect_silent(fit(levels_panel(seed, 0), control = fixed))
    expect_warning(m <- fit(levels_panel(seed), control = fixed), class = "nnmix_dependence")
  }
  expect_output(print(summary(m, workers = 1)), "p.value.*not independent.*Log-likelihood")
  expect_warning(anova(m, times = 1, seed = 1, workers = 1), class = "nnmix_dependence")
  labelled <- transform(levels_panel(1), y = cut(y, 3))
  expect_warning(fit(labelled, 1), "not independent", class = "nnmix_dependence")
})

test_that("the bootstrap, anova() and a gate keep the structure", {
  data <- levels_panel(3, groups = 40)
  m <- linear_mixture(y ~ x | id, data, 2, random = ~1, gate = ~treated, restarts = 3)
  limits <- confint(bootstrap_mixture(m, 30, seed = 1, workers = 1))
  expect_true(all(c("class1:sd__(Intercept)", "gate:class2:treated") %in% rownames(limits)))
  expect_close(log(diff(limits["class1:x", ]) / diff(confint(m)["class1:x", ])), 0, 0.5)
  test <- anova(m, times = 4, seed = 1, workers = 1)
  expect_identical(c(test$df, test[["Pr(>LR)"]][2]), c(4, 10, 0.2))
  expect_equal(
    predict(m, data[data$t > 3, ], "posterior", given = data[data$t <= 3, ]),
    predict(m, type = "posterior")[data$t > 3, ]
  )
})

test_that("structures that the data or the family cannot have get a message", {
  data <- transform(levels_panel(1, groups = 20), count = rpois(120, 2), row = 1:120, same = 1)
  refused <- function(pattern, formula, ...) {
    expect_refusal(linear_mixture(formula, data, 1, ...), pattern)
  }
  refused("`random` needs groups", y ~ x, random = ~1)
  refused("needs `time`", y ~ x | id, serial = TRUE)
  refused("either fixed or random", y ~ x | id, random = ~1, fixed_effects = TRUE)
  refused("Gaussian errors", count ~ x | id, family = "poisson", fixed_effects = TRUE)
  refused("no spread", count ~ x | id, family = "poisson", dispersion = ~x)
  refused("Every group has one row", y ~ x | row, random = ~1)
  refused("two different values", y ~ x | id, serial = TRUE, time = data$same)
  refused("leave out the quotes", y ~ x | id, time = "t")
  refused("not in both", y ~ x + (1 | id), random = ~1)
  refused("takes no `\\|`", y ~ x | id, random = ~ 1 | id)
  refused("`common` must be among", y ~ x | id, common = "slopes")
  expect_warning(m <- linear_mixture(y ~ x | id, data, 1, random = ~treated), "no group can show")
  expect_gte(logLik(m), logLik(linear_mixture(y ~ x | id, data, 1, random = ~1)) - 1e-6)
  m <- linear_mixture(y ~ x | id, data, 1, serial = TRUE, time = t)
  expect_refusal(predict(m, data["x"], "quantile"), "lacks the column `t`")
  expect_refusal(predict(m, transform(data, t = Sys.Date()), "quantile"), "now holds dates")
  expect_length(predict(m, data["x"]), 120)
})

test_that("rows without a response, and no rows at all, give forecasts and empty results", {
  m <- linear_mixture(
    weight ~ Time | Chick,
    ChickWeight,
    2,
    random = ~Time,
    time = Time,
    serial = TRUE,
    dispersion = ~Time,
    restarts = 2
  )
  unknown <- augment(m, transform(ChickWeight[1:2, ], weight = NA_real_))
  expect_equal(unknown$.fitted, predict(m, ChickWeight[1:2, ]), ignore_attr = TRUE)
  expect_true(all(is.na(unknown$.class)))
  expect_identical(nrow(augment(m, ChickWeight[0, ])), 0L)
  expect_identical(c(logLik(m, ChickWeight[0, ])), 0)
  expect_identical(dim(nlme::ranef(m, ChickWeight[0, ])), c(0L, 2L))
})

test_that("the test of dependence does not change with the size of the groups' weights", {
  set.seed(1)
  data <- data.frame(id = rep(1:60, each = 5), x = rnorm(300), w = rep(runif(60, 1, 2), each = 5))
  data$y <- data$x + rnorm(300) + rnorm(60)[data$id]
  z <- sapply(c(0.01, 1, 1000), function(size) {
    m <- linear_mixture(y ~ x | id, transform(data, w = size * w), 1, group_weights = w)
    m <- open_mixture(m)
    dependence_statistic(m, m$rows, classify_groups(m, m$rows))
  })
  expect_close(z, rep(z[2], 3), 1e-6)
  expect_gt(z[2], 3.3)
})

test_that("times, groups and offsets keep their training meaning in new rows, or say so", {
  forecast <- function(m) predict(m, ChickWeight[5:6, ], given = ChickWeight[1:4, ])
  serial <- function(...) linear_mixture(weight ~ Time | Chick, ChickWeight, 1, serial = TRUE, ...)
  plain <- forecast(serial(time = Time))
  start <- 1990
  for (m in list(
    fit_mixture(
      weight ~ Time | Chick,
      ChickWeight,
      1,
      expert = net_linear(),
      serial = TRUE,
      time = scale(Time),
      seed = 1,
      workers = 1
    ),
    fit_mixture(
      weight ~ Time | Chick,
      ChickWeight,
      1,
      expert = net_linear(),
      serial = TRUE,
      time = Time + start,
      seed = 1,
      workers = 1
    )
  )) {
    expect_close(forecast(m), plain, 1e-3)
  }
  ranked <- caught(forecast(serial(time = as.integer(factor(Time)))))
  expect_match(ranked$warnings, "depends on the other rows")
  m <- linear_mixture(weight ~ Time | as.integer(factor(Chick)), ChickWeight, 1, random = ~1)
  expect_match(caught(forecast(m))$warnings, "depends on the other rows")
})

test_that("weights that cannot be counts of a group's rows, and idle terms, get a message", {
  chicks <- function(...) linear_mixture(weight ~ Time | Chick, ChickWeight, 1, ...)
  expect_refusal(chicks(fixed_effects = TRUE, weights = rep(1 / 578, 578)), "by their mean")
  expect_warning(chicks(random = ~1, weights = rep(0.5, 578)), "average 0.5")
  expect_warning(m <- chicks(dispersion = ~ 0 + Diet), "always has an intercept")
  expect_identical(m$df, chicks(dispersion = ~Diet)$df)
  expect_refusal(chicks(dispersion = ~ Time + I(2 * Time)), "2 \\* Time.*repeats other columns")
  no_intercept <- function(shared) {
    linear_mixture(weight ~ Time - 1 | Chick, ChickWeight, 1, shared = shared)
  }
  expect_warning(no_intercept(~Diet), "first level of `Diet`")
  expect_close(
    logLik(no_intercept(~ 0 + Diet)),
    logLik(lm(weight ~ Time + Diet, ChickWeight)),
    1e-5
  )
})

test_that("update() keeps the subset that was meant, and takes new random effects", {
  fits <- list()
  for (diet in 1:2) {
    fits[[diet]] <- fit_mixture(
      weight ~ Time + (Time | Chick),
      ChickWeight,
      1,
      expert = net_linear(),
      subset = Diet == diet,
      seed = 1,
      workers = 1
    )
  }
  expect_identical(coef(update(fits[[1]], workers = 1)), coef(fits[[1]]))
  level <- update(fits[[1]], . ~ Time + (1 | Chick), workers = 1)
  expect_identical(open_mixture(level)$structure$random, 1L)
  ids <- transform(ChickWeight, Chick = 1e15 + as.integer(Chick))
  effects <- nlme::ranef(linear_mixture(weight ~ Time | Chick, ids, 1, random = ~1))
  expect_identical(rownames(effects), sprintf("%.0f", unique(ids$Chick)))
})
