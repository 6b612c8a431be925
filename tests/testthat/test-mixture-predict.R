chicks <- linear_mixture(weight ~ Time | Chick, ChickWeight, 2, gate = ~ I(Diet == "1"))

test_that("every type is what the parameters say", {
  b <- coef(chicks)
  means <- cbind(1, ChickWeight$Time) %*% matrix(b[1:4], 2)
  second <- plogis(b[5] + b[6] * (ChickWeight$Diet == "1"))
  shares <- cbind(1 - second, second)
  at <- function(f, y = ChickWeight$weight, ...) f(y, means, rep(sigma(chicks), each = 578), ...)
  of <- function(type, ...) predict(chicks, ChickWeight, type, ...)
  expect_close(of("component"), means, 1e-9)
  expect_close(of("gate"), shares, 1e-12)
  expect_close(of("response"), rowSums(shares * means), 1e-9)
  expect_close(of("log_density"), log(rowSums(shares * at(dnorm))), 1e-10)
  expect_close(of("cdf"), rowSums(shares * at(pnorm)), 1e-12)
  expect_close(rowSums(shares * at(pnorm, of("quantile", probs = 0.3)[, 1])), rep(0.3, 578), 1e-10)
  joint <- shares *
    exp(apply(matrix(at(dnorm, log = TRUE), 578), 2, function(v) {
      ave(v, ChickWeight$Chick, FUN = sum)
    }))
  expect_close(of("posterior"), joint / rowSums(joint), 1e-10)
  expect_identical(of("cluster"), max.col(joint, "first"))
  expect_close(logLik(chicks), sum(log(rowSums(joint))[!duplicated(ChickWeight$Chick)]), 1e-8)
  expect_close(predict(get_expert(chicks, 2), ChickWeight), means[, 2], 1e-9)
  expect_close(predict(get_gate(chicks), ChickWeight), shares, 1e-12)
  expect_identical(predict(chicks, type = "posterior"), of("posterior"))
})

test_that("`given` conditions a group on its past, and leaves new groups alone", {
  past <- subset(ChickWeight, Time <= 10 & Chick != "1")
  last <- subset(ChickWeight, Time == 21 & Chick %in% c("1", "35"))
  shares <- predict(chicks, last, "gate", given = past)
  expect_identical(shares[1, ], predict(chicks, last, "gate")[1, ])
  expect_equal(shares[2, ], predict(chicks, past, "posterior")[match("35", past$Chick), ])
  both <- rbind(subset(past, Chick == "35"), last[2, ])
  expect_close(
    predict(chicks, last, "log_density", given = past)[2],
    logLik(chicks, both) - logLik(chicks, head(both, -1)),
    1e-9
  )
})

test_that("new data may have gaps, one row or none", {
  rows <- ChickWeight[c(1, 300, 578), ]
  gappy <- transform(rows, Time = replace(Time, 2, NA))
  for (type in c(
    "response",
    "component",
    "gate",
    "posterior",
    "cluster",
    "log_density",
    "cdf",
    "quantile"
  )) {
    whole <- as.matrix(predict(chicks, rows, type))
    expect_equal(as.matrix(predict(chicks, gappy, type)), whole[c(1, NA, 3), , drop = FALSE])
    expect_equal(
      as.matrix(predict(chicks, rows[3, ], type)),
      whole[3, , drop = FALSE],
      ignore_attr = TRUE
    )
    expect_identical(NROW(predict(chicks, rows[0, ], type)), 0L)
  }
  expect_refusal(predict(chicks, rows[-1], "posterior"), "lacks the column `weight`")
  expect_refusal(predict(chicks, rows, "class"), "cluster")
})

