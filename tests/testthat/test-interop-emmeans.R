# The peers have classical errors.
means_table <- function(..., robust = FALSE) {
  table <- as.data.frame(suppressMessages(summary(emmeans::emmeans(..., robust = robust))))
  unname(as.matrix(table[match("SE", names(table)) - 1:0]))
}

pairs_table <- function(..., columns = c("estimate", "SE")) {
  means <- suppressMessages(emmeans::emmeans(..., robust = FALSE))
  unname(as.matrix(as.data.frame(summary(pairs(means)))[columns]))
}

claims <- function(count = 500) {
  withr::with_seed(1, {
    data <- data.frame(g = gl(3, 1, count), x = rnorm(count), size = runif(count, 1, 9))
    kept <- rbinom(count, 1, plogis(1 + data$x - (data$g == 2)))
    transform(data, y = kept * rpois(count, size * exp(x / 3 + (g == 3) / 2)))
  })
}

test_that("emmeans gives the classes' means of a mixture with a gate", {
  skip_without("emmeans")
  m <- linear_mixture(weight ~ Time | Chick, ChickWeight, 2, gate = ~ I(Diet == 1), restarts = 3)
  found <- means_table(m, ~class, at = list(Time = 10), robust = TRUE)
  expect_close(found[, 1], predict(m, data.frame(Time = 10, Diet = "1"), "component"), 1e-8)
  at <- rbind(c(1, 10, 0, 0), c(0, 0, 1, 10))
  expect_close(found[, 2]^2, diag(at %*% vcov(m)[1:4, 1:4] %*% t(at)), 1e-5)
})

test_that("emmeans counts extra zeros as it does for pscl", {
  skip_without("emmeans", "pscl")
  data <- claims()
  exact <- list(reltol = 1e-14, data = data)
  cases <- list(
    list(family_zero_inflated("poisson"), pscl::zeroinfl, quote(g + x)),
    list(family_zero_inflated("poisson", "constant"), pscl::zeroinfl, 1),
    list(family_hurdle("poisson"), pscl::hurdle, quote(g + x)),
    list(family_hurdle("poisson", "constant"), pscl::hurdle, 1)
  )
  for (case in cases) {
    m <- linear_mixture(y ~ g + x + offset(log(size)), data, 1, family = case[[1]])
    formula <- eval(bquote(y ~ g + x + offset(log(size)) | .(case[[3]])))
    peer <- do.call(case[[2]], c(formula, exact))
    grid <- data.frame(g = gl(3, 1), x = mean(data$x), size = mean(data$size))
    found <- means_table(m, ~g, type = "response")
    expect_close(found[, 1], predict(peer, grid), 1e-3)
    slope <- function(j) {
      moved <- peer
      values <- replace(coef(peer), j, coef(peer)[j] + 1e-6)
      moved$coefficients <- relist(values, peer$coefficients)
      (predict(moved, grid) - predict(peer, grid)) / 1e-6
    }
    gradients <- vapply(seq_along(coef(peer)), slope, numeric(3))
    errors <- sqrt(diag(gradients %*% vcov(peer) %*% t(gradients)))
    expect_close(found[, 2], errors, 1e-3)
    link <- means_table(m, ~g, mode = "link", at = list(x = 0, size = 1, outcome = "output1"))
    expect_close(link[1, 1], coef(peer)[[1]], 1e-3)
  }
  m <- linear_mixture(y ~ g + x, data, 1, family = cases[[1]][[1]])
  peer <- pscl::zeroinfl(y ~ g + x, data, reltol = 1e-14)
  expect_close(pairs_table(m, ~g), pairs_table(peer, ~g, data = data), 1e-3)
  two <- linear_mixture(y ~ g + x, data, 2, family = cases[[1]][[1]], restarts = 2)
  found <- means_table(two, ~ g | class, at = list(x = 0), robust = TRUE)
  expect_close(found[, 1], predict(two, data.frame(g = gl(3, 1), x = 0), "component"), 1e-8)
  expect_close(means_table(two, ~ g | class, at = list(x = 0), vcov. = vcov), found, 1e-6)
})

