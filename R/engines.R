# What this process knows of its libtorch, once it has loaded it.
torch_store <- new.env(parent = emptyenv())

#' The second shared library's path, or `""` if it was not built
#' @noRd
torch_library <- function() {
  system.file(
    sub("/$", "", file.path("libs", .Platform$r_arch)),
    "nnmix_torch.so",
    package = "nnmix"
  )
}

load_torch <- function() {
  if (!is.null(torch_store$version)) {
    return(invisible())
  }
  if (!nzchar(torch_library())) {
    abort(
      "This needs the libtorch engine, and nnmix was installed without it. Install libtorch ",
      "(Debian's libtorch-dev, or unpack another and set LIBTORCH_HOME to its folder), then ",
      "install nnmix again from source.",
      kind = "engine"
    )
  }
  list2env(native(cpp_torch_load(torch_library())), torch_store)
  if (grepl("/blas/libblas", normalizePath(torch_store$blas, mustWork = FALSE)) && !in_worker()) {
    message("libtorch is using the reference BLAS, which is very slow. Install OpenBLAS.")
  }
}

#' Check `engine` and `device` against each other
#' @param engine A string, or `NULL` if the user gave none.
#' @param device A string.
#' @return A list of both. `engine` stays `NULL` if it is left to the network.
#' @noRd
check_engine <- function(engine, device) {
  if (!is.null(engine)) {
    check_choice(engine, c("native", "torch"))
  }
  if (!is_string(device) || !grepl("^(cpu|cuda(:[0-9]{1,2})?)$", device)) {
    abort("`device` must be \"cpu\", \"cuda\" or such as \"cuda:1\", not ", described(device), ".")
  }
  if (device != "cpu" && identical(engine, "native")) {
    abort("The native engine runs on the CPU. For a GPU, use `engine = \"torch\"`.")
  }
  list(engine = engine %||% if (device != "cpu") "torch", device = device)
}

#' Load libtorch in a worker, if any of its jobs needs it
#' @param cores A list: what the core reads of each job.
#' @noRd
load_engines <- function(cores) {
  for (core in cores) {
    for (part in c(list(core$specification, core$gate), job_experts(core))) {
      if (!is.null(part$engine %||% part$loss$bytes)) load_torch()
    }
  }
}

#' The specifications of all the experts of a job, which has none if it is not a stretch of EM
#' @param core A list: the job's `core`.
#' @noRd
job_experts <- function(core) do.call(c, lapply(core$outcomes, `[[`, "experts"))
