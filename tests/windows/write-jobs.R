# Writes what core.cpp tests, into the folder that is named: a shared data file, and as C++ the jobs
# of a call of fit_many() on it, with the weights that each kind of kernel gives them here.
library(nnmix)
folder <- commandArgs(trailingOnly = TRUE)

as_cpp <- function(value) {
  if (is.list(value)) {
    fields <- sprintf('.add("%s", %s)', methods::allNames(value), vapply(value, as_cpp, ""))
    paste(c("Value::list()", fields), collapse = "\n")
  } else if (is.numeric(value) || is.logical(value)) {
    numbers <- sub("Inf", "INFINITY", sprintf("%a", as.double(value)))
    paste0("Value(Value::Numbers{", toString(numbers), "})")
  } else if (is.character(value) && length(value) == 1) {
    paste0('Value(std::string("', value, '"))')
  } else {
    "Value()"
  }
}

set.seed(1)
x <- matrix(rnorm(300 * 7), 300)
rows <- shared_data(x, x[, 1] * x[, 2], file.path(folder, "rows"), precision = "double")
networks <- lapply(c("tanh", "gelu", "relu"), function(activation) {
  net_sequential() |>
    layer_dense(37, activation) |>
    layer_batch_normalization() |>
    layer_dropout(0.2) |>
    layer_dense(19, "softmax") |>
    layer_dense(1) |>
    compile("adam", "mse")
})

seen <- new.env()
invisible(trace(
  "cpp_run_jobs",
  bquote(assign("jobs", c(.(seen)$jobs, jobs), .(seen))),
  where = asNamespace("nnmix"),
  print = FALSE
))
weights <- sapply(nnmix_info()$available_kernels, simplify = FALSE, function(kernels) {
  Sys.setenv(NNMIX_KERNELS = kernels)
  seen$jobs <- NULL
  fits <- lapply(c("single", "double"), function(precision) {
    fit_many(networks, rows, epochs = 3, seed = 1, precision = precision, workers = 1)
  })
  lapply(do.call(c, lapply(fits, unname)), function(one) unlist(get_weights(one)))
})
case <- list(jobs = seen$jobs, weights = weights, rows = nrow(x), columns = 7, start = rows$start)
writeLines(c("return", as_cpp(case), ";"), file.path(folder, "jobs.inc"))
