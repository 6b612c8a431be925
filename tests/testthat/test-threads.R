# These run in this process, so that ThreadSanitizer sees them.

test_that("one start's experts train side by side to the serial result", {
  one_start <- function(workers) {
    control <- mixture_control(max_iterations = 5, tune = FALSE)
    fit_mixture(
      accel ~ times,
      MASS::mcycle,
      2,
      gate = ~times,
      restarts = 1,
      control = control,
      seed = 1,
      workers = workers
    )
  }
  expect_identical(one_start(2), one_start(1))
  expect_identical(toy_mixture(workers = 2), toy_mixture(workers = 1))
})

test_that("threads share out a class's variance step, to the serial result", {
  set.seed(1)
  id <- rep(1:300, sample(4:16, 300, replace = TRUE))
  data <- data.frame(id, x = rnorm(length(id)))
  data$y <- rpois(length(id), exp(data$x * (id %% 2) / 2 + rnorm(300, sd = 0.5)[id]))
  for (k in 1:2) {
    fits <- lapply(c(1, 3), function(workers) {
      fit_mixture(
        y ~ x | id,
        data,
        k,
        family = "poisson",
        expert = net_linear(),
        random = ~1,
        restarts = 1,
        control = mixture_control(max_iterations = 3),
        seed = 1,
        workers = workers
      ) |>
        suppressWarnings()
    })
    expect_identical(fits[[2]], fits[[1]])
  }
})

test_that("threads that are cancelled, in a callback or in a step, all end", {
  data <- toy_data()
  leave <- callback_lambda(function(epoch, logs) if (epoch == 20) invokeRestart("leave"))
  for (trial in 1:10) {
    expect_identical(
      withRestarts(
        fit_many(
          toy_network(),
          data$x,
          data$y,
          epochs = 1e6,
          callbacks = leave,
          seed = 1:4,
          workers = 2
        ),
        leave = function() "left"
      ),
      "left"
    )
  }
})

test_that("a team that has ended refuses work", {
  team <- with_team(2, identity)
  expect_error(run_on_team(team, "fits", list(), list(list())), "pointer is not valid")
})

test_that("searches go through their own stages side by side, and equal jobs run once", {
  toy_runner(2, function(run, jobs) {
    sizes <- integer()
    counting <- function(jobs, label) {
      sizes <<- c(sizes, length(jobs))
      run(jobs, label)
    }
    training <- function(seeds) {
      list(label = "", jobs = function(search) if (length(seeds) > 0) jobs(seeds), absorb = keep)
    }
    keep <- function(search, jobs, results) {
      replace(search, "results", list(c(search$results, results)))
    }
    ending <- list(jobs = function(search) list(), absorb = function(...) simpleError("ended"))
    searches <- list(
      list(stages = list(a = training(1:2), b = training(3L))),
      list(stages = list(a = training(NULL), b = training(1:2), c = training(4:6))),
      list(stages = list(a = training(7L), end = ending, b = training(8L))),
      NULL
    )
    done <- run_stages(searches, counting)
    expect_identical(sizes, c(3L, 4L))
    expect_identical(done[[1]]$results, run(jobs(1:3), ""))
    expect_identical(done[[2]]$results, run(jobs(c(1:2, 4:6)), ""))
    expect_identical(done[[2]]$ran, c("b", "c"))
    expect_s3_class(done[[3]], "error")
    expect_null(done[[4]])
  })
})
