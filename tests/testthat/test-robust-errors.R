source(system.file("bench", "coverage.R", package = "nnmix"), local = TRUE)

# An uneven panel, with units in regions.
states <- function(seed = 1) {
  data <- withr::with_preserve_seed(cover_weather(seed, 20, 12))$data[-c(3:9, 30:33), ]
  transform(data, region = (state - 1) %/% 3)
}

expect_same_errors <- function(ours, theirs, within = 1e-5) {
  expect_close((ours - theirs) / sqrt(outer(diag(theirs), diag(theirs))), 0 * theirs, within)
}

test_that("one class has the errors of vcovCL() by unit, by year and by both", {
  skip_without("sandwich")
  data <- states()
  m <- linear_mixture(y ~ heat + year | state, data, 1)
  peer <- lm(y ~ heat + year, data)
  for (cluster in c(~state, ~year, ~region, ~ state + year, ~ year + region)) {
    expect_same_errors(vcov(m, cluster = cluster), sandwich::vcovCL(peer, cluster, "HC2"))
    own <- sandwich::vcovCL(m, data[all.vars(cluster)], "HC1")
    expect_same_errors(own, sandwich::vcovCL(peer, cluster, "HC1"))
  }
  m <- linear_mixture(carb ~ wt + hp, mtcars, 1, family = "poisson")
  peer <- glm(carb ~ wt + hp, poisson, mtcars, epsilon = 1e-14)
  expect_same_errors(vcov(m), sandwich::vcovHC(peer, "HC2"))
  expect_same_errors(vcov(m, robust = FALSE), vcov(peer))
})

test_that("degrees of freedom follow the clusters that inform each coefficient", {
  data <- expand.grid(t = 1:4, id = 1:30)
  data <- transform(data, treated = as.numeric(id <= 4), y = sin(seq_along(t)^2) + cos(id^2))
  m <- linear_mixture(y ~ t + treated | id, data, 1)
  table <- tidy(m, conf.int = TRUE)
  # Welch's formula for 4 against 26 with equal variances.
  welch <- (1 / 4 + 1 / 26)^2 / (1 / 4^2 / 3 + 1 / 26^2 / 25)
  expect_close(table$df[2:3], c(29, welch), 0.4)
  expect_close(table[1:3, c("conf.low", "conf.high")], confint(m), 1e-10)
  columns <- c("std.error", "p.value", "conf.low", "conf.high")
  expect_close(marginal_effects(m)[columns], table[2:3, columns], 1e-6)
  skip_without("emmeans", "lmtest")
  expect_close(lmtest::coeftest(m)[, 4], table$p.value[1:3], 1e-10)
  pair <- summary(pairs(emmeans::emmeans(m, ~treated)))
  expect_close(pair[c("SE", "df", "p.value")], table[3, c("std.error", "df", "p.value")], 1e-6)
})

test_that("what one cluster alone informs has the model's variance, not none", {
  counts <- data.frame(a = gl(2, 2), b = gl(2, 1, 4), n = c(30, 12, 9, 41))
  m <- linear_mixture(n ~ a * b, counts, 1, family = "poisson")
  expect_close(confint(m), confint.default(glm(n ~ a * b, poisson, counts)), 1e-4)
  m <- linear_mixture(y ~ heat + factor(state), states(), 1)
  ratios <- sqrt(diag(vcov(m, cluster = ~state) / vcov(m, robust = FALSE)))
  expect_true(all(ratios[-2] > 0.8))
})

test_that("clusters that cut tied rows split their scores, or are refused", {
  skip_without("sandwich")
  data <- states()
  within <- transform(data, y = y - ave(y, state), heat = heat - ave(heat, state))
  peer <- lm(y ~ 0 + heat, within)
  m <- linear_mixture(y ~ heat | state, data, 1, fixed_effects = TRUE)
  for (cluster in c(~state, ~year, ~ state + year)) {
    expect_same_errors(vcov(m, cluster = cluster), sandwich::vcovCL(peer, cluster, "HC2"))
  }
  expect_same_errors(sandwich::vcovCL(m, data$year), sandwich::vcovCL(peer, ~year, "HC0"))
  m <- linear_mixture(y ~ heat + year | state, data, 1, random = ~1, time = year)
  expect_equal(vcov(m), vcov(m, cluster = ~year))
  expect_gt(vcov(m)[3, 3], 3 * vcov(m, cluster = ~state)[3, 3])

  m <- linear_mixture(weight ~ Time | Chick, ChickWeight, 2, restarts = 2)
  expect_refusal(vcov(m, cluster = ~Time), "share a class")
  expect_refusal(sandwich::vcovCL(m, ChickWeight$Time), "share a class")
  expect_refusal(bootstrap_mixture(m, 2, cluster = ~Time), "share a class")
  expect_equal(vcov(m, cluster = ~Chick), vcov(m))
  diet <- ChickWeight$Diet
  expect_close(log(diag(vcov(m, cluster = ~diet) / sandwich::vcovCL(m, diet))), numeric(4), 0.7)
})

