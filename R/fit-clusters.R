# A held-out row flatters a network that has seen the rest of its unit. Without `| id` the data are
# ambiguous, since a designed experiment repeats its predictors too. So the fit is left as it is,
# and is scored again with whole clusters held out.

#' Folds that hold out whole the clusters which the predictors identify
#' @inheritParams network_folds
#' @return A list: `fold`, from `network_folds()`; the `screening` folds; and the rows that those
#'   have `held` out, with each one's `cluster`. `NULL` if there are no clusters, or if the user has
#'   named the units.
#' @noRd
cluster_folds <- function(data, rows, folds, seed) {
  if (!is.null(data$group)) {
    return(NULL)
  }
  copies <- row_copies(data, rows)
  data$group <- predictor_clusters(data$frame, rows[!duplicated(copies)])
  if (!is.null(data$group)) {
    fold <- network_folds(data, rows, folds, seed)
    screening <- screening_folds(max(fold), attr(fold, "distinct"), cluster_policy$held_out)
    held <- held_out_rows(list(rows = rows, fold = fold), screening)
    list(fold = fold, screening = screening, held = held, cluster = data$group[held])
  }
}

#' Score the main candidate of a finished search on held-out clusters, and warn if it fails there
#' @param search A list from `new_choice()`, after its last stage.
#' @inheritParams train_networks
#' @noRd
check_choice_on_clusters <- function(search, data, run) {
  dealt <- cluster_folds(data, search$rows, search$folds, search$fit$seed)
  if (is.null(dealt)) {
    return(invisible())
  }
  main <- which.max(search$fit$choice$table$share)
  search[c("fold", "screening")] <- dealt[c("fold", "screening")]
  search$members[] <- list(vector("list", search$folds))
  search$kept <- c(if (search$candidates[[main]]$on_linear) search$linear, main)
  search$stages <- lapply(search$kept, function(number) {
    member_stage(function(search) member_jobs(search, number), label = "Holding out clusters")
  })
  search <- run_stages(list(search), run)[[1]]
  if (main %in% search$kept) {
    link <- held_out_link(search$members[[main]])
    link <- link * calibration(search, link, dealt$held)
    warn_of_clusters(search$scores[main], link, dealt, search$score)
  }
}

#' The same for the network that `select_network()` chose
#' @param job_of A function of an integer vector of rows, which gives that network's job.
#' @param on_rows A number: its loss on held-out rows.
#' @inheritParams network_folds
#' @inheritParams train_networks
#' @noRd
check_selection_on_clusters <- function(job_of, on_rows, data, folds, seed, run) {
  dealt <- cluster_folds(data, seq_len(nrow(data$x)), folds, seed)
  if (is.null(dealt)) {
    return(invisible())
  }
  jobs <- lapply(dealt$screening, function(fold) job_of(which(dealt$fold != fold)))
  fits <- train_networks(jobs, data, run, FALSE)
  if (!any(vapply(fits, inherits, NA, "error"))) {
    links <- lapply(dealt$screening, function(fold) {
      link_of_rows(model_source(fits[[fold]]), data$x, which(dealt$fold == fold))
    })
    warn_of_clusters(on_rows, do.call(rbind, links), dealt, absolute_scorer(jobs[[1]], data))
  }
}

#' Warn if the loss on held-out clusters is clearly, and materially, above that on held-out rows
#' @param on_rows A number: the latter.
#' @param link A matrix: the predictions for held-out clusters.
#' @param dealt A list from `cluster_folds()`.
#' @param score A function from `link_scorer()`.
#' @noRd
warn_of_clusters <- function(on_rows, link, dealt, score) {
  blocks <- scoring_blocks(dealt$cluster, 100)
  found <- held_out_means(matrix(block_losses(blocks, link, dealt$held, score)), lengths(blocks))
  lost <- found$held_out - on_rows
  gained <- score(matrix(colMeans(link), nrow(link), ncol(link), TRUE), dealt$held) - on_rows
  # A quarter of the gain over a constant; or half the loss itself, unless the fit is nearly exact.
  material <- lost > min(gained / 4, max(abs(on_rows) / 2, 0.03 * gained))
  if (isTRUE(lost > 2 * found$se && material)) {
    warn(
      "The predictors identify ",
      counted(attr(dealt$fold, "distinct"), "cluster"),
      " of rows. The network's loss is ",
      format(on_rows, digits = 3),
      " on held-out rows, but ",
      format(found$held_out, digits = 3),
      " when whole clusters are held out. To predict for new units, such as people or sites, name ",
      "them in the formula, as in `y ~ x | id`. For more rows of the same clusters, the first ",
      "figure holds.",
      kind = "clusters"
    )
  }
}
