test_that("linear mixtures reach the published optima, with their degrees of freedom", {
  optima <- read.csv(system.file("bench", "linear-optima.csv", package = "nnmix"))
  side <- function(text) if (nzchar(text)) as.formula(text)
  for (case in split(optima, seq_len(nrow(optima)))) {
    data <- package_data(case$data, case$package)
    for (seed in 1:2) {
      m <- linear_mixture(
        side(case$formula),
        data,
        case$k,
        family = case$family,
        gate = side(case$gate),
        shared = side(case$shared),
        seed = seed
      )
      expect_close(logLik(m), case$log_lik, 1e-3)
      expect_equal(attr(logLik(m), "df"), case$df)
      expect_gte(min(diff(m$trace)), -1e-10)
    }
  }
})

test_that("with one class, the fit is that of lm(), glm(), glm.nb() and multinom()", {
  expect_peer <- function(m, peer, log_lik = logLik(peer)) {
    expect_equal(coef(m), coef(peer), tolerance = 1e-6)
    expect_close(logLik(m), log_lik, 1e-6)
  }
  exact <- glm.control(1e-13, 100)
  formula <- mpg ~ wt * factor(am) + I(2 * wt)
  expect_peer(linear_mixture(formula, mtcars, 1), lm(formula, mtcars))
  expect_peer(
    linear_mixture(mpg ~ 0 + wt + offset(hp / 9), mtcars, 1),
    lm(mpg ~ 0 + wt + offset(hp / 9), mtcars)
  )
  formula <- Claims ~ District + Age + offset(log(Holders))
  peer <- glm(formula, poisson, MASS::Insurance, control = exact)
  m <- linear_mixture(formula, MASS::Insurance, 1, family = poisson)
  expect_peer(m, peer)
  expect_equal(vcov(m, robust = FALSE), vcov(peer), tolerance = 1e-5)
  expect_close(predict(m, MASS::Insurance), fitted(peer), 1e-5)
  expect_equal(BIC(m), BIC(peer))
  formula <- cbind(ncases, ncontrols) ~ agegp
  expect_peer(
    linear_mixture(formula, esoph, 1, family = "binomial"),
    glm(formula, binomial, esoph, control = exact)
  )
  expect_peer(
    linear_mixture(Days ~ Age, MASS::quine, 1, family = "negative_binomial"),
    MASS::glm.nb(Days ~ Age, MASS::quine, control = exact)
  )
  peer <- glm(mpg ~ wt, Gamma("log"), mtcars, control = exact)
  shape <- MASS::gamma.shape(peer, eps.max = 1e-10, it.lim = 50)$alpha
  expect_peer(
    linear_mixture(mpg ~ wt, mtcars, 1, family = "gamma"),
    peer,
    sum(dgamma(mtcars$mpg, shape, shape / fitted(peer), log = TRUE))
  )
  peer <- nnet::multinom(Species ~ Sepal.Width, iris, trace = FALSE, reltol = 1e-15)
  m <- linear_mixture(Species ~ Sepal.Width, iris, 1)
  expect_close(coef(m), t(coef(peer)), 1e-4)
  expect_close(logLik(m), logLik(peer), 1e-6)
})

test_that("Student errors and a varying spread reach the optimum that optim() finds", {
  set.seed(1)
  data <- data.frame(x = runif(400))
  data$y <- 1 + 2 * data$x + exp(data$x - 1) * rt(400, 3)
  minus_log_lik <- function(p) {
    spread <- exp(p[3] + p[4] * data$x)
    -sum(dt((data$y - p[1] - p[2] * data$x) / spread, exp(p[5]), log = TRUE) - log(spread))
  }
  best <- optim(
    c(1, 2, -1, 1, 1),
    minus_log_lik,
    method = "BFGS",
    hessian = TRUE,
    control = list(reltol = 1e-14)
  )
  m <- linear_mixture(y ~ x, data, 1, family = "student", dispersion = "network")
  expect_close(c(coef(m), log(open_mixture(m)$shape), logLik(m)), c(best$par, -best$value), 1e-3)
  expect_close(vcov(m, robust = FALSE), solve(best$hessian)[1:4, 1:4], 1e-4)
  expect_equal(m$df, 5)
})