test_that("a curve that the model lacks is not taken for shocks", {
  data <- expand.grid(t = 1:10, id = 1:40)
  data$y <- (data$t - 4)^2 + withr::with_seed(1, rnorm(400) + rnorm(40)[data$id])
  m <- linear_mixture(y ~ t | id, data, 1, random = ~1, time = t)
  expect_equal(vcov(m), vcov(m, cluster = ~id))
})

test_that("nor is it beside a serial process, where real shocks are still found", {
  withr::local_seed(1)
  data <- expand.grid(t = 1:10, id = 1:200)
  walks <- c(apply(matrix(rnorm(2000), 10), 2, cumsum))
  data$y <- 0.1 * (data$t - 4)^2 + walks + rnorm(2000, sd = 0.3)
  fit <- function() linear_mixture(y ~ t | id, data, 1, random = ~1, serial = TRUE, time = t)
  m <- fit()
  expect_equal(vcov(m), vcov(m, cluster = ~id))
  data$y <- data$y + rnorm(10, sd = 0.5)[data$t]
  m <- fit()
  expect_equal(vcov(m), vcov(m, cluster = ~t))
})

test_that("`cluster` is found among the rows that were used, and is checked", {
  data <- states()
  data$heat[c(5, 50)] <- NA
  fit <- function(...) fit_mixture(y ~ heat, k = 1, expert = net_linear(), seed = 1, ...)
  m <- fit_mixture(y ~ heat, data, 1, NULL, net_linear(), subset = year > 2, na.action = na.omit)
  used <- na.omit(subset(data, year > 2))
  regions <- used$region
  expect_equal(vcov(m, cluster = ~region), vcov(fit(data = used), cluster = ~regions))
  expect_refusal(vcov(m, cluster = ~nowhere), "Cannot find `nowhere`")
  expect_refusal(vcov(m, cluster = ~ state + year + region), "one or two")
  expect_refusal(vcov(m, cluster = "state"), "one-sided formula")
  expect_refusal(vcov(m, cluster = ~ I(0 * state)), "at least two")
  expect_refusal(vcov(m, cluster = ~state, robust = FALSE), "needs `robust = TRUE`")
  data$y <- rev(data$y)
  expect_refusal(vcov(m, cluster = ~region), "does not match")
})

test_that("all routes read weights alike", {
  skip_without("sandwich", "survey")
  data <- withr::with_preserve_seed(with(cover_survey(), cbind(data, w = weights, n = 1:3)))
  errors <- function(covariance) sqrt(diag(covariance))
  resampled <- function(m, ...) tidy(bootstrap_mixture(m, 150, ..., seed = 1, workers = 1))[1:2, ]
  m <- linear_mixture(y ~ x, data, 1, weights = w)
  peer <- survey::svyglm(y ~ x, survey::svydesign(~1, weights = ~w, data = data))
  expect_same_errors(vcov(m), vcov(peer))
  expect_close(errors(sandwich::sandwich(m)) / errors(vcov(m)), c(1, 1), 0.01)
  expect_close(resampled(m)$std.error / errors(vcov(m)), c(1, 1), 0.2)
  m <- linear_mixture(y ~ x, data, 1, weights = n)
  expect_same_errors(vcov(m), vcov(linear_mixture(y ~ x, data[rep(1:600, data$n), ], 1)))
  expect_close(errors(sandwich::sandwich(m)) / errors(vcov(m)), c(1, 1), 0.01)
})

test_that("the bootstrap resamples one or two clusterings", {
  data <- states()
  m <- linear_mixture(y ~ heat + year, data, 1)
  for (cluster in c(~year, ~ state + year)) {
    resampled <- bootstrap_mixture(m, 100, cluster = cluster, seed = 1, workers = 1)
    ratios <- marginal_effects(resampled)$std.error / sqrt(diag(vcov(m, cluster = cluster)))[-1]
    expect_close(ratios, c(1.05, 1.05), 0.3)
  }
  m <- linear_mixture(y ~ heat + year | state, data, 1, fixed_effects = TRUE, time = year)
  expect_close(marginal_effects(m, times = 100, seed = 1)$std.error^2 / diag(vcov(m)), c(1, 1), 0.7)
})

