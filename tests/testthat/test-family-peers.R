#' @param errors A numeric vector: the peer's standard errors, in the order of ours.
expect_same_fit <- function(m, peer, errors = sqrt(diag(vcov(peer)))) {
  expect_close(logLik(m), logLik(peer), 1e-4)
  expect_equal(m$df, attr(logLik(peer), "df"))
  own <- sqrt(diag(vcov(m, robust = FALSE)))
  expect_close(own / errors[seq_along(own)], rep(1, length(own)), 0.01)
}

test_that("one class with extra zeros is pscl's zeroinfl() or hurdle()", {
  skip_without("pscl")
  data <- pscl::bioChemists
  for (dist in c("poisson", "negbin")) {
    base <- sub("negbin", "negative_binomial", dist)
    for (zero in c("constant", "network")) {
      formula <- if (zero == "network") art ~ fem + kid5 + ment else art ~ fem + kid5 + ment | 1
      own <- function(wrap) linear_mixture(art ~ fem + kid5 + ment, data, 1, wrap(base, zero))
      m <- own(family_hurdle)
      peer <- pscl::hurdle(formula, data, dist = dist)
      expect_same_fit(m, peer)
      expect_close(predict(m), predict(peer), 1e-3)
      # A constant chance of an extra zero is nil here once the counts have a spread of their own.
      if (dist == "poisson" || zero == "network") {
        m <- own(family_zero_inflated)
        peer <- pscl::zeroinfl(formula, data, dist = dist)
        expect_same_fit(m, peer)
        expect_close(coef(m), coef(peer)[seq_along(coef(m))], 0.01)
      }
    }
  }
})

test_that("a continuous hurdle is a logistic regression and a model of the rest", {
  data <- response_data()
  m <- linear_mixture(amount ~ x, data, 1, family = family_hurdle("lognormal", "network"))
  zeros <- glm(amount == 0 ~ x, binomial, data)
  rest <- lm(log(amount) ~ x, data, amount > 0)
  expect_close(coef(m), c(coef(rest), coef(zeros)), 1e-5)
  expect_close(logLik(m), logLik(zeros) + logLik(rest) - sum(rest$model[[1]]), 1e-6)
})

test_that("one censored class is survreg()'s", {
  skip_without("survival")
  data <- survival::lung
  data$from <- ifelse(data$time < 100, NA, data$time %/% 100 * 100)
  data$to <- ifelse(data$status == 1 & data$time >= 100, NA, data$time %/% 100 * 100 + 100)
  formulas <- c(
    survival::Surv(time, status) ~ age + sex,
    survival::Surv(time, status, type = "left") ~ age + sex,
    survival::Surv(from, to, type = "interval2") ~ age + sex
  )
  families <- list(
    weibull = NULL,
    lognormal = "lognormal",
    gaussian = gaussian,
    logistic = logistic_family()
  )
  for (formula in formulas) {
    for (dist in names(families)) {
      m <- linear_mixture(formula, data, 1, family = families[[dist]])
      peer <- survival::survreg(formula, data, dist = dist)
      expect_same_fit(m, peer)
      expect_equal(c(coef(m), sigma(m)), c(coef(peer), peer$scale), tolerance = 1e-5)
    }
  }
})

