item_answers <- function(rows = 300) {
  withr::with_seed(1, {
    class <- rep(1:2, length.out = rows)
    item <- function(labels) factor(rbinom(rows, labels - 1, c(0.25, 0.7)[class]))
    data.frame(a = item(3), b = item(2), c = item(4), d = item(2), z = class + rnorm(rows), class)
  })
}

# Exactly this many of EM's own steps.
em_steps <- function(steps, start) {
  mixture_control(max_iterations = steps, tolerance = 0, start = start)
}

test_that("items take the steps of EM written by hand, with gaps and weights", {
  data <- item_answers()
  data$a[1:30] <- NA
  weights <- rep(1:3, 100)
  posterior <- start <- 0.1 + 0.8 * diag(2)[data$class, ]
  for (step in 1:4) {
    joint <- sapply(1:2, function(j) {
      own <- weights * posterior[, j]
      chances <- lapply(data[1:4], function(item) proportions(tapply(own, item, sum))[item])
      sum(own) / sum(weights) * apply(do.call(cbind, chances), 1, prod, na.rm = TRUE)
    })
    posterior <- joint / rowSums(joint)
  }
  m <- suppressWarnings(fit_mixture(
    cbind(a, b, c, d) ~ 1,
    cbind(data, weights),
    2,
    family_joint("multinomial", "binomial", "multinomial", "binomial"),
    net_linear(),
    weights = weights,
    control = em_steps(4, start),
    workers = 1
  ))
  expect_close(logLik(m), sum(weights * log(rowSums(joint))), 1e-8)
})

test_that("latent classes reach poLCA's optimum, with a gate and with chances of zero", {
  skip_without("poLCA")
  data <- item_answers()
  formula <- cbind(a, b, c, d) ~ 1
  m <- linear_mixture(formula, data, 2, family_joint("multinomial"), gate = ~z)
  peer <- withr::with_seed(1, poLCA::poLCA(update(formula, ~z), data, 2, verbose = FALSE))
  expect_close(logLik(m), peer$llik, 1e-6)

  ratings <- package_data("carcinoma", "poLCA") - 1
  m <- linear_mixture(cbind(A, B, C, D, E, F, G) ~ 1, ratings, 3, family_joint("binomial")) # nolint
  # Agresti (2002), as poLCA's help page has it.
  expect_close(logLik(m), -293.705, 1e-3)
  expect_true(m$converged)
})

test_that("full covariances reach mclust's optimum, apart or in common", {
  skip_without("mclust")
  data <- data.frame(y = I(as.matrix(iris[1:4]) * rep(c(1e-4, 1, 1e5, 1), each = 150)))
  control <- mixture_control(start = iris$Species)
  start <- mclust::unmap(iris$Species)
  exact <- mclust::emControl(tol = 1e-13)
  peers <- list(mclust::meVVV, mclust::meEEE)
  for (i in 1:2) {
    common <- list(character(), "dispersion")[[i]]
    m <- linear_mixture(y ~ 1, data, 3, "mvnormal", common = common, control = control)
    peer <- peers[[i]](iris[1:4], start, control = exact)
    expect_close(logLik(m), peer$loglik - 150 * log(10), 1e-5)
  }
})

test_that("one class of several regressions is least squares", {
  formula <- cbind(mpg, disp, qsec) ~ wt + factor(cyl)
  errors <- residuals(lm(formula, mtcars))
  height <- function(log_determinant) -16 * (log_determinant + 3 * log(2 * pi) + 3)
  full <- linear_mixture(formula, mtcars, 1, "mvnormal")
  expect_close(logLik(full), height(log(det(crossprod(errors) / 32))), 1e-8)
  apart <- linear_mixture(formula, mtcars, 1, family_joint("gaussian"))
  expect_close(logLik(apart), height(sum(log(colMeans(errors^2)))), 1e-8)
})

test_that("independent responses with predictors are each their own regression", {
  data <- item_answers()
  data$n <- withr::with_seed(1, rpois(300, exp(data$z / 2)))
  family <- family_joint("multinomial", "binomial", "poisson")
  m <- linear_mixture(cbind(c, b, n) ~ z, data, 1, family)
  own <- logLik(nnet::multinom(c ~ z, data, trace = FALSE, reltol = 1e-14)) +
    logLik(glm(b ~ z, binomial, data)) +
    logLik(glm(n ~ z, poisson, data))
  expect_close(logLik(m), own, 1e-6)
})

test_that("a class that lies in a plane is no answer", {
  # Rounded measurements have many small subsets that do.
  formula <- cbind(Sepal.Length, Sepal.Width, Petal.Length, Petal.Width) ~ 1
  for (seed in 1:3) {
    expect_close(logLik(linear_mixture(formula, iris, 3, "mvnormal", seed = seed)), -180.185, 1e-3)
  }
})
