# Classes that share a body. A `member` is one network for the whole mixture: a list of its `layers`
# and `weights`. It adds a deep branch to a fixed linear one, and its outputs are the classes'
# means, then their log spreads, then the logits of their shares. An expert or a gate is then the
# mean of some members' outputs, as one network with a branch for each member.

#' Whether a model's classes may share a body
#'
#' The body reads one table, so the gate must have the experts' columns. It gives every class a
#' spread that varies, and has its own way to train, so the user must have left all that open.
#' @param model A list from `specify_mixture()`.
#' @param rows A list of rows.
#' @param dispersion The user's argument.
#' @noRd
may_share_body <- function(model, rows, dispersion) {
  open <- function(network) identical(network, net_mlp())
  settings <- c("max_iterations", "tolerance", "start", "assignment", "min_class_size")
  settings <- c(settings, "tune", "batch_size", "m_steps", "standardize")
  # On a coarse scale, a spread that varies could gain without bound by closing in on single values.
  fewest_values <- 50
  family <- family_of(model)
  all(
    is_gaussian(family),
    !is_transformed(model$within$structure),
    is.null(dispersion),
    is.null(model$heap),
    !model$named,
    open(model$experts[[1]]$network),
    open(model$gate_net),
    identical(model$control[settings], mixture_control()[settings]),
    vapply(rows[c("group", "offset", "shared", "fold_by")], is.null, NA)
  ) &&
    identical(model$inputs$x, model$inputs$gate) &&
    length(unique(rows$y[, 1])) >= fewest_values &&
    identical(c(read_rows(rows$x)), c(rows$gate))
}

#' A member that gives only some of its outputs
#' @param member A member.
#' @param outputs An integer vector.
#' @param factor A number that multiplies them.
#' @param shift A numeric vector that is first added to them.
#' @noRd
member_outputs <- function(member, outputs, factor = 1, shift = 0) {
  member$layers[[1]]$branches <- lapply(member$layers[[1]]$branches, function(layers) {
    layers[[length(layers)]]$units <- length(outputs)
    layers
  })
  last <- length(member$weights)
  for (kernel in c(1, last - 1)) {
    bias <- member$weights[[kernel + 1]][outputs] + if (kernel == 1) shift else 0
    member$weights[[kernel]] <- member$weights[[kernel]][, outputs, drop = FALSE] * factor
    member$weights[[kernel + 1]] <- array(bias * factor, length(outputs))
  }
  member
}

#' The mean of some members' outputs, as one fit on the link scale
#' @param members A list of members with the same layers.
#' @param scaling A list: that of the inputs.
#' @inheritParams member_outputs
#' @noRd
members_fit <- function(members, outputs, scaling, shift = 0) {
  members <- lapply(members, member_outputs, outputs, 1 / length(members), shift)
  network <- new_network()
  network$layers <- list(sum_layer(lapply(members, `[[`, "layers"), "members"))
  network$input_shape <- length(scaling$scale)
  fit <- set_weights(network, do.call(c, lapply(members, `[[`, "weights")))
  fit[c("precision", "scaling")] <- list("single", scaling)
  fit
}

#' The members that a fit is the mean of, or `NULL` if it is a plain network
#' @param fit An expert or a gate.
#' @noRd
fit_members <- function(fit) {
  branches <- fit$layers[[1]][["branches"]]
  count <- length(branches)
  if (count == 0 || fit$layers[[1]]$name != "members") {
    return(NULL)
  }
  weights <- split(fit$weights, rep(seq_len(count), each = length(fit$weights) / count))
  lapply(seq_len(count), function(i) {
    member <- list(layers = branches[[i]], weights = weights[[i]])
    member_outputs(member, seq_len(fit$output_shape), count)
  })
}

#' A member's outputs
#' @param member A member.
#' @param x A matrix, or columns.
#' @inheritParams members_fit
#' @noRd
member_link <- function(member, x, scaling) {
  network <- list(layers = member$layers, input_shape = ncol(x), scaling = scaling)
  source <- list(
    specification = network_specification(network, FALSE),
    state = list(seed = 0, weights = unlist(member$weights, use.names = FALSE))
  )
  native(cpp_session_predict(source, x, TRUE))
}

#' Put a run's shared body in the place of a mixture's experts and gate
#' @param mixture A mixture.
#' @param body A list: the `members`; the `shift` of all log spreads; and for each class its
#'   `shares` and its `log_spread`, as a root mean square on the core's scale.
#' @noRd
with_body <- function(mixture, body) {
  k <- mixture$k
  scaling <- mixture$model$inputs$x$scaling
  mixture$experts <- lapply(seq_len(k), function(j) {
    members_fit(body$members, c(j, k + j), scaling, c(0, body$shift - body$log_spread[j]))
  })
  mixture$gate <- members_fit(body$members, 2 * k + seq_len(k), scaling)
  mixture$shares <- body$shares
  mixture$log_spread <- body$log_spread + log(mixture$link_scaling$scale)
  mixture$spread_output <- TRUE
  mixture
}
