#' Refuse work that memory cannot hold, before the system has to kill R for it
#' @param bytes A number: about what it will take.
#' @param what A string that names it and its size. It is worked out only if needed.
#' @noRd
check_memory <- function(bytes, what) {
  chosen <- check_number(
    getOption("nnmix.max_memory"),
    0,
    optional = TRUE,
    name = "nnmix.max_memory"
  )
  # Asking the system would be much of a small fit's time.
  limit <- chosen %||% if (bytes > 2^26) free_memory() else Inf
  if (bytes > limit) {
    abort(
      what,
      " would take about ",
      gigabytes(bytes),
      ". The limit is ",
      gigabytes(limit),
      if (is.null(chosen)) ", the memory that is free",
      "; raise it with `options(nnmix.max_memory = )`, in bytes.",
      kind = "memory"
    )
  }
}

gigabytes <- function(bytes) {
  paste(format(signif(bytes / 1e9, 2), big.mark = ",", scientific = FALSE), "GB")
}

#' The bytes that Linux will still give this process. Other systems swap and do not kill.
#' @noRd
free_memory <- function() {
  figure <- function(path, label = "") {
    lines <- if (file.access(path, 4) == 0) readLines(path, warn = FALSE)
    line <- grep(paste0("^", label, "\\s*[0-9]+"), lines, value = TRUE)[1]
    as.double(sub(paste0("^", label, "\\s*([0-9]+).*"), "\\1", line))
  }
  # A control group's limit, such as Slurm's or a container's, can be set at any level above it.
  groups <- if (file.exists("/proc/self/cgroup")) readLines("/proc/self/cgroup")
  folders <- function(prefix, root) {
    own <- unlist(strsplit(sub(prefix, "", grep(prefix, groups, value = TRUE)), "/"))
    Reduce(file.path, own, root, accumulate = TRUE)
  }
  room <- function(folder, limit, used) {
    figure(file.path(folder, limit)) - figure(file.path(folder, "memory.stat"), used)
  }
  min(
    1024 * (figure("/proc/meminfo", "MemAvailable:") + figure("/proc/meminfo", "SwapFree:")),
    figure("/proc/self/limits", "Max address space") -
      1024 * figure("/proc/self/status", "VmSize:"),
    vapply(folders("^0::", "/sys/fs/cgroup"), room, 0, "memory.max", "anon"),
    vapply(
      folders("^[0-9]+:memory:", "/sys/fs/cgroup/memory"),
      room,
      0,
      "memory.limit_in_bytes",
      "total_rss"
    ),
    Inf,
    na.rm = TRUE
  )
}

#' @param rows,columns Numbers.
#' @param copies A number: how many such tables of doubles there will be at once.
#' @param what A string.
#' @noRd
check_table_size <- function(rows, columns, copies, what) {
  check_memory(
    8 * copies * as.double(rows) * columns,
    paste0(what, ", ", counted(rows, "row"), " by ", counted(columns, "column"), ",")
  )
}

#' A model matrix's size, and that of the contrasts which make it, without making either
#' @param blueprint A list with `terms` and `levels`.
#' @param frame A model frame.
#' @noRd
check_expansion <- function(blueprint, frame) {
  widths <- vapply(
    names(frame),
    function(name) max(NCOL(frame[[name]]), length(blueprint$levels[[name]])),
    0
  )
  widths[names(blueprint$indexed)] <- 1
  factors <- attr(blueprint$terms, "factors")
  if (length(factors) > 0) {
    columns <- sum(apply(factors > 0, 2, function(used) prod(widths[used])))
    widest <- paste0("The predictors (the widest is `", names(which.max(widths)), "`)")
    check_table_size(max(nrow(frame), widths), columns, 2.5, widest)
  }
}
