#' Optimisers
#'
#' The mini-batch optimisers follow Keras 3 in their arguments, defaults and arithmetic.
#' `optimizer_adam_w()` is keras3's name for `optimizer_adamw()`.
#'
#' `optimizer_lbfgs()` uses all rows at every step and finds its own step length. It suits small
#' networks on small data, and cannot be used with dropout or batch normalisation. With it,
#' `batch_size` and `shuffle` have no effect.
#'
#' @param learning_rate A non-negative number.
#' @param momentum,rho,beta_1,beta_2 Numbers from 0 to 1: how much of each running average is kept.
#' @param nesterov,centered,amsgrad Flags that choose the variant of that name.
#' @param epsilon A non-negative number that keeps divisors away from zero.
#' @param initial_accumulator_value A non-negative number: where Adagrad's sums start.
#' @param weight_decay A non-negative number, or `NULL`. Each step first multiplies the weights by
#'   `1 - learning_rate * weight_decay`.
#' @param ... Settings that every mini-batch optimiser takes, by name:
#'   * `clipnorm`, `global_clipnorm` or `clipvalue` (a positive number) limits the norm of each
#'     weight array's gradient, the norm of the whole gradient, or each of its values.
#'   * `decay` (a non-negative number) divides the learning rate by `1 + decay * steps`.
#'   * `lr` is Keras 2's name for `learning_rate`.
#'
#'   Anything else is refused.
#' @param iterations A whole number: the steps that make one epoch.
#' @param memory A whole number: how many past steps shape the next.
#' @param tolerance A non-negative number: no step is taken once the gradient's norm is this small.
#' @return An optimiser, for [compile()].
#' @examples
#' optimizer_adam(learning_rate = 0.01, clipnorm = 1)
#' fit(compile(net_linear(), optimizer_lbfgs()), mpg ~ wt, mtcars, epochs = 2)$history
#' @export
optimizer_sgd <- function(
  learning_rate = 0.01,
  momentum = 0,
  nesterov = FALSE,
  weight_decay = NULL,
  ...
) {
  settings <- list(momentum = check_number(momentum, 0, 1), nesterov = check_flag(nesterov))
  new_optimizer("sgd", learning_rate, settings, weight_decay, ...)
}

#' @rdname optimizer_sgd
#' @export
optimizer_rmsprop <- function(
  learning_rate = 0.001,
  rho = 0.9,
  momentum = 0,
  epsilon = 1e-7,
  centered = FALSE,
  weight_decay = NULL,
  ...
) {
  settings <- list(
    rho = check_number(rho, 0, 1),
    momentum = check_number(momentum, 0, 1),
    epsilon = check_number(epsilon, 0),
    centered = check_flag(centered)
  )
  new_optimizer("rmsprop", learning_rate, settings, weight_decay, ...)
}

#' @rdname optimizer_sgd
#' @export
optimizer_adam <- function(
  learning_rate = 0.001,
  beta_1 = 0.9,
  beta_2 = 0.999,
  epsilon = 1e-7,
  amsgrad = FALSE,
  weight_decay = NULL,
  ...
) {
  settings <- adam_settings(beta_1, beta_2, epsilon, amsgrad)
  new_optimizer("adam", learning_rate, settings, weight_decay, ...)
}

#' @rdname optimizer_sgd
#' @export
optimizer_adamw <- function(
  learning_rate = 0.001,
  weight_decay = 0.004,
  beta_1 = 0.9,
  beta_2 = 0.999,
  epsilon = 1e-7,
  amsgrad = FALSE,
  ...
) {
  settings <- adam_settings(beta_1, beta_2, epsilon, amsgrad)
  new_optimizer("adamw", learning_rate, settings, weight_decay, ...)
}

#' @rdname optimizer_sgd
#' @export
optimizer_adam_w <- optimizer_adamw