test_that("default intervals cover where the model is wrong and groups are few", {
  skip_on_cran()
  for (task in c(cover_few_groups, cover_overdispersed)) {
    found <- withr::with_preserve_seed(vapply(1:60, function(seed) covers(task(seed)), c(0, 0)))
    expect_gt(mean(found[2, ]), 0.86)
  }
})

test_that("shares, spreads and cuts have errors, and limits within their bounds", {
  m <- linear_mixture(dist ~ speed, cars, 1)
  spread <- tidy(m, conf.int = TRUE, robust = FALSE)[4, ]
  expect_close(spread$std.error, sigma(m) / sqrt(100), 1e-5)
  limits <- sigma(m) * exp(qnorm(c(0.025, 0.975)) / 10)
  expect_close(spread[c("conf.low", "conf.high")], limits, 1e-4)

  apart <- data.frame(y = qnorm(ppoints(50)) + rep(c(0, 0, 0, 0, 50), 10))
  shares <- subset(tidy(linear_mixture(y ~ 1, apart, 2), TRUE, robust = FALSE), part == "share")
  expect_close(shares$std.error, rep(sqrt(0.8 * 0.2 / 50), 2), 1e-6)
  expect_close(shares$conf.low, 1 - rev(shares$conf.high), 1e-8)
  apart$z <- sin(1:50) + (apart$y > 25)
  shares <- subset(tidy(linear_mixture(y ~ 1, apart, 2, gate = ~z)), part == "share")
  expect_close(shares$std.error, rep(sqrt(0.8 * 0.2 / 50), 2), 0.004)

  skip_without("MASS", "nlme")
  data <- MASS::housing
  peer <- MASS::polr(Sat ~ Infl, data, Freq, Hess = TRUE)
  m <- linear_mixture(Sat ~ Infl, data, 1, family = "ordinal", weights = Freq)
  cuts <- subset(tidy(m, robust = FALSE), part == "constant")
  expect_close(cuts$std.error[2]^2, c(0, 0, -1, 1) %*% vcov(peer) %*% c(0, 0, -1, 1), 1e-5)
  peer <- nlme::lme(distance ~ age, nlme::Orthodont, ~ 1 | Subject, method = "ML")
  m <- linear_mixture(distance ~ age | Subject, nlme::Orthodont, 1, random = ~1)
  limits <- tidy(m, TRUE, robust = FALSE)[5, c("conf.low", "conf.high")]
  expect_close(limits, nlme::intervals(peer)$reStruct$Subject[-2], 0.01)
})

test_that("an estimate at a boundary is said to be one, and leaves the others their errors", {
  data <- data.frame(g = gl(3, 20), y = c(rep(0:1, 10), rep(c(0, 1, 1, 1), 5), rep(0, 20)))
  m <- suppressWarnings(linear_mixture(y ~ g, data, 1, family = "binomial"))
  expect_warning(table <- tidy(m), "boundary.*g3", class = "nnmix_boundary")
  expect_identical(table$boundary[1:3], c(FALSE, FALSE, TRUE))
  rest <- linear_mixture(y ~ g, data[1:40, ], 1, family = "binomial")
  expect_close(table$std.error[1:2], sqrt(diag(vcov(rest))), 1e-4)

  data <- transform(cars, y = speed + sin(1:50), id = rep(1:10, 5))
  table <- expect_silent(tidy(linear_mixture(y ~ speed, data, 1, family = "student")))
  expect_identical(table$term[table$boundary], "df")
  normal <- tidy(linear_mixture(y ~ speed, data, 1))
  expect_close(table$std.error[1:2] / normal$std.error[1:2], c(1, 1), 0.02)
  data$y <- data$y - ave(data$y - data$speed, data$id)
  table <- tidy(linear_mixture(y ~ speed | id, data, 1, random = ~1))
  expect_identical(table$term[table$boundary], "sd__(Intercept)")
  m <- linear_mixture(weight ~ Time | Chick, ChickWeight, 1, time = Time, serial = TRUE)
  table <- expect_silent(tidy(m))
  expect_identical(table$term[table$boundary], "sd")
  expect_identical(is.na(table$std.error), table$term %in% c("share", "sd"))
})

test_that("where classes overlap, no error is below the model's own", {
  m <- fit_task(withr::with_preserve_seed(cover_classes(2)))
  excess <- eigen(vcov(m) - vcov(m, robust = FALSE), symmetric = TRUE)$values
  expect_gt(min(excess), -1e-10)
  expect_close(sqrt(diag(vcov(m) / vcov(m, robust = FALSE))), rep(1.1, 4), 0.15)
})