test_that("each family's density, distribution and draws agree with R's", {
  set.seed(1)
  data <- data.frame(x = runif(3000), trials = sample(9, 3000, TRUE))
  mean <- exp(data$x + sample(c(0, 2), 3000, TRUE))
  cases <- list(
    student = list(mean + rt(3000, 4) / 3, function(y, m, s, df) dt((y - m) / s, df) / s),
    gamma = list(rgamma(3000, 9, 9 / mean), function(y, m, s, df) dgamma(y, s^-2, s^-2 / m)),
    poisson = list(rpois(3000, mean), function(y, m, s, df) dpois(y, m)),
    negative_binomial = list(rnbinom(3000, 9, mu = mean), function(y, m, s, df) {
      dnbinom(y, s^-2, mu = m)
    }),
    binomial = list(rbinom(3000, data$trials, mean / 21), function(y, m, s, df) {
      dbinom(y, data$trials, m)
    }),
    lognormal = list(rlnorm(3000, log(mean), 0.3), function(y, m, s, df) {
      dlnorm(y, log(m) - s^2 / 2, s)
    }),
    beta = list(rbeta(3000, mean, 21 - mean), function(y, m, s, df) {
      dbeta(y, m / s^2, (1 - m) / s^2)
    })
  )
  for (family in names(cases)) {
    data$y <- cases[[family]][[1]]
    formula <- if (family == "binomial") cbind(y, trials - y) ~ x else y ~ x
    m <- linear_mixture(
      formula,
      data,
      2,
      family = family,
      restarts = 1,
      control = mixture_control(tolerance = 1e-6)
    )
    means <- predict(m, type = "component")
    densities <- sapply(1:2, function(j) {
      cases[[family]][[2]](
        data$y,
        means[, j],
        exp(open_mixture(m)$log_spread[j]),
        open_mixture(m)$shape[j]
      )
    })
    expect_close(predict(m, type = "log_density"), log(densities %*% m$shares), 1e-8)

    data$y <- as.matrix(simulate(m, seed = 1)$sim_1)[, 1]
    expect_gt(ks.test(residuals(m, newdata = data), "pnorm")$p.value, 0.001)
    data$y <- predict(m, data, "quantile", probs = 0.7)[, 1]
    expect_gte(min(predict(m, data, "cdf")), 0.7 - 1e-9)
    if (family_of(open_mixture(m))$discrete) {
      expect_lt(max(predict(m, transform(subset(data, y > 0), y = y - 1), "cdf")), 0.7)
    }
  }
})

test_that("simulation gives a group one class, and leaves R's generator alone", {
  data <- data.frame(id = rep(1:40, each = 5), y = rep(c(0, 100), each = 100) + sin(1:200))
  m <- linear_mixture(y ~ 1 | id, data, 2)
  set.seed(1)
  before <- .Random.seed
  draws <- simulate(m, 3, seed = 2)
  expect_identical(.Random.seed, before)
  expect_identical(dim(draws), c(200L, 3L))
  expect_lt(max(tapply(draws$sim_2, data$id, sd)), 5)
})

test_that("labels keep their shape and type", {
  flowers <- transform(iris, id = rep(1:30, 5))
  m <- suppressWarnings(linear_mixture(Species ~ Sepal.Width | id, flowers, 2, restarts = 2))
  expect_identical(dim(predict(m, iris, "component")), c(150L, 3L, m$k))
  expect_equal(rowSums(predict(m, iris)), rep(1, 150))
  expect_identical(levels(predict(m, iris, "class")), levels(iris$Species))
  expect_identical(levels(simulate(m, seed = 1)$sim_1), levels(iris$Species))
  expect_close(predict(get_expert(m, 1), iris), predict(m, iris, "component")[1:450], 1e-12)
})

test_that("the matrix form is the formula form", {
  x <- matrix(ChickWeight$Time)
  gate <- matrix(ChickWeight$Diet == "1") + 0
  m <- fit_mixture(
    x,
    ChickWeight$weight,
    2,
    group = ChickWeight$Chick,
    gate = gate,
    expert = net_linear(),
    random = FALSE,
    seed = 1,
    workers = 1
  )
  expect_equal(unname(coef(m)), unname(coef(chicks)))
  expect_equal(
    logLik(m, x, y = ChickWeight$weight, group = ChickWeight$Chick, gate = gate),
    logLik(chicks)
  )
  expect_refusal(predict(m, x), "`gate`")
})

test_that("the tidiers follow broom's conventions", {
  tidied <- tidy(chicks, conf.int = TRUE)
  expect_equal(
    as.matrix(tidied[1:6, c("conf.low", "conf.high")]),
    confint(chicks),
    ignore_attr = TRUE
  )
  expect_equal(glance(chicks)$BIC, BIC(chicks))
  augmented <- augment(chicks, ChickWeight)
  expect_equal(augmented$.fitted + augmented$.resid, ChickWeight$weight)
  expect_identical(augmented$.class, predict(chicks, type = "cluster"))
})

test_that("a mean that overflows spoils the quantiles of its own row alone", {
  m <- linear_mixture(carb ~ hp, mtcars, 1, family = poisson)
  rows <- data.frame(hp = c(100, 1e30))
  quantiles <- suppressWarnings(predict(m, rows, "quantile", probs = 0.5))
  expect_equal(quantiles[[1]], qpois(0.5, predict(m, rows)[[1]]))
  expect_false(is.finite(quantiles[[2]]))
})
