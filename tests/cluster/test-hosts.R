test_that("hosts that share no folder give the serial results, from shared data too", {
  skip_without_namespaces()
  result <- in_subprocess(private = withr::local_tempdir(), .timeout = 240, {
    hosts <- make_hosts(2, private)
    on.exit(hosts$remove())
    cluster <- hosts$cluster()
    data <- toy_data()
    file <- nnmix::shared_data(data$x, data$y, file.path(private, "rows"))
    from_file <- function(workers) {
      list(
        nnmix::fit_many(toy_network(), file, seed = 1:2, workers = workers),
        nnmix::fit_distributed(toy_network(), file, seed = 1, workers = workers)$weights
      )
    }
    list(
      visible = unlist(parallel::clusterCall(cluster, file.exists, file$path)),
      remote = c(cluster_work(cluster), from_file(cluster)),
      serial = c(cluster_work(1), from_file(1)),
      left = unlist(parallel::clusterEvalQ(cluster, list.files(tempdir())))
    )
  })
  expect_identical(result$visible, c(FALSE, FALSE))
  expect_identical(result$remote, result$serial)
  expect_length(result$left, 0)
})

test_that("a cut link ends in an error within the timeout, and the checkpoint resumes", {
  skip_without_namespaces()
  result <- in_subprocess(private = withr::local_tempdir(), .timeout = 240, {
    hosts <- make_hosts(1, private)
    on.exit(hosts$remove())
    data <- toy_data(5000)
    calls <- list(
      function(...) nnmix::fit_many(toy_network(), data$x, data$y, epochs = 100, seed = 1:12, ...),
      function(...) toy_mixture(...)
    )
    lapply(calls, function(call) {
      folder <- tempfile()
      saved <- function() length(list.files(folder, "^job"))
      cluster <- hosts$cluster()
      # The cable is pulled as the second result is saved.
      cut_at <- NULL
      pull <- function() {
        if (saved() == 2 && is.null(cut_at)) {
          hosts$link(1, "down")
          cut_at <<- Sys.time()
        }
      }
      trace(
        "save_work",
        exit = as.call(list(pull)),
        print = FALSE,
        where = asNamespace("nnmix")
      )
      error <- caught(call(workers = cluster, checkpoint = folder, timeout = 3))$value
      waited <- as.double(Sys.time() - cut_at, units = "secs")
      kept <- saved()
      hosts$link(1, "up")
      resumed <- call(workers = hosts$cluster(), checkpoint = folder)
      list(
        error = error,
        waited = waited,
        kept = kept,
        same = identical(resumed, call(workers = 1))
      )
    })
  })
  for (one in result) {
    expect_s3_class(one$error, "nnmix_worker_lost")
    expect_match(one$error$message, "node 1.*`timeout` of 3 seconds")
    expect_lt(one$waited, 3 + 2)
    expect_identical(one$kept, 2L)
    expect_true(one$same)
  }
})

test_that("shards that lie on the hosts alone train, and a cut link saves the last round", {
  skip_without_namespaces()
  result <- in_subprocess(private = withr::local_tempdir(), .timeout = 240, {
    hosts <- make_hosts(2, private)
    on.exit(hosts$remove())
    data <- toy_data(400)
    rows <- list(1:200, 201:400)
    path <- file.path(private, "part")
    start <- function() {
      cluster <- hosts$cluster()
      parts <- lapply(rows, function(own) list(data$x[own, ], data$y[own], path))
      list(
        cluster = cluster,
        files = parallel::clusterApply(cluster, parts, do.call, what = nnmix::shared_data)
      )
    }
    cut <- TRUE
    pull <- nnmix::callback_lambda(every_n_steps = 10, on_step = function(step, logs) {
      if (cut && step == 35) hosts$link(2, "down")
    })
    train <- function(...) {
      nnmix::fit_distributed(
        toy_network(),
        ...,
        epochs = 4,
        batch_size = 8,
        sync_every = 10,
        seed = 1,
        callbacks = pull,
        timeout = 3
      )
    }
    folder <- tempfile()
    first <- start()
    ambiguous <- caught(train(shards = path, workers = first$cluster))$value
    error <- caught(train(shards = first$files, workers = first$cluster, checkpoint = folder))$value
    cut <- FALSE
    hosts$link(2, "up")
    second <- start()
    list(
      ambiguous = ambiguous,
      error = error,
      on_chief = file.exists(path),
      resumed = train(shards = second$files, workers = second$cluster, checkpoint = folder),
      serial = train(data$x, data$y, shards = rows, workers = 1)
    )
  })
  expect_false(result$on_chief)
  expect_match(result$ambiguous$message, "different files")
  expect_match(result$error$message, "no other has the file of shard 2.*at step 35, is saved")
  expect_equal(result$error$fit$state$progress$steps, 35)
  expect_identical(result$resumed[c("weights", "history")], result$serial[c("weights", "history")])
})