test_that("late entry, survival and hazard follow a likelihood written by hand", {
  skip_without("survival")
  data <- transform(survival::lung, entry = age, exit = age + time / 365, dead = status == 2)
  log_lik <- function(p) {
    scale <- exp(p[1] + p[2] * data$sex)
    beyond <- function(time) pweibull(time, exp(p[3]), scale, lower.tail = FALSE, log.p = TRUE)
    at_exit <- ifelse(
      data$dead,
      dweibull(data$exit, exp(p[3]), scale, log = TRUE),
      beyond(data$exit)
    )
    sum(at_exit - beyond(data$entry))
  }
  m <- linear_mixture(survival::Surv(entry, exit, dead) ~ sex, data, 1)
  own <- c(coef(m), -log(sigma(m)))
  expect_close(logLik(m), log_lik(own), 1e-8)
  best <- optim(own + 0.1, log_lik, control = list(fnscale = -1, reltol = 1e-14, maxit = 5000))
  expect_close(logLik(m), best$value, 1e-4)
  hessian <- optimHess(own, log_lik, control = list(ndeps = rep(1e-4, 3)))
  expect_close(sqrt(diag(vcov(m, robust = FALSE)) / diag(solve(-hessian))[1:2]), c(1, 1), 0.01)

  m <- linear_mixture(survival::Surv(time, event) ~ x | id, response_data(), 2)
  times <- c(0, 0.5, 2)
  scales <- exp(c(1, 0.3) %*% matrix(coef(m), 2))
  by_class <- function(of, ...) sapply(1:2, function(j) of(times, 1 / sigma(m)[j], scales[j], ...))
  beyond <- by_class(pweibull, lower.tail = FALSE)
  curve <- function(...) predict(m, data.frame(x = 0.3), times = times, ...)
  expect_close(curve("survival"), beyond %*% m$shares, 1e-10)
  expect_close(curve("hazard"), by_class(dweibull) %*% m$shares / beyond %*% m$shares, 1e-10)
  expect_close(curve("hazard", class = 2), (by_class(dweibull) / beyond)[, 2], 1e-10)

  # So late that no double holds the chance of getting there.
  shape <- 1 / sigma(m)[[2]]
  times <- scales[2] * 2000^(1 / shape)
  expect_close(curve("survival", class = 2), 0, 1e-300)
  expect_close(curve("hazard", class = 2) / (shape * 2000 / times), 1, 1e-8)
})

test_that("one ordinal class is polr()'s", {
  skip_without("MASS")
  data <- MASS::housing
  peer <- MASS::polr(Sat ~ Infl + Type, data, Freq, Hess = TRUE, control = list(reltol = 1e-14))
  m <- fit_mixture(Sat ~ Infl + Type, data, 1, "ordinal", net_linear(), weights = Freq, seed = 1)
  expect_same_fit(m, peer, sqrt(diag(vcov(peer)))[c(6, 1:5)])
  cuts <- tidy(m)$estimate[tidy(m)$part == "constant"]
  expect_close(c(coef(m)[-1], cuts - coef(m)[1]), c(coef(peer), peer$zeta), 1e-4)
  expect_close(predict(m, data), fitted(peer), 1e-5)
  expect_identical(as.character(predict(m, data, "class")), as.character(predict(peer)))
  expect_warning(linear_mixture(Sat ~ Infl, data, 1), "\"ordinal\"", class = "nnmix_family")
})

test_that("one class of choices is clogit()'s, in any order of the rows", {
  skip_without("survival")
  withr::local_package("survival")
  peer <- clogit(case ~ spontaneous + factor(induced) + strata(stratum), infert)
  formula <- case ~ spontaneous + factor(induced) + age
  m <- linear_mixture(formula, infert, 1, family = family_choice(~stratum))
  expect_close(c(coef(m)[1:3], logLik(m)), c(coef(peer), logLik(peer)), 1e-5)
  expect_close(sqrt(diag(vcov(m, robust = FALSE))[1:3] / diag(vcov(peer))), rep(1, 3), 0.01)
  expect_identical(coef(m)[["age"]], NA_real_)
})

test_that("occasions may be numbered within each group", {
  data <- transform(response_data(), occasion = set %% 2)
  own <- function(set) linear_mixture(chosen ~ x | id, data, 2, family_choice(set), restarts = 3)
  m <- own(~occasion)
  expect_identical(coef(m), coef(own(~set)))
  expect_close(rowsum(predict(m, data), data$set), rep(1, 80), 1e-12)
})

