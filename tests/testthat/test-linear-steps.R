overlapping_data <- function() {
  withr::with_seed(1, {
    id <- rep(1:80, each = 4)
    class <- 1 + (id > 50)
    data <- data.frame(id, class, x = rnorm(320), z = rnorm(80)[id], time = 1:4)
    eta <- c(0, 1)[class] + c(0.5, -0.3)[class] * data$x
    level <- rnorm(80, sd = 0.4)[id]
    life <- rweibull(320, 2, exp(eta))
    transform(
      data,
      y = eta + level + rt(320, 6) / 2,
      count = rnbinom(320, 4, mu = exp(1 + eta + level)) * rbinom(320, 1, 0.85),
      life = life,
      exit = pmin(life, 3),
      dead = life < 3
    )
  })
}

test_that("quasi-Newton steps reach EM's optimum in a few dozen, for every kind of parameter", {
  skip_without("survival")
  data <- overlapping_data()
  cases <- alist(
    list(y ~ x),
    list(y ~ x | id, family = "student", common = "dispersion", random = FALSE),
    list(y ~ x | id, gate = ~z, dispersion = ~time, random = FALSE),
    list(y ~ x | id, dispersion = "network", random = FALSE),
    list(y ~ x | id, shared = ~time, random = ~1),
    list(count ~ x | id, family = "negative_binomial", random = FALSE),
    list(count ~ x | id, family = "poisson", random = ~1),
    list(count ~ x | id, family = family_hurdle("poisson"), random = FALSE),
    list(survival::Surv(exit, dead) ~ x | id, random = FALSE),
    list(cbind(y, life) ~ x | id, family = "mvnormal"),
    list(cbind(y, count) ~ x | id, family = family_joint("gaussian", "negative_binomial"))
  )
  for (case in cases) {
    fit <- function(...) {
      settings <- list(data = data, k = 2, control = mixture_control(...))
      suppressWarnings(do.call(linear_mixture, c(eval(case), settings)), "nnmix_dependence")
    }
    quick <- fit(start = data$class)
    onward <- suppressWarnings(fit(start = quick, max_iterations = 60, tolerance = 0))
    expect_true(quick$converged)
    expect_lt(quick$iterations, 60)
    expect_gt(min(diff(quick$trace)), -1e-7)
    expect_close(logLik(quick), logLik(onward), 1e-4)
  }
})

test_that("a spread that runs to its bound leaves the other parameters at their optimum", {
  # These counts vary less than Poisson ones do.
  data <- withr::with_seed(1, data.frame(x = runif(200), y = rbinom(200, 10, 0.5)))
  m <- linear_mixture(y ~ x, data, 1, "negative_binomial")
  expect_true(m$converged)
  expect_close(logLik(m), logLik(glm(y ~ x, poisson, data)), 1e-3)
})

test_that("equal units are fitted as one, and keep their own places", {
  data <- withr::with_seed(1, {
    data <- data.frame(id = rep(1:300, each = 3), x = rep(0:2, 300), z = rep(0:1, each = 450))
    data$y <- rbinom(900, 2, plogis(ifelse(data$id %% 2 == 1, 0.5 + data$x, -2)))
    data[sample(900), ]
  })
  fit <- function(data) {
    control <- mixture_control(start = 1 + data$id %% 2)
    formula <- cbind(y, 2 - y) ~ x | id
    linear_mixture(formula, data, 2, "binomial", gate = ~z, random = FALSE, control = control)
  }
  merged <- fit(data)
  apart <- fit(transform(data, x = x + id * 1e-12))
  expect_close(merged$trace[1:3], apart$trace[1:3], 1e-8)
  expect_close(logLik(merged), logLik(apart), 1e-6)

  m <- open_mixture(merged)
  plan <- new_plan(m$model, m$rows, 1L, restarts = 1)
  job <- em_job(plan, new_run(plan, new_progress()), 200, start = rep(1:2, 150))
  results <- execute_jobs("mixtures", mixture_job_data(m$model, m$rows), list(job), 1)
  run <- as_run(job, results[[1]])
  own <- classify_groups(new_mixture(m$model, run, 1L), m$rows)
  expect_close(run$posterior, own$posterior, 1e-10)
  expect_close(run$score, own$total, 1e-8)
})

test_that("the race drops a run that repeats another, or creeps behind one that has converged", {
  posterior <- cbind(1:10 / 11, 10:1 / 11)^2
  run <- function(start, trace, converged = 0, classes = posterior) {
    own <- list(start = start, trace = trace, converged = converged, posterior = classes)
    c(own, list(score = trace[length(trace)], sizes = 1:2))
  }
  other <- posterior[10:1, ]
  runs <- list(
    run(1L, -100, converged = 1),
    replace(run(2L, -100.01 - 20:0, classes = posterior[, 2:1]), "sizes", list(2:1)),
    run(3L, -100.02 - 20:0, classes = other),
    run(4L, -110 - 20:0 / 1e4, classes = other),
    run(5L, -120 - 20:0 / 10, classes = other)
  )
  progress <- revised(new_progress(), runs = runs, starts = data.frame(status = rep("alive", 5)))
  left <- without_idle_runs(list(sample = 1:10, weights = rep(1, 10)), progress, creeping = TRUE)
  expect_identical(left$runs, runs[c(1, 3, 5)])
  expect_identical(left$reserve, runs[c(2, 4)])
})

test_that("a run towards a supremum that no parameters reach ends early", {
  skip_without("survival")
  # Lives of a power law, seen from late entries, are a gamma's only as its shape goes to zero.
  data <- withr::with_seed(1, data.frame(entry = runif(100, 1, 2), ratio = runif(100)^-1))
  data <- transform(data, exit = entry * pmin(ratio, 8), dead = ratio < 8)
  m <- suppressWarnings(linear_mixture(survival::Surv(entry, exit, dead) ~ 1, data, 1, "gamma"))
  expect_lt(m$iterations, 300)
})
