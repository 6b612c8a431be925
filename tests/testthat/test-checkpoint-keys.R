# Each way to add one key to some list inside a value.
with_new_key <- function(value) {
  if (!is.list(value) || is.object(value)) {
    return(list())
  }
  inner <- lapply(seq_along(value), function(i) {
    lapply(with_new_key(value[[i]]), function(changed) replace(value, i, list(changed)))
  })
  c(if (!is.null(names(value))) list(c(value, novelty = FALSE)), do.call(c, inner))
}

stored_folder <- function(case, env = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = env)
  Map(writeBin, case$files, file.path(folder, names(case$files)))
  folder
}

stored <- readRDS(test_path("fixtures", "format-2", "checkpoints.rds"))
call <- stored$cases$network_panel$call
m <- open_mixture(suppressWarnings(eval(call, stored$tables)))
mixture_data <- mixture_job_data(m$model, m$rows)
em_jobs <- list()
with_mixture_runner(new_backend(1), m, NULL, function(run) {
  search_mixtures(list(new_plan(m$model, m$rows, 1L, restarts = 2)), function(jobs, label) {
    em_jobs <<- c(em_jobs, jobs[1])
    run(jobs, label)
  })
})
em_job <- em_jobs[[length(em_jobs)]]

training <- training_data(mpg ~ wt, mtcars, NULL, NULL, mtcars$cyl, NULL)
options <- training_options("fit", validation_split = 0.2, callbacks = callback_early_stopping())
network_job <- new_fit_job(net_mlp(2), training, options, 1L)

test_that("a new key anywhere in a job or its data gives the job another file", {
  file_name <- function(core, data) {
    backend <- new_backend(1, withr::local_tempdir())
    basename(checkpoint_file(list(core = core), open_checkpoint(backend, data, NULL, NULL))$path)
  }
  network_data <- fit_job_data(list(network_job), training, options)$data
  for (given in list(list(network_job$core, network_data), list(em_job$core, mixture_data))) {
    changed <- with_new_key(given)
    expect_gt(length(changed), 8)
    names <- vapply(c(list(given), changed), function(one) do.call(file_name, one), "")
    expect_identical(anyDuplicated(names), 0L)
    expect_identical(do.call(file_name, given), names[1])
  }
})

test_that("a job with a key that an old format lacked finds none of its files", {
  name <- old_mixtures(2, mixture_data)$name
  for (job in c(list(network_job), em_jobs)) {
    names <- vapply(with_new_key(job$core), function(core) name(list(core = core)), "")
    expect_false(name(job) %in% names)
  }
  twice <- em_job
  twice$core$outcomes <- rep(twice$core$outcomes, 2)
  moved <- em_job
  moved$core$outcomes[[1]]$seed <- moved$core$seed
  expect_false(name(em_job) %in% c(name(twice), name(moved)))
})

test_that("data that an old format could not describe keep the folder, but use none of it", {
  backend <- new_backend(1, stored_folder(stored$cases$network_panel))
  upgraded <- function(data) upgrade_checkpoint(backend, old_mixtures, data)
  own <- upgraded(mixture_data)
  expect_identical(own$fingerprints$data, read_manifest(backend$folder)$data)
  expect_match(own$file(em_job)$path, "job-")

  changed <- rep(list(mixture_data), 5)
  changed[[1]]$novelty <- FALSE
  changed[[2]]$outcomes[[1]]$settings$novelty <- FALSE
  changed[[3]]$outcomes <- rep(mixture_data$outcomes, 2)
  changed[[4]]$outcomes[[1]]$settings$group <- rev(mixture_data$outcomes[[1]]$settings$group)
  changed[[5]]$outcomes[[1]]$settings$random[1] <- 2
  for (other in lapply(changed, upgraded)) {
    expect_identical(other$fingerprints, own$fingerprints)
    expect_null(other$file(em_job))
  }
  for (other in lapply(with_new_key(mixture_data), upgraded)) {
    same_data <- identical(other$fingerprints, own$fingerprints)
    expect_false(same_data && !is.null(other$file(em_job)))
  }
})

test_that("an old mixture's folder lends the jobs that a call still asks for, and says so", {
  case <- stored$cases$gate
  folder <- stored_folder(case)
  before <- tools::md5sum(list.files(folder, full.names = TRUE))
  run <- function(...) {
    caught(eval(as.call(utils::modifyList(as.list(case$call), list(...))), stored$tables))
  }
  fresh <- withr::local_tempdir()
  expected <- run(restarts = 3, checkpoint = fresh)
  resumed <- run(restarts = 3, checkpoint = folder)
  expect_match(resumed$warnings, "begun by nnmix version 0.3.0.*this version's rules", all = FALSE)
  expect_close(logLik(resumed$value), logLik(expected$value), 1e-4)
  added <- length(list.files(folder)) - length(before)
  expect_gt(added, 0)
  expect_lt(added, length(list.files(fresh, "^job")))
  expect_identical(tools::md5sum(names(before)), before)
  expect_refusal(stop(run(seed = 2, checkpoint = folder)$value), "other settings")
  expect_refusal(stop(run(data = quote(panel[-1, ]), checkpoint = folder)$value), "other data")
})

# Release 0.3.0 wrote these, under the rules that it kept for the folders of format 1.
rules <- readRDS(test_path("fixtures", "format-1", "rules.rds"))
resume <- function(call, folder) {
  suppressWarnings(eval(as.call(c(as.list(call), checkpoint = folder)), rules$tables))
}

test_that("what format 1 finished is used whole, though today's rules would make other jobs", {
  for (case in rules$cases[c("open", "skip", "rounds")]) {
    predictions <- function(folder) {
      fits <- resume(case$call, folder)
      unlist(lapply(if (is.object(fits)) list(fits) else fits, predict, rules$tables$panel[1:8, ]))
    }
    expect_close(predictions(stored_folder(case)), case$predictions, 1e-5)
    expect_gt(max(abs(predictions(NULL) - unlist(case$predictions))), 1e-3)
  }
})

test_that("a job that has units is not taken for one that format 1 split by row", {
  case <- rules$cases$skip
  case$call[[3]] <- quote(y ~ x - 1 | w)
  expect_refusal(resume(case$call, stored_folder(case)), "other settings")
})

test_that("a distributed fit that format 1 left unfinished goes on from its last round", {
  case <- rules$cases$halted
  folder <- stored_folder(case)
  begun <- readRDS(file.path(folder, "last-round.rds"))$fit
  resumed <- resume(case$call, folder)
  expect_identical(resumed$history$epoch, 1:4)
  expect_identical(resumed$history$loss[1:2], begun$history$loss[1:2])
  expect_identical(resumed[c("layers", "scaling")], begun[c("layers", "scaling")])
  expect_close(get_weights(resumed), get_weights(begun), 0.2)
  expect_identical(resume(case$call, folder), resumed)
})
