#' @param value Any value.
#' @noRd
are_files <- function(value) {
  is.character(value) &&
    is.null(dim(value)) &&
    length(value) > 0 ||
    is.list(value) && length(value) > 0 && all(vapply(value, inherits, NA, "nnmix_shared_data"))
}

#' Where a distributed fit's rows are
#' @inheritParams fit_distributed
#' @param data A list from `training_data()`.
#' @param options A list from `training_options()`.
#' @param crew A list from `open_crew()`.
#' @return A list: the chief's `job` and `data`, the shards' `sizes`, a `key` that tells one set of
#'   shards from another, whether nnmix `dealt` them, and `source(j)`, which gives a shard's
#'   `data` and `rows`, or its `file`. Without files, `deal(job)` gives the shards' rows for a job.
#' @noRd
row_layout <- function(object, data, shards, options, seed) {
  data$shards <- if (is.list(shards)) shards
  job <- new_fit_job(object, data, options, seed)
  encoded <- fit_job_data(list(job), data, options)$data
  dealt <- !is.list(shards) || length(shards) == 0
  deal <- function(job) {
    rows <- job$core$plan[["rows"]] %||% seq_len(NROW(data$x))
    if (!dealt) {
      given <- lapply(seq_along(shards), function(j) job_rows(shards[[j]], j, data, "shards"))
      return(lapply(given, function(own) own[own %in% rows]))
    }
    count <- length(rows)
    turns <- if (options$shuffle) draw_uniform(count, job$fit$seed, "shards") else seq_len(count)
    unname(split(rows, deal_folds(turns, check_count(shards))))
  }
  rows <- deal(job)
  if (any(lengths(rows) == 0)) {
    abort("Shard ", which(lengths(rows) == 0)[1], " has no rows to train on.")
  }
  parts <- encoded[c("x", "y", "weights")]
  source <- function(j) {
    if (inherits(parts$x, "nnmix_mapped")) {
      return(list(data = parts, rows = rows[[j]]))
    }
    # Predictors that will be scaled need all their digits.
    single <- job$fit$precision == "single" && is.null(job$fit[["scaling"]])
    list(data = Map(packed_rows, parts, rows[j], c(if (single) 4 else 8, 8, 8)))
  }
  list(
    job = job,
    data = encoded,
    dealt = dealt,
    sizes = lengths(rows),
    key = cpp_fingerprint(rows),
    deal = deal,
    source = source
  )
}

file_layout <- function(object, shards, options, seed, crew) {
  if (options$validation_split > 0 || !is.null(options$sample_weight)) {
    abort(
      "Files take no `validation_split` or `sample_weight`. Give `validation_data`, ",
      "and put the weights in the files."
    )
  }
  if (is_family_loss(object$loss) || length(object$loss$probs) > 1) {
    abort(
      "This `loss` must read the response before training, which other hosts' files do not allow. ",
      "Give the data themselves, or write the loss as an R function."
    )
  }
  files <- crew$find_files(as.list(shards))
  layout <- files[[1]]$layout
  form <- function(file) list(file$layout$x, file$layout$extras$y, file$layout$labels)
  for (file in files) {
    if (is.null(file$layout$extras$y) || !identical(form(file), form(files[[1]]))) {
      abort("Each shard needs a response, and the same shapes and labels. ", file$path, " differs.")
    }
  }
  if (
    !is.null(object$template) &&
      is.null(layout$labels) &&
      identical(object$loss$name, loss_names[["scce"]])
  ) {
    abort(
      "`net_mlp()` cannot count numeric labels in files on other hosts. Store them as a factor."
    )
  }
  # The chief binds the network to one blank row of the right form.
  blank <- function(shape) array(0, c(1, shape))
  data <- array_data(blank(layout$x), layout$labels[1] %||% blank(layout$extras$y), NULL)
  data$shards <- cpp_fingerprint(lapply(files, `[`, c("rows", "stamp", "content")))
  totals <- Reduce(`+`, lapply(files, attr, "weight"))
  data$unit <- totals[["sum"]] / totals[["rows"]]
  job <- new_fit_job(object, data, options, seed)
  list(
    job = job,
    data = fit_job_data(list(job), data, options)$data,
    sizes = vapply(files, `[[`, 0, "rows"),
    key = data$shards,
    source = function(j) list(file = files[[j]])
  )
}

#' @param x A checked array, or `NULL`.
#' @param rows An integer vector.
#' @param width A number: the bytes for each value, 4 or 8.
#' @noRd
packed_rows <- function(x, rows, width) {
  if (!is.null(x)) {
    columns <- prod(row_shape(x))
    bytes <- native(cpp_pack_rows(x, rows, width))
    list(
      bytes = bytes,
      dim = c(length(rows), columns),
      offset = 0,
      record = columns * width,
      width = width
    )
  }
}