#' @rdname optimizer_sgd
#' @export
optimizer_adagrad <- function(
  learning_rate = 0.001,
  initial_accumulator_value = 0.1,
  epsilon = 1e-7,
  weight_decay = NULL,
  ...
) {
  settings <- list(
    initial_accumulator_value = check_number(initial_accumulator_value, 0),
    epsilon = check_number(epsilon, 0)
  )
  new_optimizer("adagrad", learning_rate, settings, weight_decay, ...)
}

#' @rdname optimizer_sgd
#' @export
optimizer_lbfgs <- function(iterations = 20, memory = 10, tolerance = 1e-10, ...) {
  refuse_dots("optimizer_lbfgs", ...)
  settings <- list(
    name = "lbfgs",
    iterations = check_count(iterations),
    memory = check_number(check_count(memory), 1, 1000, name = "memory"),
    tolerance = check_number(tolerance, 0)
  )
  structure(settings, class = "nnmix_optimizer")
}

#' @inheritParams optimizer_sgd
#' @noRd
adam_settings <- function(beta_1, beta_2, epsilon, amsgrad) {
  list(
    beta_1 = check_number(beta_1, 0, 1, open = "highest"),
    beta_2 = check_number(beta_2, 0, 1, open = "highest"),
    epsilon = check_number(epsilon, 0),
    amsgrad = check_flag(amsgrad)
  )
}

#' @inheritParams optimizer_sgd
#' @param .name A string. The dots keep a user's `name` or `settings` from landing on these.
#' @param .settings A named list: the checked settings that are the optimiser's own.
#' @param lr,decay,clipnorm,global_clipnorm,clipvalue Numbers, or `NULL`.
#' @noRd
new_optimizer <- function(
  .name,
  learning_rate,
  .settings,
  weight_decay,
  ...,
  lr = NULL,
  decay = NULL,
  clipnorm = NULL,
  global_clipnorm = NULL,
  clipvalue = NULL
) {
  refuse_dots(paste0("optimizer_", .name), ...)
  if (
    !is.null(lr) && !identical(learning_rate, formals(paste0("optimizer_", .name))$learning_rate)
  ) {
    abort("Give `learning_rate` or `lr`, not both.")
  }
  optimizer <- c(
    list(
      name = .name,
      learning_rate = check_number(lr %||% learning_rate, 0, name = "learning_rate")
    ),
    .settings
  )
  optimizer$weight_decay <- check_number(weight_decay, 0, optional = TRUE)
  optimizer$decay <- check_number(decay, 0, optional = TRUE)
  clips <- list(clipnorm = clipnorm, global_clipnorm = global_clipnorm, clipvalue = clipvalue)
  clips <- Filter(Negate(is.null), clips)
  if (length(clips) > 1) {
    abort("Give only one of ", listed(names(clips)), ".")
  }
  for (clip in names(clips)) {
    optimizer[[clip]] <- check_number(clips[[clip]], 0, open = "lowest", name = clip)
  }
  structure(optimizer, class = "nnmix_optimizer")
}

#' @param optimizer An optimiser, or its name.
#' @noRd
as_optimizer <- function(optimizer) {
  if (inherits(optimizer, "nnmix_optimizer")) {
    return(optimizer)
  }
  makers <- list(
    sgd = optimizer_sgd,
    rmsprop = optimizer_rmsprop,
    adam = optimizer_adam,
    adamw = optimizer_adamw,
    adagrad = optimizer_adagrad,
    lbfgs = optimizer_lbfgs
  )
  if (is_string(optimizer)) {
    optimizer <- tolower(optimizer)
  }
  makers[[check_choice(optimizer, names(makers))]]()
}

#' @export
print.nnmix_optimizer <- function(x, ...) {
  settings <- paste(names(x)[-1], "=", vapply(x[-1], format, ""), collapse = ", ")
  writeLines(strwrap(paste0("<optimizer_", x$name, "> ", settings), exdent = 2))
  invisible(x)
}