test_that("vcov() inverts the Hessian of the whole mixture's likelihood", {
  data <- package_data("NPreg", "flexmix")
  data$id2 <- as.integer(data$id2)
  data$z <- sin(data$id2)
  m <- linear_mixture(yn ~ x | id2, data, 2, gate = ~z, shared = ~yp)
  minus_log_lik <- function(p) {
    joint <- function(j) {
      rowsum(
        dnorm(data$yn, p[2 * j - 1] + p[2 * j] * data$x + p[5] * data$yp, exp(p[7 + j]), TRUE),
        data$id2
      )
    }
    second <- plogis(p[6] + p[7] * sin(sort(unique(data$id2))))
    -sum(log((1 - second) * exp(joint(1)) + second * exp(joint(2))))
  }
  estimate <- c(coef(m), log(sigma(m)))
  expect_close(-minus_log_lik(estimate), logLik(m), 1e-8)
  hessian <- optimHess(estimate, minus_log_lik)
  expect_equal(vcov(m, robust = FALSE), solve(hessian)[1:7, 1:7], tolerance = 1e-3)
  expect_equal(
    unname(confint(m, 2, 0.9, robust = FALSE)[, 2]),
    unname(coef(m)[2] + qnorm(0.95) * sqrt(vcov(m, robust = FALSE)[2, 2]))
  )
})

test_that("a weight of two is the row twice, with groups and without", {
  data <- package_data("NPreg", "flexmix")
  data$w <- rep(c(2, 1, 0, 3), 50)
  for (formula in c(yn ~ x + I(x^2), yn ~ x + I(x^2) | id2)) {
    weighted <- fit_mixture(
      formula,
      data,
      2,
      expert = net_linear(),
      weights = w,
      random = FALSE,
      seed = 1,
      workers = 1
    )
    repeated <- linear_mixture(formula, data[rep(1:200, data$w), ], 2)
    expect_equal(logLik(weighted), logLik(repeated), tolerance = 1e-8)
    expect_equal(logLik(weighted, data), logLik(weighted))
    expect_equal(vcov(weighted), vcov(repeated), tolerance = 1e-3)
  }
})

test_that("aliasing and separation are reported", {
  expect_output(print(linear_mixture(mpg ~ wt + I(2 * wt), mtcars, 1)), "Aliased.*I\\(2 \\* wt\\)")
  expect_warning(m <- linear_mixture(wt > 3 ~ wt, mtcars, 1), class = "nnmix_separation")
  expect_identical(predict(m, type = "class"), mtcars$wt > 3)
  expect_warning(
    linear_mixture(weight ~ Time | Chick, ChickWeight, 3, gate = ~Diet),
    "separation in the gate"
  )
})

test_that("a spike is refused, but a small tight class that stands apart is kept", {
  set.seed(1)
  apart <- linear_mixture(y ~ 1, data.frame(y = c(rnorm(500), rnorm(12, 30, 0.1))), 2)
  expect_close(apart$sizes, c(500, 12), 1e-6)
  # In any sample some rows lie close together. A start on three of them is a local optimum.
  y <- sort(rnorm(80))
  start <- 1 + seq_along(y) %in% (which.min(diff(y, 2)) + 0:2)
  control <- mixture_control(start = start, min_class_size = 1)
  expect_warning(linear_mixture(y ~ 1, data.frame(y), 2, control = control), "spike")
})

test_that("if no start keeps k classes, the smaller mixture comes with a warning", {
  expect_warning(
    m <- linear_mixture(waiting ~ 1, faithful, 3, control = mixture_control(min_class_size = 92)),
    "No start kept 3",
    class = "nnmix_fewer_classes"
  )
  expect_identical(m$k, 2L)
  expect_close(logLik(m), -1034.00175, 1e-3)
})

