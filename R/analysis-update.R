#' The call to keep
#'
#' Settings that were given as variables are kept as their values, so that they stay the fit's own.
#' Where the work ran is left out, so that every backend gives an identical value.
#' @param call A matched call.
#' @param settings A named list: the values of the arguments that are not data.
#' @param formula A formula, or `NULL`.
#' @param keep_data A flag.
#' @noRd
portable_call <- function(call, settings, formula, keep_data) {
  call[[1]] <- quote(fit_mixture)
  call[intersect(c("workers", "checkpoint", "timeout"), names(call))] <- NULL
  if (!is.null(formula)) {
    call$formula <- formula
  }
  for (name in intersect(names(call), names(settings))) {
    if (length(all.vars(call[[name]])) > 0) call[name] <- settings[name]
  }
  for (name in names(call)[-1]) {
    # Through do.call(), values arrive in place of names: environments, data and all.
    value <- call[[name]]
    by_row <- name %in% c("x", "y", "data", "group", "gate", row_arguments)
    if (inherits(value, "formula")) {
      call[[name]] <- as.call(as.list(value))
    } else if (is.function(value)) {
      call[[name]] <- unhitched(value)
    } else if (is.call(value) && identical(value[[1]], quote(`function`))) {
      call[[name]] <- value[1:3]
    } else if (!keep_data && by_row && !is.language(value) && !is.null(value)) {
      call[[name]] <- as.name(paste0("<", name, " left out>"))
    }
  }
  call
}

#' The values of a call's arguments that are neither data nor have a value for each row
#' @param given A list of the arguments of `fit_mixture()`.
#' @param model A list from `specify_mixture()`.
#' @noRd
call_settings <- function(given, model) {
  by_row <- c(
    "formula",
    "data",
    "x",
    "y",
    "group",
    "place",
    if (!inherits(given$gate, "formula")) "gate",
    if (!is.null(given$control$start)) "control"
  )
  if (is.function(given$family) || inherits(given$family, "family")) {
    given$family <- model$family
  }
  given[setdiff(names(given), by_row)]
}

#' Fit a mixture again, with some arguments changed
#'
#' As [stats::update()], but the formula keeps its `| id` unless the new one has its own. The
#' settings are those that the mixture was fitted with, even if a variable that gave one has changed
#' since. The data are looked up again.
#'
#' @param object A mixture, from [fit_mixture()].
#' @param formula. A formula in which `.` stands for the old sides, as in `. ~ . + z`.
#' @param ... Named arguments of [fit_mixture()] to change. `NULL` takes one out. The call does not
#'   keep `workers`, `checkpoint` or `timeout`, so give them again.
#' @param evaluate A flag: whether to fit, or only return the new call.
#' @return A mixture, or a call.
#' @examples
#' m <- fit_mixture(weight ~ Time | Chick, ChickWeight,
#'   k = 2, expert = net_linear(), seed = 1, workers = 1
#' )
#' update(m, . ~ . + I(Time^2), k = 3, workers = 1)
#' @importFrom stats update
#' @export
update.nnmix_mixture <- function(
  object,
  formula., # nolint: object_name_linter.
  ...,
  evaluate = TRUE
) {
  object <- open_mixture(object)
  call <- object$call
  # Mixtures saved in format 1 kept the name of a variable, not its value.
  if (is.language(call$k)) {
    call$k <- object$k
  }
  if (!missing(formula.)) {
    if (is.null(object$formula)) {
      abort("The mixture was fitted to a matrix, so it has no formula to update.")
    }
    change <- with_context(stats::as.formula(formula.), "`formula.` must be a formula")
    old <- split_group(object$formula)
    new <- if (length(change) == 3) {
      split_group(change)
    } else {
      split_group(eval(call("~", quote(.), change[[2]])))
    }
    formula <- stats::update(old$formula, new$formula)
    group <- if (is.null(new$group) || identical(new$group, quote(.))) old$group else new$group
    call$formula <- call(
      "~",
      formula[[2]],
      if (is.null(group)) formula[[3]] else call("|", formula[[3]], group)
    )
  }
  changes <- match.call(expand.dots = FALSE)$...
  if (sum(nzchar(names(changes))) < length(changes)) {
    abort("Name the arguments to change.")
  }
  call <- as.call(utils::modifyList(as.list(call), as.list(changes)))
  if (!evaluate) {
    return(call)
  }
  call[[1]] <- quote(nnmix::fit_mixture)
  # A formula's constants are settings too.
  constants <- list2env(as.list(object$reader$constants), parent = parent.frame())
  if (is.call(call$formula) && identical(call$formula[[1]], quote(`~`))) {
    call$formula <- eval(as.call(as.list(call$formula)), constants)
  }
  with_context(eval(call, parent.frame()), "Cannot repeat the call")
}
