gappy_cars <- function() {
  data <- transform(mtcars, count = rep(1:2, 16))
  data$mpg[3] <- NA
  data$wt[c(1, 20)] <- NA
  data
}

test_that("weights() are those of lm()", {
  data <- gappy_cars()
  for (action in c(na.omit, na.exclude)) {
    m <- fit_mixture(mpg ~ wt, data, 1, expert = net_linear(), weights = count, na.action = action)
    expect_equal(weights(m), weights(lm(mpg ~ wt, data, weights = count, na.action = action)))
  }
  expect_null(weights(linear_mixture(mpg ~ wt, mtcars, 1)))
})

test_that("a binomial's weights() are its trials, as those of glm() are", {
  data <- transform(esoph, size = ncases + ncontrols)
  counts <- cbind(ncases, ncontrols) ~ alcgp
  expected <- unname(weights(glm(counts, binomial, data)))
  expect_equal(weights(linear_mixture(counts, data, 1, family = "binomial")), expected)
  m <- fit_mixture(ncases / size ~ 1, data, 1, family = "binomial", weights = size)
  expect_equal(weights(m), expected)
})

test_that("confint() refuses an absurd `parm` without reading it", {
  expect_refusal(confint(linear_mixture(mpg ~ wt, mtcars, 1), 1:1e9), "`parm` has 1,000,000,000")
})

test_that("ranef() answers as nlme's and as lme4's", {
  skip_without("lme4")
  formula <- weight ~ Time + (Time | Chick)
  effects <- nlme::ranef(linear_mixture(formula, ChickWeight, 1))
  control <- lme4::lmerControl("bobyqa")
  peer <- nlme::ranef(lme4::lmer(formula, ChickWeight, REML = FALSE, control = control))
  expect_equal(effects$Chick, peer$Chick, tolerance = 1e-3, ignore_attr = "postVar")
  expect_identical(effects[["Chick"]], effects$Chick)
  expect_identical(dimnames(effects), list(as.character(1:50), c("(Intercept)", "Time")))
  expect_identical(effects$Time, effects[[2]])
  expect_identical(effects[["2", "Time"]], effects$Chick["2", "Time"])
  expect_identical(dim(effects[1:3, ]$Chick), c(3L, 2L))
})

test_that("augment() keeps the rows that na.exclude leaves out", {
  data <- gappy_cars()
  m <- linear_mixture(mpg ~ wt, data, 1, na.action = na.exclude)
  peer <- lm(mpg ~ wt, data, na.action = na.exclude)
  found <- augment(m)
  expect_identical(found[c("mpg", "wt")], data[c("mpg", "wt")])
  expect_equal(found$.fitted, unname(fitted(peer)))
  expect_equal(found$.resid, unname(residuals(peer)))
  expect_identical(is.na(found$.class), unname(is.na(fitted(peer))))
  expect_identical(nrow(augment(linear_mixture(mpg ~ wt, data, 1, na.action = na.omit))), 29L)
  grouped <- linear_mixture(mpg ~ wt | cyl, data, 1, random = ~1, na.action = na.exclude)
  expect_identical(is.na(augment(grouped)$.fitted_group), is.na(found$.fitted))
})

test_that("fitted values, residuals and draws are named by their rows, as those of lm()", {
  for (data in list(gappy_cars(), `rownames<-`(gappy_cars(), NULL))) {
    for (action in c(na.omit, na.exclude)) {
      m <- fit_mixture(mpg ~ wt, data, 1, NULL, net_linear(), subset = cyl > 4, na.action = action)
      peer <- lm(mpg ~ wt, data, subset = cyl > 4, na.action = action)
      expect_equal(fitted(m), fitted(peer))
      expect_equal(residuals(m, "response"), residuals(peer))
      expect_named(residuals(m), names(residuals(peer)))
      expect_identical(dimnames(simulate(m, 2)), list(names(fitted(peer)), c("sim_1", "sim_2")))
      expect_equal(fitted(m, data[5:4, ]), predict(peer, data[5:4, ]))
    }
  }
  labels <- linear_mixture(Species ~ Sepal.Width, iris[-1, ], 1)
  expect_identical(rownames(fitted(labels)), rownames(iris)[-1])
})

test_that("simulate() records its seed as it does for lm()", {
  withr::local_seed(1)
  m <- linear_mixture(mpg ~ wt, mtcars, 1)
  peer <- simulate(lm(mpg ~ wt, mtcars), seed = 7)
  expect_identical(attr(simulate(m, seed = 7), "seed"), attr(peer, "seed"))
  expect_identical(simulate(m, seed = attr(peer, "seed")), simulate(m, seed = 7))
  draws <- simulate(m)
  expect_false(identical(simulate(m)$sim_1, draws$sim_1))
  assign(".Random.seed", attr(draws, "seed"), globalenv()) # nolint: object_name_linter.
  expect_identical(simulate(m), draws)
})