test_that("a user's start, CEM and SEM do what they say", {
  start <- 1 + (faithful$waiting < 68)
  one_step <- linear_mixture(
    waiting ~ 1,
    faithful,
    2,
    control = mixture_control(start = start, max_iterations = 1)
  )
  expect_close(coef(one_step), tapply(faithful$waiting, start, mean), 1e-8)
  expect_false(one_step$converged)
  hard <- linear_mixture(waiting ~ 1, faithful, 2, control = mixture_control(assignment = "CEM"))
  expect_close(coef(hard), tapply(faithful$waiting, predict(hard, type = "cluster"), mean), 1e-8)
  drawn <- linear_mixture(
    waiting ~ 1,
    faithful,
    2,
    restarts = 3,
    control = mixture_control(assignment = "SEM")
  )
  expect_close(logLik(drawn), -1034.00175, 0.1)
})

test_that("with many rows, the starts use a sample and the answer is still the optimum", {
  set.seed(1)
  data <- data.frame(x = rnorm(3000))
  data$y <- data$x * sample(c(-1, 2), 3000, TRUE, 1:2) + rnorm(3000)
  sampled <- linear_mixture(
    y ~ x,
    data,
    2,
    restarts = 6,
    control = mixture_control(search_rows = 300)
  )
  expect_close(logLik(sampled), logLik(linear_mixture(y ~ x, data, 2, restarts = 6)), 1e-4)
})

test_that("min_class_size counts all rows, also when the search uses a sample", {
  data <- data.frame(y = qnorm(ppoints(1000)) + c(0, 10))
  control <- mixture_control(min_class_size = 150, search_rows = 200)
  expect_close(
    linear_mixture(y ~ 1, data, 2, restarts = 4, control = control)$sizes,
    c(500, 500),
    1e-3
  )
})

test_that("a mixture that shrinks says which experts are left, and is then solved exactly", {
  control <- mixture_control(min_class_size = 30)
  expect_warning(
    m <- fit_mixture(
      dist ~ speed,
      cars,
      expert = list(net_linear(), net_linear()),
      gate = ~speed,
      gate_net = net_mlp(),
      restarts = 2,
      control = control,
      seed = 1,
      workers = 1
    ),
    "experts . of the list"
  )
  expect_close(logLik(m), logLik(lm(dist ~ speed, cars)), 1e-8)
})

test_that("an empty class is a lost class, whatever the floor", {
  control <- mixture_control(min_class_size = 0, assignment = "SEM")
  for (seed in 1:4) {
    m <- suppressWarnings(linear_mixture(
      dist ~ speed,
      cars,
      5,
      restarts = 20,
      seed = seed,
      control = control
    ))
    expect_true(is.finite(logLik(m)))
  }
})

test_that("each iteration for Gaussian regressions is the textbook's, on random problems", {
  set.seed(11)
  for (trial in 1:12) {
    n <- sample(100:700, 1)
    k <- sample(2:4, 1)
    x <- random_array(n, sample(8, 1))
    id <- if (trial %% 2 == 0) sample(n %/% 4, n, TRUE) else seq_len(n)
    id <- match(id, unique(id))
    weights <- if (trial %% 3 == 0) sample(0:3, n, TRUE) else rep(1, n)
    offset <- rnorm(n)
    y <- offset + x[, 1] * (id %% k) + rnorm(n, sd = if (trial > 9) 1e-4 else 0.5)
    start <- 1 + seq_len(max(id)) %% k
    # With groups a weight repeats the row within its group; without, it repeats the group.
    within <- if (trial %% 2 == 0) weights else 1
    between <- if (trial %% 2 == 0) as.double(rowsum(weights, id) > 0) else weights
    posterior <- diag(k)[start, ]
    for (iteration in 1:4) {
      joint <- sapply(seq_len(k), function(j) {
        own <- weights * posterior[id, j]
        errors <- y - offset - cbind(1, x) %*% lm.wfit(cbind(1, x), y - offset, own)$coefficients
        densities <- dnorm(errors, sd = sqrt(weighted.mean(errors^2, own)), log = TRUE)
        log(weighted.mean(posterior[, j], between)) + rowsum(within * densities, id)
      })
      posterior <- exp(joint - row_log_sum_exp(joint))
    }
    control <- mixture_control(start = start, max_iterations = 4, tolerance = 0)
    m <- linear_mixture(
      x,
      y,
      k,
      group = if (trial %% 2 == 0) id,
      weights = weights,
      offset = offset,
      control = control
    )
    expect_equal(m$log_lik, sum(between * row_log_sum_exp(joint)), tolerance = 1e-7)
  }
})
