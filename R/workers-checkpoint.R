checkpoint_format <- 1L

#' @param folder A string, or `NULL`.
#' @noRd
manifest_path <- function(folder) file.path(folder, "nnmix-checkpoint.rds")

read_manifest <- function(folder) {
  if (is.null(folder) || !file.exists(manifest_path(folder))) {
    return(NULL)
  }
  manifest <- read_saved(manifest_path(folder))
  if (!is_number(manifest$format_version)) {
    abort("The checkpoint in ", folder, " is damaged. Use another folder, or empty this one.")
  }
  if (manifest$format_version > checkpoint_format) {
    abort("The checkpoint in ", folder, " is from a newer nnmix. Update nnmix.")
  }
  manifest
}

#' A saved list, or `NULL` if the file is missing or unreadable, so that its job is run again
#' @param path A string.
#' @noRd
read_saved <- function(path) {
  saved <- if (file.exists(path)) {
    tryCatch(suppressWarnings(readRDS(path)), error = function(error) NULL)
  }
  if (is.list(saved)) saved
}

#' A call's seed. Without one, a call that resumes takes the seed that it drew the first time.
#' @param seed A whole number, or `NULL`.
#' @param backend An environment from `new_backend()`.
#' @noRd
call_seed <- function(seed, backend) {
  drawn <- resolve_seed(seed)
  backend$seed <- if (is.null(seed)) read_manifest(backend$folder)$seed %||% drawn else drawn
  backend$seed
}

#' Claim a checkpoint folder for a call, or check that it is this call's
#' @inheritParams with_runner
#' @return The folder, or `NULL` if there is none.
#' @noRd
open_checkpoint <- function(backend, data, settings) {
  folder <- backend$folder
  if (is.null(folder)) {
    return(NULL)
  }
  own <- list(
    format_version = checkpoint_format,
    data = cpp_fingerprint(without_paths(data)),
    settings = cpp_fingerprint(settings),
    seed = backend$seed,
    build = build_signature()
  )
  saved <- read_manifest(folder)
  if (is.null(saved)) {
    save_atomically(own, manifest_path(folder))
    return(normalizePath(folder))
  }
  for (part in c("data", "settings")) {
    if (!identical(saved[[part]], own[[part]])) {
      abort(
        "The checkpoint in ",
        folder,
        " was made with other ",
        part,
        ". Use another folder, or empty this one.",
        kind = "checkpoint"
      )
    }
  }
  if (!identical(saved$build, own$build)) {
    warn(
      "The checkpoint in ",
      folder,
      " was begun by nnmix version ",
      saved$build$version,
      " on the ",
      saved$build$arithmetic,
      " kernels. It is resumed, but the result may differ from that of an ",
      "uninterrupted run."
    )
  }
  normalizePath(folder)
}

#' Shared data are known by their content, wherever their file lies
#' @param data Any value.
#' @noRd
without_paths <- function(data) {
  if (inherits(data, "nnmix_mapped")) {
    data$path <- NULL
  }
  if (is.list(data) && !is_columns(data)) lapply(unclass(data), without_paths) else data
}

#' A job's file is named by its content, so it can only ever stand in for that job
#' @param job A list.
#' @param folder A string.
#' @noRd
job_file <- function(job, folder) {
  file.path(folder, paste0("job-", cpp_fingerprint(list(job$core, job$number)), ".rds"))
}
