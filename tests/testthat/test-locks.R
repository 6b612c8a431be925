test_that("a lock file is open to every user, whatever the umask", {
  skip_without_unix()
  folder <- withr::local_tempdir()
  mask <- Sys.umask("077")
  withr::defer(Sys.umask(mask))
  shared_data(matrix(1:2), path = file.path(folder, "rows"))
  fit_many(net_linear(), matrix(1:9), 1:9, seed = 1, workers = 1, checkpoint = folder)
  modes <- file.mode(file.path(folder, c(".rows.lock", ".nnmix-lock")))
  expect_identical(format(modes), c("666", "666"))
})

test_that("a lock keeps others out, even if its file is read-only, and a refusal leaks nothing", {
  skip_if_not(dir.exists("/proc/self/fd"))
  # Root may write to any file, unless it gives that right up.
  root <- Sys.info()[["effective_user"]] == "root"
  skip_if(root && !nzchar(Sys.which("setpriv")))
  script <- withr::local_tempfile()
  trial <- quote({
    take <- function(seconds = 0) nnmix:::take_lock(path, seconds, "it")
    elsewhere <- function(code) parallel::mccollect(parallel::mcparallel(code))[[1]]
    descriptors <- function() length(list.files("/proc/self/fd"))
    for (mode in c("644", "444")) {
      path <- tempfile()
      file.create(path)
      Sys.chmod(path, mode)
      lock <- take()
      nnmix:::release_lock(take())
      during <- elsewhere({
        before <- descriptors()
        c(length(c(unlist(replicate(20, take())), take(0.05))), descriptors() - before)
      })
      nnmix:::release_lock(lock)
      cat(file.access(path, 2), length(lock), during, elsewhere(length(take())), "\n")
    }
    Sys.chmod(path, "000")
    cat(tryCatch(take(), nnmix_error = conditionMessage), "\n")
  })
  writeLines(deparse(trial), script)
  command <- c(
    if (root) c("setpriv", "--bounding-set=-dac_override,-dac_read_search"),
    file.path(R.home("bin"), "Rscript"),
    script
  )
  libraries <- paste0("R_LIBS=", shQuote(paste(.libPaths(), collapse = ":")))
  lines <- system2(command[1], shQuote(command[-1]), TRUE, env = libraries, timeout = 60)
  expect_identical(trimws(lines[1:2]), c("0 1 0 0 1", "-1 1 0 0 1"))
  expect_match(lines[3], "delete its lock file")
})

test_that("nnmix and the filelock package, which nnmix 0.3.0 uses, keep each other out", {
  skip_without_unix()
  skip_if_not_installed("filelock")
  refused <- in_subprocess({
    elsewhere <- function(code) parallel::mccollect(parallel::mcparallel(is.null(code)))[[1]]
    ours <- tempfile()
    theirs <- tempfile()
    held <- list(nnmix:::take_lock(ours, 0, ""), filelock::lock(theirs))
    c(elsewhere(filelock::lock(ours, timeout = 0)), elsewhere(nnmix:::take_lock(theirs, 0, "")))
  })
  expect_identical(refused, c(TRUE, TRUE))
})
