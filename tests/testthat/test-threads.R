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
