# A `part` is an expert or the gate, ready for the core but for what is still to be chosen:
#   network   what the user gave
#   linear    whether it is solved exactly
#   outputs   how many numbers it gives a row, on the link scale
#   shape     of a row of its input
#   bias      where its output starts
#   open      the names of the settings that are ours to choose
# A `choice` is a list of values for them.

#' @param expert A network, or a list of them.
#' @param k An integer, or `NULL` to take any number.
#' @return A list of networks: one for all classes, or one for each.
#' @noRd
check_experts <- function(expert, k) {
  several <- is.list(expert) && !inherits(expert, "nnmix_network")
  if (several && length(expert) != k) {
    abort(
      "`expert` is a list of ",
      length(expert),
      ", but `k` is ",
      k,
      ". Give one network, or one for each class."
    )
  }
  experts <- if (several) unname(expert) else list(expert)
  for (i in seq_along(experts)) {
    name <- if (several) paste0("expert[[", i, "]]") else "expert"
    experts[[i]] <- check_part_network(experts[[i]], name)
  }
  experts
}

#' @param network Any value.
#' @param name A string: the argument's name.
#' @noRd
check_part_network <- function(network, name) {
  network <- check_network(network, name)
  if (!is.null(network$weights)) {
    abort(
      "`",
      name,
      "` is already fitted. Each start draws its own weights, so give the unfitted network."
    )
  }
  if (length(network$layers) == 0 && is.null(network$template)) {
    abort_empty_network()
  }
  network
}

#' @param network A network.
#' @param shape An integer vector.
#' @param bias A numeric vector, one for each output.
#' @param family A list from `new_family()`.
#' @param name A string: the argument's name.
#' @noRd
new_part <- function(network, shape, bias, family, name) {
  part <- list(
    network = network,
    linear = isTRUE(network$template$linear),
    outputs = length(bias),
    shape = shape,
    bias = bias
  )
  if (!is.null(network$template)) {
    settings <- c("hidden", "activation", "penalty", "skip")
    part$open <- if (!part$linear) settings[vapply(network$template[settings], is.null, NA)]
    return(part)
  }
  check_input_shape(list(input_shape = network$input_shape %||% shape), shape)
  part$shape <- network$input_shape <- network$input_shape %||% shape
  network$layers <- lapply(trace_shapes(network$layers, part$shape), `[[`, "layer")
  check_optimizer_suits(network)
  if (is.null(network$loss)) {
    if (length(output_shape(network)) > 1) {
      network <- layer_flatten(network)
    }
    network <- layer_dense(network, part$outputs)
  } else {
    check_complete_part(network, part$outputs, family, name)
  }
  part$network <- bind_shape(network, shape)
  # Someone who set no optimiser and no penalty has left the fitting to us. Batch normalisation
  # undoes a penalty, so it gets none.
  penalised <- has_layer(network$layers, function(layer) {
    layer_has(layer, "normalizes") ||
      length(unlist(layer[grep("regularizer", names(layer))])) > 0
  })
  part$open <- if (is.null(network$optimizer %||% network$loss) && !penalised) "penalty"
  part
}

#' @inheritParams new_part
#' @param outputs An integer.
#' @noRd
check_complete_part <- function(network, outputs, family, name) {
  wanted <- loss_activation(as_loss(family$loss))
  found <- if (gives_logits(network) && last_activation(network) == "linear") {
    loss_activation(network$loss)
  } else {
    last_activation(network)
  }
  shape <- output_shape(network)
  if (found != wanted || !identical(shape, as.integer(outputs))) {
    abort(
      "`",
      name,
      "` was compiled with a loss, so its last layer is its output. Here the ",
      family$name,
      " family needs ",
      counted(outputs, "unit"),
      " with activation \"",
      wanted,
      "\", but it has shape ",
      shape_text(shape),
      " with \"",
      found,
      "\". Change that layer, or leave out both it and the loss."
    )
  }
}

#' A part as a network on the link scale
#' @param part A list from `new_part()`.
#' @param choice A named list.
#' @noRd
part_network <- function(part, choice) {
  bound <- function(layers) {
    network <- new_network()
    network$layers <- layers
    bind_shape(network, part$shape)
  }
  if (!is.null(part$network$template)) {
    recipe <- list(fill_template(part$network$template, choice), part$shape, part$outputs)
    key <- c(recipe, getOption("nnmix.max_weights"))
    return(recalled(key, bound(do.call(template_layers, recipe))))
  }
  layers <- part$network$layers
  last <- length(layers)
  while (is_identity_layer(layers[[last]])) {
    last <- last - 1
  }
  if (!is.null(layers[[last]]$activation)) {
    layers[[last]]$activation <- "linear"
  }
  bound(layers)
}

#' The core's account of a part
#' @inheritParams part_network
#' @param mini_batch A flag: whether the data are too many for full batches.
#' @param control A list from `mixture_control()`.
#' @noRd
part_specification <- function(part, choice, mini_batch, control) {
  if (part$linear) {
    return(list(linear = TRUE, initial_bias = part$bias))
  }
  # The choice goes first, since that is where keys mostly differ.
  arguments <- list(
    choice = choice,
    part = part,
    mini_batch = mini_batch,
    control = control[c("m_steps", "batch_size", "engine", "device")]
  )
  # A user's own layers may hold a module, which is too large to keep.
  if (is.null(part$network$template)) {
    do.call(network_part_specification, arguments)
  } else {
    recalled(arguments, do.call(network_part_specification, arguments))
  }
}