test_that("emmeans takes `vcov.` as it does for lm()", {
  skip_without("emmeans", "sandwich")
  m <- linear_mixture(weight ~ Time + Diet, ChickWeight, 1)
  peer <- lm(weight ~ Time + Diet, ChickWeight)
  clustered <- sandwich::vcovCL(peer, ChickWeight$Chick)
  for (given in list(clustered, unname(clustered), sandwich::sandwich, sandwich::vcovHC)) {
    expected <- means_table(peer, ~Diet, vcov. = given)
    expect_close(means_table(m, ~Diet, vcov. = given), expected, 1e-5)
  }
  expect_close(
    pairs_table(m, ~Diet, vcov. = clustered[5:1, 5:1]),
    pairs_table(peer, ~Diet, vcov. = clustered),
    1e-5
  )
  expect_refusal(means_table(m, ~Diet, vcov. = diag(3)), "5 coefficients")
  resampled <- bootstrap_mixture(m, 3, seed = 1, workers = 1)
  expect_refusal(means_table(resampled, ~Diet, vcov. = clustered), "linear experts")
})

test_that("emmeans takes no response for a transformation that is none", {
  skip_without("emmeans", "survival")
  data <- survival::veteran
  formula <- survival::Surv(time, status) ~ celltype + karno
  for (family in c("weibull", "lognormal")) {
    m <- linear_mixture(formula, data, 1, family = family)
    peer <- survival::survreg(formula, data, dist = family)
    expect_close(pairs_table(m, ~celltype), pairs_table(peer, ~celltype, data = data), 1e-4)
    ratios <- pairs_table(m, ~celltype, type = "response", columns = "ratio")
    expect_close(log(ratios), pairs_table(peer, ~celltype, data = data)[, 1], 1e-4)
  }
  m <- linear_mixture(factor(time > 90) ~ celltype, data, 1)
  found <- means_table(m, ~celltype, type = "response")
  expect_close(found[, 1], tapply(data$time > 90, data$celltype, mean), 1e-6)
  found <- means_table(linear_mixture(log(time) ~ celltype, data, 1), ~celltype, type = "response")
  expect_close(found[, 1], exp(tapply(log(data$time), data$celltype, mean)), 1e-6)
})

test_that("emmeans holds an `offset` argument at its mean, as for glm()", {
  skip_without("emmeans")
  data <- claims()
  m <- fit_mixture(y ~ g + x, data, 1, "poisson", net_linear(), offset = log(size), seed = 1)
  peer <- glm(y ~ g + x, poisson, data, offset = log(size), epsilon = 1e-12)
  expected <- means_table(peer, ~g, type = "response")
  expect_close(means_table(m, ~g, type = "response"), expected, 1e-5)
  expect_close(means_table(m, ~g, type = "response", data = data), expected, 1e-5)
  expect_close(means_table(m, ~g, offset = 0), means_table(peer, ~g, offset = 0), 1e-5)
  zeros <- update(m, family = family_hurdle("poisson"))
  grid <- data.frame(g = gl(3, 1), x = mean(data$x), size = exp(mean(log(data$size))))
  expect_close(means_table(zeros, ~g)[, 1], predict(zeros, grid), 1e-8)
})

test_that("emmeans finds not estimable what it does for glm(), at any reference level", {
  skip_without("emmeans")
  for (reference in c("L", "M", "H")) {
    data <- subset(warpbreaks, wool != "B" | tension != "H")
    data$tension <- relevel(data$tension, reference)
    m <- linear_mixture(breaks ~ wool * tension, data, 1, family = "poisson")
    peer <- glm(breaks ~ wool * tension, poisson, data, epsilon = 1e-12)
    for (specs in c(~wool, ~tension, ~ wool | tension)) {
      expect_equal(means_table(m, specs), means_table(peer, specs), tolerance = 1e-5)
      expect_equal(pairs_table(m, specs), pairs_table(peer, specs), tolerance = 1e-5)
    }
    tests <- lapply(list(m, peer), emmeans::joint_tests, robust = FALSE)
    expect_equal(tests[[1]], tests[[2]], tolerance = 1e-4, ignore_attr = TRUE)
    large <- linear_mixture(y ~ wool * tension, transform(data, y = 1e9 * breaks), 1)
    expect_identical(is.na(means_table(large, ~wool)[, 1]), c(FALSE, TRUE))
    found <- means_table(m, ~ wool * tension, mode = "response")
    expect_equal(found[, 1], c(tapply(data$breaks, data[2:3], mean)), tolerance = 1e-6)
  }
})
