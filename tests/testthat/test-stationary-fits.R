test_that("a random intercept reaches its optimum on huge counts", {
  # Such counts fix each group's level, so the spread of those levels is the intercept's.
  data <- withr::with_seed(1, {
    id <- rep(1:40, each = 5)
    data.frame(id, y = round(1e7 * exp(rnorm(40)[id] + rnorm(200, 0, 0.5))))
  })
  m <- linear_mixture(y ~ 1 | id, data, 1, family = "poisson", random = ~1)
  levels <- log(tapply(data$y, data$id, mean))
  expect_true(m$converged)
  expect_close(coef(m), mean(levels), 0.01)
  expect_close(
    abs(open_mixture(m)$variances[[1]]$random),
    sqrt(mean((levels - mean(levels))^2)),
    0.01
  )
})

test_that("fits that say they converged have no slope left, in any units", {
  data <- response_data()
  cases <- list(
    list(life ~ x, "gamma"),
    list(life ~ x, "weibull"),
    list(heavy ~ x, "student"),
    list(heavy ~ x, logistic_family()),
    list(amount ~ x, family_hurdle("gamma")),
    list(count ~ x, family_zero_inflated("negative_binomial")),
    list(cbind(life, heavy) ~ x, family_joint("lognormal", "student"))
  )
  for (unit in c(1e-8, 1e9)) {
    scaled <- data
    scaled[c("life", "heavy", "amount", "x")] <- unit * data[c("life", "heavy", "amount", "x")]
    for (case in cases) {
      m <- linear_mixture(case[[1]], scaled, 1, family = case[[2]])
      m <- open_mixture(m)
      parts <- parameter_covariance(m, robust = FALSE)
      slope <- colSums(row_scores(m, parts$layout, m$rows))
      expect_true(m$converged)
      expect_lt(drop(slope %*% parts$matrix %*% slope), 1e-4)
    }
  }
})
