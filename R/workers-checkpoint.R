# A checkpoint folder holds a manifest, which says whose it is, and a file for each finished piece
# of work. docs/formats.md has the layout.
checkpoint_format <- 3L

#' @param folder A string.
#' @noRd
manifest_path <- function(folder) file.path(folder, "nnmix-checkpoint.rds")

#' A folder's manifest, or `NULL` if it is missing or damaged
#' @param folder A string, or `NULL`.
#' @noRd
read_manifest <- function(folder) {
  if (is.null(folder)) {
    return(NULL)
  }
  path <- manifest_path(folder)
  manifest <- read_sealed(path, "") %||% unsealed_manifest(path)
  version <- manifest[["format_version"]]
  if (is_number(version) && version > checkpoint_format) {
    abort("The checkpoint in ", folder, " is from a newer nnmix. Update nnmix.")
  }
  if (is_number(version)) manifest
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

#' Keep other processes out of a call's checkpoint folder, until `unlock_checkpoint()`
#' @param backend An environment from `new_backend()`.
#' @noRd
lock_checkpoint <- function(backend) {
  folder <- backend$folder
  # Finished work can still be read from a folder that cannot be written to.
  if (is.null(folder) || dir.exists(folder) && file.access(folder, 2) != 0) {
    return(invisible())
  }
  backend$lock <- take_lock(file.path(folder, ".nnmix-lock"), 0, folder) %||%
    abort(
      "The checkpoint in ",
      folder,
      " is in use by another process. Wait for that to end, or use another folder.",
      kind = "checkpoint"
    )
}

#' @param backend An environment from `new_backend()`.
#' @noRd
unlock_checkpoint <- function(backend) {
  release_lock(backend$lock)
  backend$lock <- NULL
}

#' Claim a checkpoint folder for a call, or check that it is this call's
#'
#' The caller holds `lock_checkpoint()`.
#' @param backend An environment from `new_backend()`.
#' @param data,settings Any values: the call's data, and all else about it.
#' @param earlier A list from `upgrade_checkpoint()`, or `NULL`.
#' @return A list: the `folder`, the `owner` that its files are sealed for, and `earlier`. `NULL` if
#'   the call has no folder.
#' @noRd
open_checkpoint <- function(backend, data, settings, earlier) {
  folder <- backend$folder
  if (is.null(folder)) {
    return(NULL)
  }
  saved <- read_manifest(folder)
  own <- list(
    format_version = checkpoint_format,
    data = record_fingerprint(without_paths(data)),
    settings = record_fingerprint(settings),
    seed = backend$seed,
    build = build_signature()
  )
  if (is.null(saved)) {
    if (file.exists(manifest_path(folder))) {
      warn(
        "The checkpoint file ",
        manifest_path(folder),
        " is damaged, and is written again. Only work that is known to be this call's is kept.",
        kind = "damaged"
      )
    }
    save_sealed(own, manifest_path(folder), "")
  } else {
    check_same_call(saved, replace(own, names(earlier$fingerprints), earlier$fingerprints), folder)
  }
  list(folder = normalizePath(folder), owner = paste(own$data, own$settings), earlier = earlier)
}

#' Refuse another call's folder, and warn of one that another build began
#' @param saved,own Lists: the folder's manifest, and the one that this call would write.
#' @param folder A string.
#' @noRd
check_same_call <- function(saved, own, folder) {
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
  if (!identical(saved[c("format_version", "build")], own[c("format_version", "build")])) {
    warn(
      "The checkpoint in ",
      folder,
      " was begun by nnmix version ",
      saved$build$version,
      " on the ",
      saved$build$arithmetic,
      " kernels. Its finished jobs are used wherever they are still asked for. The rest run under ",
      "this version's rules, so the result may differ from that of an uninterrupted run."
    )
  }
}

#' Where a job's work is kept. It is a plain value, so a worker can save its own result.
#' @param job A list: a job of the runner.
#' @param checkpoint A list from `open_checkpoint()`.
#' @param name A string: the file's name. By default the job and its call make it, so that the file
#'   can only ever stand in for that job.
#' @noRd
checkpoint_file <- function(job, checkpoint, name = NULL) {
  record <- list(checkpoint$owner, job$core, job[["number"]])
  name <- name %||% paste0("job-", record_fingerprint(record), ".rds")
  list(
    path = file.path(checkpoint$folder, name),
    owner = paste(checkpoint$owner, name),
    earlier = if (!is.null(checkpoint$earlier)) checkpoint$earlier$file(job)
  )
}

#' @param work A list: a job's result, or a round.
#' @param file A list from `checkpoint_file()`.
#' @noRd
save_work <- function(work, file) save_sealed(work, file$path, file$owner)

#' The work that some files hold, with one warning for those that are damaged
#' @param files A list of lists from `checkpoint_file()`.
#' @return A list, with `NULL` for the work that must be done.
#' @noRd
read_work <- function(files) {
  work <- lapply(files, function(file) {
    read_sealed(file$path, file$owner) %||% read_earlier(file$earlier)
  })
  lacking <- files[vapply(work, is.null, NA)]
  paths <- unlist(lapply(lacking, function(file) c(file$path, file$earlier$path)))
  damaged <- Filter(file.exists, unique(paths))
  if (length(damaged) > 0) {
    warn(
      "The checkpoint in ",
      dirname(damaged[1]),
      " has ",
      counted(length(damaged), "damaged file"),
      " (",
      listed(basename(damaged), "", 3),
      "). That work is run again.",
      kind = "damaged"
    )
  }
  work
}
