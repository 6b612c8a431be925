flip_bit <- function(path, byte, bit = 0) {
  bytes <- readBin(path, "raw", file.size(path))
  writeBin(replace(bytes, byte, xor(bytes[byte], as.raw(2^bit))), path)
}
record_start <- function(handle, row) handle$start + (row - 1) * record_sizes(handle)$record

test_that("no flipped bit in a shared file changes what is read", {
  path <- withr::local_tempfile()
  write <- function(rows, ...) {
    shared_data(matrix(rows / 7), rows, path, weights = rows, group = rows, ...)
  }
  write(1:2)
  handle <- write(3, append = TRUE)
  read <- function() lapply(open_shared(shared_data(path = path)), read_rows)
  sound <- read()
  outcome <- function(byte, bit) {
    flip_bit(path, byte, bit)
    on.exit(flip_bit(path, byte, bit))
    tryCatch(if (identical(read(), sound)) "same" else "wrong", nnmix_error = function(e) "refused")
  }
  every_bit <- function(bytes) unique(mapply(outcome, rep(bytes, each = 8), 0:7))
  expect_identical(every_bit(c(1:24, (handle$start + 1):file.size(path))), "refused")
  # The running fingerprint only tells one file from another.
  expect_false("wrong" %in% every_bit(25:32))
})

test_that("every call that reads a damaged row refuses it, even after a sound reading", {
  data <- toy_data(5000)
  handle <- shared_data(data$x, data$y, withr::local_tempfile(), weights = rep(1:2, 2500))
  model <- fit(toy_network(), handle, epochs = 1)
  flip_bit(handle$path, record_start(handle, 4321) + 1)
  refused <- function(code) expect_refusal(code, "is damaged: row 4321 ")
  refused(fit(toy_network(), handle))
  refused(predict(model, handle))
  refused(evaluate(model, handle))
  refused(fit_many(toy_network(), handle, seed = 1:2, workers = 2))
  refused(fit_distributed(toy_network(), handle, workers = 2))
  refused(fit_distributed(toy_network(), shards = handle$path, workers = 1))
  refused(fit_mixture(handle, k = 1, expert = net_linear(), workers = 1))
  session <- session_open(model)
  withr::defer(session_close(session))
  refused(session_step(session, handle))
  # A worker is given the file's parts, and no verdict on them.
  parts <- open_shared(handle)
  refused(native(cpp_session_evaluate(model_source(model), parts)))
  refused(native(cpp_pack_rows(parts$x, 4321L, 8L)))
  expect_close(read_rows(parts$y, 1:100), data$y[1:100], 1e-12)
  refused(read_rows(parts$y, 4321))
})

test_that("sound rows in the wrong place, and rows of zeros, are damage too", {
  handle <- shared_data(matrix(1:4), 1:4, withr::local_tempfile())
  bytes <- readBin(handle$path, "raw", 1e4)
  record <- function(row) (record_start(handle, row) + 1):record_start(handle, row + 1)
  for (wrong in list(bytes[record(1)], as.raw(0))) {
    writeBin(replace(bytes, record(2), wrong), handle$path)
    expect_refusal(read_rows(open_shared(handle)$x), "damaged: row 2 ")
  }
})

test_that("files of each version open whole, grow in that version, and are the same data", {
  records <- lapply(1:2, function(version) {
    path <- withr::local_tempfile()
    file.copy(test_path("fixtures", paste0("format-", version), "shared.nnmix"), path)
    x <- as.matrix(iris[1:4])
    weights <- 1:150 / 4
    shared_data(x, iris$Species, path, TRUE, weights = weights, group = rep(1:30, 5))
    parts <- open_shared(shared_data(path = path))
    expect_identical(readBin(path, "integer", 3, endian = "little")[3], version)
    expect_close(read_rows(parts$x), rbind(x, x), 1e-6)
    expect_identical(parts$y$labels[read_rows(parts$y) + 1], rep(iris$Species, 2))
    expect_close(read_rows(parts$weights), rep(weights, 2), 1e-12)
    without_paths(parts)
  })
  expect_identical(records[[1]], records[[2]])
})
