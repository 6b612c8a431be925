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

test_that("jobs that began ahead give the serial results, whatever is run meanwhile", {
  serial <- toy_runner(1, function(run, jobs) run(jobs(1:12), ""))
  expect_length(unique(lapply(serial, function(result) result$state$weights)), 12)
  set.seed(1)
  for (trial in 1:10) {
    toy_runner(sample(2:5, 1), function(run, jobs) {
      all <- jobs(1:12)
      ahead <- sample(12, sample(12, 1))
      expect_null(run(all[ahead], "", ahead = TRUE))
      for (wanted in sample(list(ahead, sample(12, 1), sample(12, 7), ahead))) {
        expect_identical(run(all[wanted], ""), serial[wanted])
      }
    })
  }
})

test_that("a mixture's jobs that began ahead give way to others, with the serial results", {
  m <- toy_mixture(workers = 1)
  jobs <- start_jobs(new_plan(m$model, m$rows, 1L, restarts = 6), new_progress(), 3)
  with_workers <- function(workers, use) with_mixture_runner(new_backend(workers), m, NULL, use)
  serial <- with_workers(1, function(run) run(jobs, ""))
  expect_length(unique(vapply(serial, `[[`, 0, "score")), 6)
  set.seed(1)
  for (trial in 1:6) {
    with_workers(sample(2:4, 1), function(run) {
      ahead <- sample(6, 4)
      run(jobs[ahead], "", ahead = TRUE)
      # In half of the trials they are never asked for, and are cancelled wherever they have got to.
      for (wanted in list(sample(6, 1), sample(6, 3), ahead)[seq_len(2 + trial %% 2)]) {
        expect_identical(run(jobs[wanted], ""), serial[wanted])
      }
    })
  }
})

test_that("jobs that began ahead are not begun again, nor are those that a checkpoint has", {
  folder <- withr::local_tempdir()
  foresee <- function(run, jobs) {
    later <- jobs(1:5)
    run(later, "", ahead = TRUE)
    run(jobs(6L), "")
    run(later, "")
  }
  two <- with_rounds(toy_runner(2, foresee))
  expect_identical(lengths(two$rounds), c(5L, 1L))
  toy_runner(2, function(run, jobs) run(jobs(1:2), ""), folder)
  writeLines("damaged", list.files(folder, "^job-", recursive = TRUE, full.names = TRUE)[1])
  resumed <- caught(with_rounds(toy_runner(2, foresee, folder)))
  expect_length(resumed$warnings, 1)
  expect_identical(lengths(resumed$value$rounds), c(1L, 4L))
  expect_identical(resumed$value$value, two$value)
  expect_length(list.files(folder, "^job-", recursive = TRUE), 6)
  one <- with_rounds(toy_runner(1, foresee))
  expect_identical(lengths(one$rounds), c(1L, 5L))
  expect_identical(one$value, two$value)
})

test_that("a team that has ended refuses work", {
  team <- with_team(2, identity)
  expect_error(run_on_team(team, "fits", list(), list(list())), "pointer is not valid")
})
