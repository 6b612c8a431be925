#' Callbacks: stop early, lower the learning rate, save, log, or run your own code
#'
#' These follow Keras 3. Each acts after every epoch or, with `every_n_steps`, after every so many
#' updates; `patience` then counts those checks, and `loss` is the mean over the epoch so far.
#'
#' Fitting a fit with the same callbacks and data carries on with their best values and counts. If
#' the predictors, response, weights or validation data change, they start again.
#'
#' R code runs only on R's own thread. In [fit_many()] on threads, a job waits while that thread
#' runs its callback. On a cluster or a foreach backend the callback runs in the worker, so its
#' files and side effects are there.
#'
#' @param monitor A string: a column of the history, such as `"val_loss"` or `"val_accuracy"`.
#' @param min_delta A non-negative number: the least change that counts as an improvement.
#' @param patience A whole number: the checks without improvement before the callback acts.
#' @param mode A string: `"min"`, `"max"`, or `"auto"`, which maximises only accuracies and AUC.
#' @param baseline A number that `monitor` must beat for the patience to start again, or `NULL`.
#' @param restore_best_weights A flag: whether the fit ends with the weights of the best check.
#' @param start_from_epoch A whole number: the epochs to let pass before watching.
#' @param factor A number from 0 to below 1 that multiplies the learning rate.
#' @param cooldown A whole number: the checks to let pass after lowering the rate.
#' @param min_lr A non-negative number: the lowest learning rate.
#' @param filepath,filename A string. `{epoch}`, `{step}`, `{job}` and any column of the history are
#'   filled in, with an optional format as in `{epoch:03d}` or `{val_loss:.2f}`. In [fit_many()],
#'   a name without `{job}` gets `-<job>` before its extension. A checkpoint is an ordinary fit,
#'   for [readRDS()], and replaces the old file only once it is complete.
#' @param save_best_only A flag: whether to save only when `monitor` improves.
#' @param save_freq `"epoch"`, or a whole number: Keras's name for `every_n_steps`.
#' @param separator A string between the log's columns.
#' @param append A flag: whether to add to an existing log.
#' @param on_epoch_end,on_step Functions, or `NULL`. They are called with the number of the epoch
#'   (from 1) or of the step, a named list of the history's figures and, if they take a third
#'   argument, the fit so far. Returning `"stop"` ends training.
#' @param every_n_steps A whole number, or `NULL` for every epoch.
#' @param verbose A number, accepted for Keras's sake. Only 0 is supported.
#' @inheritParams net_sequential
#' @return A callback, for the `callbacks` of [fit()][fit.nnmix_network].
#' @examples
#' model <- fit(
#'   net_mlp(), mpg ~ ., mtcars,
#'   epochs = 2000, batch_size = 8, validation_split = 0.25, seed = 1,
#'   callbacks = list(
#'     callback_early_stopping(patience = 20, restore_best_weights = TRUE),
#'     callback_reduce_lr_on_plateau(patience = 5),
#'     callback_model_checkpoint(tempfile(fileext = ".rds"), save_best_only = TRUE),
#'     callback_csv_logger(tempfile(fileext = ".csv")),
#'     callback_lambda(function(epoch, logs) if (logs$loss < 5) "stop")
#'   )
#' )
#' nrow(model$history)
#' @export
callback_early_stopping <- function(
  monitor = "val_loss",
  min_delta = 0,
  patience = 0,
  verbose = 0,
  mode = "auto",
  baseline = NULL,
  restore_best_weights = FALSE,
  start_from_epoch = 0,
  every_n_steps = NULL,
  ...
) {
  refuse_dots("callback_early_stopping", ...)
  new_callback(
    "early_stopping",
    every_n_steps,
    c(
      monitor_settings(monitor, mode, verbose),
      list(
        min_delta = check_number(min_delta, 0),
        patience = check_count(patience, 0),
        baseline = check_number(baseline, optional = TRUE),
        restore_best_weights = check_flag(restore_best_weights),
        start_from_epoch = check_count(start_from_epoch, 0)
      )
    )
  )
}

#' @rdname callback_early_stopping
#' @export
callback_reduce_lr_on_plateau <- function(
  monitor = "val_loss",
  factor = 0.1,
  patience = 10,
  verbose = 0,
  mode = "auto",
  min_delta = 1e-4,
  cooldown = 0,
  min_lr = 0,
  every_n_steps = NULL,
  ...
) {
  refuse_dots("callback_reduce_lr_on_plateau", ...)
  new_callback(
    "reduce_lr_on_plateau",
    every_n_steps,
    c(
      monitor_settings(monitor, mode, verbose),
      list(
        factor = check_number(factor, 0, 1, open = "highest"),
        patience = check_count(patience, 0),
        min_delta = check_number(min_delta, 0),
        cooldown = check_count(cooldown, 0),
        min_lr = check_number(min_lr, 0)
      )
    )
  )
}