test_that("one multivariate normal class is lm()'s", {
  formula <- cbind(Sepal.Length, Sepal.Width, Petal.Length) ~ Petal.Width
  peer <- lm(formula, iris)
  m <- linear_mixture(formula, iris, 1, family = "mvnormal")
  covariance <- crossprod(residuals(peer)) / 150
  expect_close(logLik(m), -75 * (3 * log(2 * pi) + log(det(covariance)) + 3), 1e-4)
  expect_close(c(coef(m), sigma(m)), c(coef(peer), sqrt(diag(covariance))), 1e-5)
  expect_close(sqrt(diag(vcov(m, robust = FALSE)) / diag(vcov(peer))), rep(1, 6), 0.01)
  draws <- do.call(rbind, lapply(simulate(m, 40, seed = 1), `-`, predict(m)))
  expect_close(cor(draws), cov2cor(covariance), 0.04)
})

test_that("clusters are mclust's", {
  skip_without("mclust")
  start <- mclust::unmap(faithful$waiting > 70)
  peer <- mclust::meVVV(faithful, start, control = mclust::emControl(tol = 1e-12))
  m <- linear_mixture(cbind(eruptions, waiting) ~ 1, faithful, 2, "mvnormal", restarts = 5)
  expect_close(c(logLik(m), coef(m)), c(peer$loglik, peer$parameters$mean[, 2:1]), 1e-4)
  expect_equal(m$df, mclust::nMclustParams("VVV", 2, 2))
})

test_that("one joint class is each response's own fit, to the rows that have it", {
  data <- response_data()
  data$number[1:30] <- NA
  data$count[21:50] <- NA
  family <- family_joint("gaussian", poisson)
  expect_warning(m <- linear_mixture(cbind(number, count) ~ x, data, 1, family), "10 rows")
  peers <- list(lm(number ~ x, data), glm(count ~ x, poisson, data))
  expect_close(c(coef(m), logLik(m)), c(sapply(peers, coef), sum(sapply(peers, logLik))), 1e-5)
  expect_identical(
    is.na(residuals(m, newdata = data)),
    is.na(as.matrix(data[c("number", "count")], rownames.force = TRUE))
  )
  kept <- data[-(21:30), ]
  own <- fit_mixture(kept$x, cbind(kept$number, kept$count), 1, family, net_linear(), seed = 1)
  expect_close(logLik(own), logLik(m), 1e-8)
})

test_that("without groups the classes share their chance of a zero, as in flexmix", {
  skip_without("flexmix")
  data <- response_data()
  family <- family_zero_inflated("poisson", "constant")
  m <- linear_mixture(count ~ x, data, 2, family, restarts = 6)
  zero <- tidy(m)$estimate[tidy(m)$term == "zero"]
  expect_identical(zero[1], zero[2])
  start <- cbind(0.5 * (data$count == 0), predict(m, type = "posterior"))
  peer <- flexmix::flexmix(
    count ~ x,
    data,
    cluster = start / rowSums(start),
    model = flexmix::FLXMRziglm(family = "poisson"),
    control = list(tolerance = 1e-10, iter.max = 500)
  )
  expect_close(c(logLik(m), m$df, zero[1]), c(peer@logLik, peer@df, peer@prior[1]), 1e-3)
})

test_that("a random intercept is integrated out of a family with constants", {
  data <- response_data()
  m <- linear_mixture(rating ~ x | id, data, 1, "ordinal", random = ~1)
  table <- tidy(m)
  cuts <- c(-Inf, table$estimate[table$part == "constant"], Inf)
  spread <- table$estimate[table$part == "variance"]
  group_chance <- function(rows) {
    eta <- coef(m)[1] + coef(m)[2] * rows$x
    label <- as.integer(rows$rating)
    given <- function(z) prod(plogis(cuts[label + 1] - eta - z) - plogis(cuts[label] - eta - z))
    integrate(
      function(z) sapply(z, given) * dnorm(z, 0, spread),
      -Inf,
      Inf,
      rel.tol = 1e-9,
      abs.tol = 0
    )$value
  }
  expect_close(logLik(m), sum(log(sapply(split(data, data$id), group_chance))), 1e-3)
})
