#' Your own architecture or loss, from a TorchScript file
#'
#' `net_torchscript()` starts a network with a module that was saved by `torch.jit.save()` in
#' PyTorch or `jit_save()` in torch for R. It trains like any other network, takes further layers,
#' and can be an expert or a gate. `loss_torchscript()` makes a loss for [compile()], on either
#' engine. The file's bytes are kept in the value, so it travels to workers and through [saveRDS()].
#' Both need nnmix to have been installed with libtorch: see [nnmix_info()].
#'
#' **A TorchScript file is code.** It runs with your rights, and so does a saved fit that holds one.
#' Use only files that you trust.
#'
#' @section The module:
#' `forward()` takes one tensor, rows first and with the other axes as they are in your array, and
#' returns one tensor with a row for each. Training starts from the file's weights; the seed draws
#' those of the other layers, and everything random in the module. Script a module that has dropout
#' or batch normalisation, since tracing fixes it in one mode. [get_weights()] gives its parameters,
#' then its buffers, in torch's order and shapes; any other state is not kept.
#'
#' A formula standardises the inputs, and so does [fit_mixture()] unless `standardize = FALSE`. Give
#' `x` and `y` to a module that takes indices, or that was trained on the raw values.
#'
#' @section The loss:
#' `forward()` takes the network's output and the response, each with a row for each row, and
#' returns each row's loss. Further axes are averaged. One mean for the whole batch will do, unless
#' rows are weighted. The response may have other columns than the output, and is not standardised.
#'
#' @param path A string: the file.
#' @param trainable A flag. If `FALSE`, the module keeps its weights and stays in evaluation mode.
#' @param response_first A flag: whether the loss takes `(response, output)`, as in Keras, and not
#'   `(output, response)`, as in torch. `NULL` goes by the arguments' names, such as `y_true`,
#'   `target` or `prediction`, and takes torch's order if they do not tell.
#' @inheritParams net_sequential
#' @return A network, or a loss.
#' @examples
#' if ("torch" %in% nnmix_info()$engines) {
#'   # A GRU that reads series of any length and gives eight numbers.
#'   recurrent <- net_torchscript(system.file("extdata", "recurrent.pt", package = "nnmix"))
#'   series <- array(rnorm(200 * 6), c(200, 6, 1))
#'   model <- recurrent |>
#'     layer_dense(1) |>
#'     compile(optimizer_adam(0.02), "mse") |>
#'     fit(series, series[, 6, 1] - series[, 5, 1], seed = 1)
#'   tail(model$history, 1)
#'
#'   # The pinball loss, whose minimum is at the 90% quantile.
#'   pinball <- loss_torchscript(system.file("extdata", "quantile.pt", package = "nnmix"))
#'   upper <- fit(compile(net_linear(), loss = pinball), dist ~ speed, cars, seed = 1)
#'   mean(cars$dist <= predict(upper, cars))
#' }
#' @export
net_torchscript <- function(path, input_shape = NULL, trainable = TRUE, ...) {
  refuse_dots("net_torchscript", ...)
  script <- read_script(path, "the input")
  settings <- c(script[c("file", "bytes", "weights")], trainable = check_flag(trainable))
  network <- add_layer(net_sequential(), "torchscript", settings, NULL, NULL)
  network$input_shape <- check_counts(unlist(input_shape), optional = TRUE, name = "input_shape")
  if (!is.null(input_shape)) {
    network$layers[[1]] <- trace_layer(network$layers[[1]], network$input_shape)$layer
  }
  network
}

#' @rdname net_torchscript
#' @export
loss_torchscript <- function(path, response_first = NULL, ...) {
  refuse_dots("loss_torchscript", ...)
  script <- read_script(path, c("the output", "the response"))
  response_first <- check_flag(response_first, optional = TRUE) %||%
    names_response_first(unlist(script$arguments))
  new_loss("torchscript", c(script[c("file", "bytes")], response_first = response_first))
}

#' @param path A string.
#' @param arguments A character vector: what `forward()` must take.
#' @noRd
read_script <- function(path, arguments) {
  path <- check_string(path)
  if (!file.exists(path) || dir.exists(path) || file.access(path, 4) != 0) {
    abort("The TorchScript file \"", path, "\" does not exist, or cannot be read.")
  }
  if (file.size(path) >= 2^31) {
    abort("The TorchScript file \"", path, "\" is over 2 GB, which is more than nnmix can hold.")
  }
  load_torch()
  script <- list(file = basename(path), bytes = readBin(path, "raw", file.size(path)))
  script <- c(script, native(cpp_torch_describe(replace(script, "file", path), NULL)))
  if (length(script$arguments) != length(arguments)) {
    abort(
      "The `forward()` of the TorchScript file \"",
      path,
      "\" must take ",
      paste(arguments, collapse = " and "),
      ", but it takes ",
      counted(length(script$arguments), "argument"),
      "."
    )
  }
  script
}

#' @param names Two strings: a loss's arguments.
#' @noRd
names_response_first <- function(names) {
  names <- tolower(names)
  output <- grepl("pred|out|hat|input|logit|estimate|fitted", names)
  response <- !output & grepl("true|truth|target|label|obs|response|actual|^y$", names)
  response[1] - output[1] > response[2] - output[2]
}

#' A module's output shape comes from running it, once for each input shape
#' @inheritParams trace_layer
#' @noRd
trace_module <- function(layer, shape) {
  if (!identical(layer$traced_on, shape)) {
    load_torch()
    found <- native(cpp_torch_describe(layer, shape))
    layer[c("traced_on", "output_shape", "varies")] <-
      list(shape, as.integer(found$output_shape), found$varies == 1)
  }
  weights <- lapply(layer$weights, function(array) as.integer(array$shape))
  traced_layer(layer, layer$output_shape, weights)
}
