# Three small fits. `$run` says how many of them were trained and not read.
counted_fits <- function(folder, y = (1:8)^2, seed = 1:3, workers = 1) {
  run <- 0
  count <- callback_lambda(function(epoch, logs) run <<- run + 1)
  result <- caught(fit_many(
    net_mlp(2),
    matrix(1:8 / 8),
    y,
    epochs = 1,
    seed = seed,
    callbacks = count,
    workers = workers,
    checkpoint = folder
  ))
  c(result, run = run)
}

flip_bit <- function(path, bit) {
  bytes <- readBin(path, "raw", file.size(path))
  bytes[bit %/% 8 + 1] <- xor(bytes[bit %/% 8 + 1], as.raw(2^(bit %% 8)))
  writeBin(bytes, path)
}

job_files <- function(folder) list.files(folder, "^job-", full.names = TRUE)

test_that("one flipped bit in any checkpoint file gives a warning and the same result", {
  outcomes <- in_subprocess(flip_bit = `environment<-`(flip_bit, globalenv()), {
    library(nnmix)
    x <- matrix(1:16 / 16)
    calls <- list(
      function(...) fit_many(net_mlp(2), x, sin(1:16), epochs = 1, seed = 1:2, workers = 1, ...),
      function(...) fit_distributed(net_mlp(2), x, x^2, epochs = 1, seed = 1, workers = 1, ...)
    )
    set.seed(1)
    unlist(lapply(calls, function(call) {
      folder <- tempfile()
      whole <- call(checkpoint = folder)
      lapply(list.files(folder, full.names = TRUE), function(path) {
        bits <- 8 * file.size(path)
        # The last 320 bits are the seal's.
        vapply(
          c(sample(bits, 30), bits + 1 - sample(320, 10)) - 1,
          function(bit) {
            flip_bit(path, bit)
            again <- caught(call(checkpoint = folder))
            identical(again$value, whole) && identical(grepl("damaged", again$warnings), TRUE)
          },
          NA
        )
      })
    }))
  })
  expect_identical(outcomes, rep(TRUE, 200))
})

test_that("only the damaged jobs are run again, and their files are mended", {
  folder <- withr::local_tempdir()
  whole <- counted_fits(folder)
  paths <- job_files(folder)
  writeBin(readBin(paths[1], "raw", 100), paths[1])
  file.copy(paths[3], paths[2], overwrite = TRUE)
  again <- counted_fits(folder)
  expect_identical(again[c("value", "run")], list(value = whole$value, run = 2))
  expect_match(again$warnings, "2 damaged files")
  expect_identical(counted_fits(folder), replace(whole, "run", 0))
  saveRDS(readRDS(paths[1]), paths[1])
  expect_identical(counted_fits(folder)$run, 1)
})

test_that("without a sound manifest, only this call's work is kept", {
  folder <- withr::local_tempdir()
  counted_fits(folder)
  flip_bit(manifest_path(folder), 500)
  expect_identical(counted_fits(folder)$run, 0)
  unlink(manifest_path(folder))
  expect_identical(counted_fits(folder, y = 8:1)$value, counted_fits(NULL, y = 8:1)$value)
})

test_that("a newer checkpoint is refused, and an older nnmix can read this one's version", {
  folder <- withr::local_tempdir()
  counted_fits(folder)
  manifest <- readRDS(manifest_path(folder))
  expect_identical(manifest$format_version, 3L)
  save_sealed(replace(manifest, "format_version", 4L), manifest_path(folder), "")
  expect_refusal(stop(counted_fits(folder)$value), "newer nnmix")
})

test_that("a file of several pieces is checked to its end", {
  path <- withr::local_tempfile()
  value <- list(raw(2^24 + 5))
  save_sealed(value, path, "mine")
  expect_identical(read_sealed(path, "mine"), value)
  expect_null(read_sealed(path, "yours"))
  flip_bit(path, 8 * (file.size(path) - 41))
  expect_null(read_sealed(path, "mine"))
})

test_that("a foreach worker's own files are sealed", {
  folder <- withr::local_tempdir()
  data <- training_data(matrix(1:8 / 8), (1:8)^2, NULL, NULL, NULL, NULL)
  options <- training_options("fit", epochs = 1)
  job <- new_fit_job(net_mlp(2), data, options, 1L)
  request <- list(task = "fits", data = fit_job_data(list(job), data, options)$data)
  checkpoint <- list(folder = folder, owner = "call")
  files <- list(checkpoint_file(job, checkpoint))
  reply <- foreach_work(request, list(positions = 1, jobs = list(job), files = files))
  expect_identical(read_work(files), reply$results)
})

test_that("functions and calls in a record are known by their code and local values", {
  pinball <- function(level, unused = runif(1)) {
    twice <- function(y, times) if (times > 0) twice(y, times - 1) else y * level
    function(y) twice(y, 2)
  }
  print_of <- function(value) record_fingerprint(list(a = list(value, NULL)))
  values <- list(pinball(0.1), pinball(0.9), function(y) y, sum, max, quote(a + b), quote(a - b))
  expect_length(unique(lapply(values, print_of)), length(values))
  expect_identical(print_of(pinball(0.1)), print_of(values[[1]]))
  expect_identical(record_fingerprint(iris), cpp_fingerprint(iris))
})

test_that("networks are written in today's format, whichever they were read in", {
  old <- replace(net_mlp(2), "format_version", 1L)
  made <- list(
    net_linear(),
    compile(old, "adam"),
    layer_dense(replace(net_sequential(), "format_version", 1L), 1),
    fit(old, mpg ~ wt, mtcars, epochs = 1, seed = 1),
    fit_many(old, mpg ~ wt, mtcars, epochs = 1, seed = 1, workers = 1)[[1]],
    check_part_network(old, "expert")
  )
  expect_identical(vapply(made, `[[`, 0L, "format_version"), rep(3L, 6))
})
