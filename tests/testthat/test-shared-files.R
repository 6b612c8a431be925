test_that("overwriting a shared file in mid-fit is an error that names it", {
  skip_without_unix()
  outcomes <- in_subprocess({
    library(nnmix)
    data <- toy_data(20000)
    path <- tempfile("rows")
    write <- function(x, y) shared_data(x, y)$path
    others <- list(
      shorter = write(data$x[1:5, ], data$y[1:5]),
      as_long = write(data$x, -data$y),
      longer = write(cbind(data$x, data$x), data$y),
      empty = "/dev/null"
    )
    calls <- list(
      function(...) fit(toy_network(), ...),
      function(...) fit_many(toy_network(), ..., seed = 1:3, workers = 2, checkpoint = folder),
      function(...) fit_distributed(toy_network(), ..., workers = 2)
    )
    folder <- tempfile()
    errors <- list()
    for (other in others) {
      for (call in calls) {
        # At the end of the last epoch, and by another process at a moment of its own.
        copy <- paste("cp", other, path)
        last <- callback_lambda(function(epoch, logs) system(copy))
        at_any_time <- callback_lambda(function(epoch, logs) {
          if (!started) {
            system(paste0("(sleep 0.05; ", copy, ") &"))
          }
          started <<- TRUE
        })
        for (settings in list(list(last, 1), list(at_any_time, 1e8))) {
          started <- FALSE
          unlink(folder, recursive = TRUE)
          handle <- shared_data(data$x, data$y, path)
          error <- caught(call(handle, callbacks = settings[[1]], epochs = settings[[2]]))$value
          errors <- c(errors, list(error))
          stopifnot(length(list.files(folder, "^job")) == 0)
          Sys.sleep(0.05)
        }
      }
    }
    healthy <- fit(toy_network(), shared_data(data$x, data$y, path), epochs = 1)
    list(errors = errors, path = basename(path), healthy = healthy)
  })
  expect_length(outcomes$errors, 24)
  for (error in outcomes$errors) {
    expect_refusal(signalCondition(error), paste(outcomes$path, "was overwritten"))
  }
  expect_s3_class(outcomes$healthy, "nnmix_fit")
})

test_that("emptying a shared file under a mixture is an error too", {
  skip_without_unix()
  error <- in_subprocess({
    library(nnmix)
    data <- toy_data(20000)
    handle <- shared_data(data$x, data$y)
    system(paste0("(sleep 1; cp /dev/null ", handle$path, ") &"))
    endless <- mixture_control(m_steps = 1e8, batch_size = 8)
    caught(fit_mixture(handle, k = 2, restarts = 2, workers = 2, control = endless))$value
  })
  expect_refusal(stop(error), "The shared data file .*nnmix-")
})

test_that("a file that changes between two readings is refused, and one that grows is not", {
  data <- toy_data()
  path <- withr::local_tempfile()
  parts <- open_shared(shared_data(data$x, data$y, path))
  shared_data(data$x, data$y, path, append = TRUE)
  expect_close(read_rows(parts$y), data$y, 1e-12)
  shared_data(data$x, -data$y, path)
  expect_refusal(read_rows(parts$y), "was overwritten")
})

test_that("appending to a file, or replacing it by shared_data(), leaves a running fit alone", {
  skip_on_os("windows")
  data <- toy_data()
  path <- withr::local_tempfile()
  train <- function(...) {
    get_weights(fit(toy_network(), shared_data(data$x, data$y, path), epochs = 3, seed = 1, ...))
  }
  for (append in c(TRUE, FALSE)) {
    write <- callback_lambda(function(epoch, logs) shared_data(-data$x, data$y, path, append))
    expect_identical(train(callbacks = write), train())
  }
})

test_that("processes that append to one file take turns", {
  skip_without_unix()
  found <- in_subprocess({
    library(nnmix)
    path <- tempfile()
    parallel::mclapply(
      0:1,
      function(writer) {
        for (piece in 30 * writer + 1:30) {
          shared_data(matrix(piece, 500, 20), rep(piece, 500), path, append = TRUE)
        }
      },
      mc.cores = 2
    )
    lapply(nnmix:::open_shared(shared_data(path = path)), nnmix:::read_rows)
  })
  expect_identical(tabulate(found$y), rep(500L, 60))
  expect_true(all(found$x == c(found$y)))
})

test_that("a second writer is kept out until the first one ends or is killed", {
  skip_without_unix()
  outcomes <- in_subprocess({
    library(nnmix)
    data <- toy_data()
    options(nnmix.timeout = 0.2)
    # Each calls `pause()` while it has its lock.
    checkpointed <- function(train) {
      function(path, pause) {
        wait <- callback_lambda(function(epoch, logs) pause())
        train(toy_network(), data$x, data$y, callbacks = wait, workers = 1, checkpoint = path)
      }
    }
    append <- function(path, pause) shared_data(data$x, c(pause(), data$y), path, append = TRUE)
    lapply(list(checkpointed(fit_many), checkpointed(fit_distributed), append), function(write) {
      path <- tempfile()
      mark <- tempfile()
      holder <- parallel::mcparallel(write(path, function() c(file.create(mark), Sys.sleep(100))))
      while (!file.exists(mark)) {
        Sys.sleep(0.01)
      }
      attempt <- function() caught(write(path, function() NULL))$value
      during <- attempt()
      tools::pskill(holder$pid, tools::SIGKILL)
      suppressWarnings(parallel::mccollect(holder))
      after <- attempt()
      later <- callr::r(
        function(locks) {
          vapply(locks, function(path) is.null(filelock::lock(path, timeout = 0)), NA)
        },
        list(list.files(tempdir(), "lock$", all.files = TRUE, recursive = TRUE, full.names = TRUE))
      )
      list(during = during, after = after, held = later)
    })
  })
  for (outcome in outcomes) {
    expect_refusal(signalCondition(outcome$during), "[Aa]nother process")
    expect_false(inherits(outcome$after, "error"))
    expect_identical(unique(unname(outcome$held)), FALSE)
  }
})
