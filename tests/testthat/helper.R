source(system.file("bench", "tasks.R", package = "nnmix"), local = TRUE)

fashion_folder <- "/usr/share/datasets/fashion-mnist"

# Runs `code` in a new R process, which is killed if it hangs. The helpers below go with it.
in_subprocess <- function(code, ..., .timeout = 120, .env = character()) {
  testthat::skip_on_cran()
  helpers <- lapply(mget(shared_helpers, inherits = TRUE), `environment<-`, globalenv())
  callr::r(
    function(code, values) {
      list2env(values, globalenv())
      eval(code, globalenv())
    },
    list(substitute(code), c(helpers, list(...))),
    timeout = .timeout,
    env = c(callr::rcmd_safe_env(), .env)
  )
}

# For tests that fork, send signals or use the shell.
skip_without_unix <- function() testthat::skip_on_os("windows")

shared_helpers <- c(
  "toy_data",
  "toy_network",
  "toy_runner",
  "toy_mixture",
  "caught",
  "as_independent"
)

toy_data <- function(rows = 200, columns = 4, seed = 1) {
  withr::with_seed(seed, .rng_kind = "Mersenne-Twister", {
    x <- matrix(stats::rnorm(rows * columns), rows)
    list(x = x, y = x[, 1] * x[, 2] + stats::rnorm(rows, sd = 0.1))
  })
}

toy_network <- function(units = 8, optimizer = "adam") {
  nnmix::net_sequential() |>
    nnmix::layer_dense(units, activation = "tanh") |>
    nnmix::layer_dropout(0.2) |>
    nnmix::layer_dense(1) |>
    nnmix::compile(optimizer, "mse", "mae")
}

# Calls `use(run, jobs)`, where `jobs(seeds, epochs)` makes jobs for the runner.
toy_runner <- function(workers, use, checkpoint = NULL) {
  toy <- toy_data()
  data <- nnmix:::training_data(toy$x, toy$y, NULL, NULL, NULL, NULL)
  options <- function(epochs) nnmix:::training_options("fit", epochs = epochs)
  jobs <- function(seeds, epochs = 3) {
    lapply(seeds, function(seed) nnmix:::new_fit_job(toy_network(), data, options(epochs), seed))
  }
  encoded <- nnmix:::fit_job_data(jobs(1L), data, options(1))$data
  backend <- nnmix:::new_backend(workers, checkpoint)
  nnmix:::with_runner(backend, "fits", encoded, list(), function(run) use(run, jobs))
}

toy_mixture <- function(...) {
  control <- nnmix::mixture_control(max_iterations = 12, tune = FALSE)
  nnmix::fit_mixture(
    weight ~ Time | Chick,
    datasets::ChickWeight,
    2,
    restarts = 3,
    seed = 1,
    control = control,
    ...
  )
}

# The value or the error of `code`, with its warnings.
caught <- function(code) {
  warnings <- character()
  value <- withCallingHandlers(tryCatch(code, error = identity), warning = function(warning) {
    # setup-partial-matching.R judges these.
    if (grepl("^partial (argument )?match of", conditionMessage(warning))) {
      return()
    }
    warnings <<- c(warnings, conditionMessage(warning))
    invokeRestart("muffleWarning")
  })
  list(value = value, warnings = warnings)
}

# Most tests take real panels as the classical model does. Naming `serial` leaves nothing to choose.
linear_mixture <- function(formula, data, k, ..., serial = FALSE, seed = 1) {
  fit_mixture(
    formula,
    data,
    k,
    expert = net_linear(),
    serial = serial,
    seed = seed,
    workers = 1,
    ...
  )
}

as_independent <- function(code) suppressWarnings(code, classes = "nnmix_dependence")

package_data <- function(name, package) {
  testthat::skip_if(!nzchar(system.file(package = package)), paste(package, "is not installed"))
  get(utils::data(list = name, package = package, envir = environment()))
}

expect_refusal <- function(code, pattern) {
  testthat::expect_error(code, pattern, class = "nnmix_error")
}

expect_close <- function(actual, expected, within) {
  actual <- unlist(actual, use.names = FALSE)
  expected <- unlist(expected, use.names = FALSE)
  testthat::expect_length(actual, length(expected))
  testthat::expect_lt(max(abs(as.double(actual) - as.double(expected))), within)
}

random_array <- function(...) array(stats::rnorm(prod(...)), c(...))

one_of <- function(values) values[[sample.int(length(values), 1)]]

example_file <- function(name) system.file("examples", name, package = "nnmix")

# CI sets NNMIX_REQUIRE_ALL, so that what is missing there fails the test and does not skip it.
skip_unless <- function(present, what) {
  if (!present && nzchar(Sys.getenv("NNMIX_REQUIRE_ALL"))) {
    stop(what, " is missing")
  }
  testthat::skip_if(!present, paste(what, "is missing"))
}

skip_without_torch <- function() skip_unless("torch" %in% nnmix_info()$engines, "libtorch")

skip_without <- function(...) {
  for (package in c(...)) {
    skip_unless(nzchar(system.file(package = package)), package)
  }
}

script_file <- function(name) {
  name <- paste0(name, ".pt")
  shipped <- system.file("extdata", name, package = "nnmix")
  normalizePath(
    if (nzchar(shipped)) shipped else testthat::test_path("fixtures", "torchscript", name)
  )
}

foldable_of <- function(m) with(open_mixture(m), foldable_rows(model, rows))
