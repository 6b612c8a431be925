column_data <- function() {
  withr::with_seed(1, {
    x <- rnorm(300)
    data.frame(
      x,
      y = x + rnorm(300),
      dose = factor(sample(c(10, 20, 50), 300, TRUE)),
      smokes = factor(ifelse(runif(300) < plogis(x), "yes", "no")),
      drinks = ifelse(runif(300) < plogis(-x), "yes", "no"),
      time = rexp(300),
      dead = rbinom(300, 1, 0.6)
    )
  })
}

test_that("censored times inside cbind() are refused by name", {
  skip_without("survival")
  data <- column_data()
  data$life <- survival::Surv(data$time, data$dead)
  own <- function(formula, ...) linear_mixture(formula, data, 1, family = family_joint(...))
  both <- cbind(y, survival::Surv(time, dead)) ~ x
  expect_refusal(own(both, "gaussian", "weibull"), "censored times `survival::Surv")
  expect_refusal(own(both, "gaussian", "weibull", "binomial"), "censored times")
  expect_refusal(own(base::cbind(y, life) ~ x, "gaussian"), "censored times `life`")
  expect_refusal(fit(net_linear(), cbind(y, life) ~ x, data), "censored times `life`")
})

test_that("factors and text in cbind() keep their labels", {
  data <- column_data()
  family <- family_joint("gaussian", "multinomial", "binomial", "binomial")
  m <- expect_no_warning(linear_mixture(cbind(y, dose, smokes, drinks) ~ x, data, 1, family))
  apart <- c(
    logLik(lm(y ~ x, data)),
    logLik(linear_mixture(dose ~ x, data, 1)),
    logLik(glm(smokes ~ x, binomial, data)),
    logLik(glm(drinks == "yes" ~ x, binomial, data))
  )
  expect_close(logLik(m), sum(apart), 1e-4)
  expect_identical(colnames(predict(m))[2:4], paste0("dose:", c(10, 20, 50)))
  drawn <- simulate(m, seed = 1)$sim_1
  expect_identical(levels(drawn$dose), c("10", "20", "50"))
  expect_setequal(as.character(drawn$drinks), c("no", "yes"))

  # New rows are matched by their labels, whatever their levels or types.
  rows <- which(data$dose != 10 & data$smokes == "yes")
  new <- transform(droplevels(data[rows, ]), drinks = factor(drinks, c("yes", "no")))
  densities <- expect_no_warning(predict(m, new, "log_density"))
  expect_equal(densities, predict(m, data, "log_density")[rows], ignore_attr = TRUE)
  expect_refusal(logLik(m, transform(new, dose = "30")), "not there at first")
  arrays <- linear_mixture(as.matrix(data["x"]), data[2:5], 1, family = family)
  expect_close(logLik(arrays), logLik(m), 1e-6)
})

test_that("a labelled column may be computed, or missing", {
  data <- column_data()
  data$smokes[1:20] <- NA
  m <- linear_mixture(cbind(smokes, factor(drinks)) ~ x, data, 1, family = family_joint("binomial"))
  apart <- list(glm(smokes ~ x, binomial, data), glm(drinks == "yes" ~ x, binomial, data))
  expect_close(logLik(m), sum(vapply(apart, logLik, 0)), 1e-5)
  expect_no_warning(logLik(m, data[data$drinks == "yes", ]))
})

test_that("a factor's codes are never taken for numbers", {
  data <- column_data()
  own <- function(family) linear_mixture(cbind(y, dose) ~ x, data, 1, family = family)
  expect_refusal(own(family_joint("gaussian")), "`dose` must be numeric")
  expect_refusal(own("mvnormal"), "`dose` of .* holds labels")
  expect_refusal(own(NULL), "holds labels")
  expect_refusal(fit(net_linear(), cbind(y, dose) ~ x, data), "holds labels")
})

test_that("ordinal quantiles are on the user's own scale", {
  data <- withr::with_seed(1, {
    x <- rnorm(600)
    data.frame(x, score = 2 + findInterval(3 * x + rlogis(600), c(-1.5, 0.8, 2)))
  })
  medians <- function(formula) {
    m <- linear_mixture(formula, data, 1, family = "ordinal")
    as.vector(predict(m, data.frame(x = c(-2, 0, 2)), "quantile", probs = 0.5))
  }
  expect_equal(medians(score ~ x), c(2, 3, 5))
  expect_equal(medians(ordered(score, 1:5) ~ x), c(2, 3, 5))
  expect_equal(medians(ordered(score) ~ x), c(2, 3, 5))
  expect_equal(medians(ordered(score, 1:5, letters[1:5]) ~ x), c(2, 3, 5))
  expect_equal(medians(I(10 * score - 30) ~ x), c(-10, 0, 20))
})

test_that("sets that are numbered within persons need the person in new data", {
  data <- response_data()
  data$trip <- (data$set - 1) %% 2
  m <- linear_mixture(chosen ~ x | id, data, 1, family = family_choice(~trip))
  expect_close(rowsum(predict(m, data[c("x", "trip", "id")]), data$set), rep(1, 80), 1e-9)
  expect_refusal(predict(m, data[c("x", "trip")]), "lacks the column `id`")
  m <- linear_mixture(chosen ~ x | id, data, 1, family = family_choice(~set))
  expect_close(rowsum(predict(m, data[c("x", "set")]), data$set), rep(1, 80), 1e-9)
})

test_that("absurd numbers of draws, quantiles and times are refused at once", {
  messages <- in_subprocess(.timeout = 30, {
    library(nnmix)
    data <- data.frame(x = seq_len(5000), y = sin(seq_len(5000)))
    m <- fit_mixture(y ~ x, data, 1, expert = net_linear(), seed = 1, workers = 1)
    options(nnmix.max_memory = 1e9)
    said <- function(code) tryCatch(code, nnmix_error = conditionMessage)
    many <- seq(0, 1, length.out = 1e6)
    list(
      said(simulate(m, 1e7)),
      said(simulate(m, 5e5)),
      said(predict(m, data[1, ], "quantile", probs = many)),
      said(predict(m, type = "survival", times = many))
    )
  })
  expect_match(messages[[1]], "`nsim` is 10,000,000")
  expect_match(messages[[2]], "`nsim` asks for.* GB")
  expect_match(messages[[3]], "`probs` has 1,000,000")
  expect_match(messages[[4]], "`times` has 1,000,000")
})
