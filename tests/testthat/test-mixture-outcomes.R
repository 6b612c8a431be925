test_that("a stored mixture is a list of outcomes and one membership, however it is reached", {
  m <- linear_mixture(weight ~ Time | Chick, ChickWeight, 2, gate = ~Diet, restarts = 2)
  expect_length(m$outcomes, 1)
  expect_s3_class(m$membership$gate, "nnmix_fit")
  expect_identical(close_mixture(open_mixture(m)), m)
  expect_identical(open_mixture(open_mixture(m)), open_mixture(m))
  expect_output(expect_identical(print(m), m))
  resampled <- bootstrap_mixture(m, 3, seed = 1, workers = 1)
  expect_identical(resampled$mixture, m)
  expect_false(any(outcome_fields %in% c(names(m), names(resampled$fits[[1]]))))
})

test_that("the core's outcomes share each unit's class, as a likelihood written by hand has it", {
  withr::local_seed(1)
  class <- rep(1:2, c(40, 20))
  visits <- data.frame(id = rep(1:60, each = 3), x = rnorm(180))
  visits$y <- c(1, -1)[class[visits$id]] * visits$x + rnorm(180)
  # The last ten units lack the second outcome.
  counts <- data.frame(id = rep(1:50, each = 2))
  counts$n <- rpois(100, c(2, 6)[class[counts$id]])
  each <- list(
    open_mixture(linear_mixture(y ~ x | id, visits, 2, restarts = 1, random = FALSE)),
    open_mixture(linear_mixture(n ~ 1 | id, counts, 2, "poisson", restarts = 1, random = FALSE))
  )
  data <- lapply(each, function(m) mixture_job_data(m$model, m$rows))
  jobs <- lapply(each, function(m) {
    plan <- new_plan(m$model, m$rows, 1L, restarts = 1)
    em_job(plan, new_run(plan, new_progress()), 500, start = class)
  })
  data[[1]]$outcomes[2] <- data[[2]]$outcomes
  jobs[[1]]$core$outcomes[2] <- jobs[[2]]$core$outcomes
  result <- execute_jobs("mixtures", data[[1]], jobs[1], 1)[[1]]

  log_lik <- function(p) {
    joint <- sapply(1:2, function(j) {
      marker <- dnorm(visits$y, p[j] + p[2 + j] * visits$x, exp(p[4 + j]), log = TRUE)
      count <- dpois(counts$n, exp(p[6 + j]), log = TRUE)
      rowsum(c(marker, count), c(visits$id, counts$id)) + plogis(c(1, -1)[j] * p[9], log.p = TRUE)
    })
    sum(log(rowSums(exp(joint))))
  }
  control <- list(fnscale = -1, reltol = 1e-13)
  best <- optim(c(0, 0, 1, -1, 0, 0, 1, 2, 0), log_lik, method = "BFGS", control = control)
  expect_close(result$score - 180 * log(each[[1]]$link_scaling$scale), best$value, 1e-4)
  expect_close(result$state$shares[1], plogis(best$par[9]), 1e-3)
  expect_close(sum(result$sizes), 280, 1e-8)
})
