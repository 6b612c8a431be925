#' Whether this process seems to be someone's parallel worker
#'
#' No list of signs is complete, so the answer may affect speed and progress bars only.
#' @noRd
in_worker <- function() {
  is_forked() ||
    any(grepl("workRSOCK|slaveRSOCK|RMPInode|RSOCKnode|mirai::daemon", commandArgs())) ||
    identical(as.integer(getOption("mc.cores")), 1L) ||
    isNamespaceLoaded("mirai") &&
      get0("on_daemon", asNamespace("mirai"), ifnotfound = function() FALSE)()
}

is_forked <- function() isNamespaceLoaded("parallel") && parallelly::isForkedChild()