#' @inheritParams part_specification
#' @noRd
network_part_specification <- function(part, choice, mini_batch, control) {
  network <- part_network(part, choice)
  optimizer <- part$network$optimizer %||%
    if (!is.null(part$network$loss)) optimizer_rmsprop()
  if (is.null(optimizer)) {
    optimizer <- if (mini_batch || has_batch_layers(network$layers)) {
      optimizer_adam(if (count_weights(network) > 2e4) 0.001 else 0.005)
    } else {
      optimizer_lbfgs(iterations = 1e6)
    }
  }
  # Most experts use few of the predictors, so a penalty of our own is mainly a lasso on the inputs.
  shrinkage <- if (!is.null(choice$anchor)) {
    list(anchor = choice$anchor)
  } else if ("penalty" %in% part$open) {
    # Beyond this, a penalty is there to silence the hidden units, and the skip is spared it.
    heavy <- 25
    c(
      list(ridge = choice$penalty / 5, lasso = choice$penalty),
      if (choice$penalty > heavy) list(shortcut = 0.5)
    )
  } else {
    list(ridge = part$network$template$penalty)
  }
  engine <- engine_fields(network$layers, control)
  specification <- list(
    layers = quick_layers(network$layers, is.null(engine$engine)),
    input_shape = network$input_shape,
    optimizer = optimizer,
    shrinkage = shrinkage,
    m_steps = control$m_steps %||% if (optimizer$name == "lbfgs") 5L else 50L,
    batch_size = control$batch_size %||% if (mini_batch) 128L else 32L,
    initial_bias = part$bias
  )
  c(specification, engine)
}

#' Layers as EM trains them
#'
#' Batch normalisation's moving averages catch up within one M-step, since the E-step uses them.
#' @param layers A list of layers.
#' @param native A flag: whether the engine is ours, which has a quicker tanh and GELU.
#' @noRd
quick_layers <- function(layers, native) {
  lapply(layers, function(layer) {
    if (layer_has(layer, "normalizes")) {
      layer$momentum <- min(layer$momentum, 0.9)
    }
    if (native && isTRUE(layer[["activation"]] %in% c("tanh", "gelu"))) {
      layer$activation <- paste0("quick_", layer$activation)
    }
    if (layer_has(layer, "nests")) {
      layer$layers <- quick_layers(layer$layers, native)
    }
    layer
  })
}

#' The fit that a part's members make, on the link scale
#'
#' Where the size was ours to choose, the members are laid side by side in one wider network whose
#' output is their mean. Otherwise there is one member.
#' @inheritParams part_network
#' @param states A list: the core's state of each member.
#' @param settings A list: the `scaling` of its inputs, and whether it has an `intercept`.
#' @inheritParams new_mixture
#' @noRd
part_fit <- function(part, choice, states, settings, averaged) {
  if (part$linear) {
    coefficients <- matrix(states[[1]]$coefficients, ncol = part$outputs)
    if (!settings$intercept) {
      coefficients <- rbind(0, coefficients)
    }
    aliased <- is.na(coefficients[-1, 1])
    coefficients[is.na(coefficients)] <- 0
    fit <- set_weights(
      part_network(part, choice),
      list(coefficients[-1, , drop = FALSE], coefficients[1, ])
    )
    fit$precision <- "double"
    fit$aliased <- aliased
  } else {
    network <- part_network(part, choice)
    shapes <- weight_shapes(trace_shapes(network$layers, network$input_shape))
    members <- lapply(states, function(state) split_weights(state$weights, network, shapes))
    if (length(members) > 1 && ("hidden" %in% part$open || averaged && can_average(part))) {
      hidden <- part$network$template$hidden %||% choice$hidden
      part$network$template$hidden <- hidden * length(members)
      fit <- with_weights(part_network(part, choice), average_members(members, length(hidden) + 1))
    } else {
      fit <- with_weights(network, members[[1]])
    }
    fit$precision <- "single"
  }
  fit$scaling <- settings$scaling
  fit
}

#' Whether a part's members can be laid side by side
#' @inheritParams part_network
#' @noRd
can_average <- function(part) {
  !part$linear && ("hidden" %in% part$open || !is.null(part$network$template$hidden))
}

#' @param members A list of lists of weights: a kernel and a bias a layer, then any skip kernel.
#' @param layers An integer: the number of dense layers, at least two.
#' @noRd
average_members <- function(members, layers) {
  count <- length(members)
  lapply(seq_along(members[[1]]), function(i) {
    arrays <- lapply(members, `[[`, i)
    if (i >= 2 * layers) {
      return(Reduce(`+`, arrays) / count)
    }
    if (i %% 2 == 0) {
      return(array(unlist(arrays)))
    }
    if (i == 1) {
      return(do.call(cbind, arrays))
    }
    if (i == 2 * layers - 1) {
      return(do.call(rbind, arrays) / count)
    }
    size <- dim(arrays[[1]])
    wide <- matrix(0, count * size[1], count * size[2])
    for (m in seq_len(count)) {
      rows <- (m - 1) * size[1] + seq_len(size[1])
      columns <- (m - 1) * size[2] + seq_len(size[2])
      wide[rows, columns] <- arrays[[m]]
    }
    wide
  })
}