#' @rdname callback_early_stopping
#' @export
callback_model_checkpoint <- function(
  filepath,
  monitor = "val_loss",
  verbose = 0,
  save_best_only = FALSE,
  mode = "auto",
  save_freq = "epoch",
  every_n_steps = NULL,
  ...
) {
  refuse_dots("callback_model_checkpoint", ...)
  if (!identical(save_freq, "epoch")) {
    every_n_steps <- check_count(save_freq)
  }
  watching <- monitor_settings(monitor, mode, verbose)
  new_callback(
    "model_checkpoint",
    every_n_steps,
    c(if (check_flag(save_best_only)) watching, with_state = TRUE),
    path = check_string(filepath)
  )
}

#' @rdname callback_early_stopping
#' @export
callback_csv_logger <- function(filename, separator = ",", append = FALSE, ...) {
  refuse_dots("callback_csv_logger", ...)
  new_callback(
    "csv_logger",
    path = check_string(filename),
    separator = check_string(separator),
    append = check_flag(append)
  )
}

#' @rdname callback_early_stopping
#' @export
callback_lambda <- function(on_epoch_end = NULL, on_step = NULL, every_n_steps = 1, ...) {
  refuse_dots("callback_lambda", ...)
  if (is.null(on_epoch_end %||% on_step)) {
    abort("Give `on_epoch_end` or `on_step` a function.")
  }
  if (is.null(on_step) && !missing(every_n_steps)) {
    abort("`every_n_steps` needs an `on_step`.")
  }
  part <- function(action, name, every) {
    if (is.null(action)) {
      return(NULL)
    }
    arguments <- if (is.function(action)) names(formals(args(action)))
    if (length(arguments) < 2 && !"..." %in% arguments) {
      abort(
        "`",
        name,
        "` must be a function of the count and the logs, as in `function(epoch, logs)`."
      )
    }
    with_state <- length(arguments) > 2 && !"..." %in% arguments[1:3]
    new_callback("lambda", every, list(with_state = with_state), action = action)
  }
  parts <- c(part(on_step, "on_step", every_n_steps), part(on_epoch_end, "on_epoch_end", NULL))
  structure(parts, class = "nnmix_callback")
}

#' A callback is a list of parts, each with its own schedule
#' @param type A string.
#' @param every_n_steps A whole number, or `NULL`.
#' @param settings A named list, for the core.
#' @param ... Named values, for R's share of the work.
#' @noRd
new_callback <- function(type, every_n_steps = NULL, settings = list(), ...) {
  every_n_steps <- check_count(every_n_steps, optional = TRUE)
  core <- c(list(type = type, every_n_steps = every_n_steps), settings)
  structure(list(list(core = core, ...)), class = "nnmix_callback")
}

#' @inheritParams callback_early_stopping
#' @noRd
monitor_settings <- function(monitor, mode, verbose) {
  if (!isTRUE(verbose == 0)) {
    abort("A callback's `verbose` is not supported. Use that of `fit()`.")
  }
  monitor <- check_string(monitor)
  if (check_choice(mode, c("auto", "min", "max")) == "auto") {
    mode <- if (grepl("acc|auc|AUC", monitor)) "max" else "min"
  }
  list(monitor = monitor, mode = mode)
}

#' @param callbacks A callback, a list of them, or `NULL`.
#' @return A list of their parts.
#' @noRd
check_callbacks <- function(callbacks) {
  if (inherits(callbacks, "nnmix_callback")) {
    callbacks <- list(callbacks)
  }
  if (
    !is.null(callbacks) &&
      (!is.list(callbacks) || !all(vapply(callbacks, inherits, NA, "nnmix_callback")))
  ) {
    abort("`callbacks` must be a list of callbacks, such as `list(callback_early_stopping())`.")
  }
  do.call(c, lapply(unname(callbacks), unclass))
}

#' Check callbacks against a network, and give each the state that it left there
#' @param parts A list from `check_callbacks()`.
#' @param object A network or a fit.
#' @param validated A flag: whether there are validation rows.
#' @param response A string that tells one response from another. It is part of the name under
#'   which a state is stored.
#' @noRd
bind_callbacks <- function(parts, object, validated, response) {
  if (length(parts) == 0) {
    return(list())
  }
  figures <- c("loss", object$metrics)
  if (validated) {
    figures <- c(figures, paste0("val_", figures))
  }
  types <- vapply(parts, function(part) part$core$type, "")
  if ("reduce_lr_on_plateau" %in% types && identical(object$optimizer$name, "lbfgs")) {
    abort("L-BFGS has no learning rate to reduce. Compile the network with another optimiser.")
  }
  watched <- vapply(
    parts,
    function(part) {
      if (is.null(part$core$monitor)) {
        ""
      } else {
        cpp_fingerprint(c(part$core$monitor, part$core$mode, part$path, response))
      }
    },
    ""
  )
  names(parts) <- make.unique(paste(types, watched))
  for (name in names(parts)) {
    monitor <- parts[[name]]$core$monitor
    if (!is.null(monitor) && !monitor %in% figures) {
      abort(
        "A callback's `monitor` is \"",
        monitor,
        "\", but training gives only ",
        listed(figures, "\""),
        ". Add validation rows or the metric, or monitor one of these."
      )
    }
    parts[[name]]$core$state <- object$state$callbacks[[name]]
  }
  # Those that steer training go first, so that a checkpoint holds their latest state.
  parts[order(!types %in% c("early_stopping", "reduce_lr_on_plateau"))]
}
