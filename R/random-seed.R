#' The seed to use
#' @param seed A whole number, or `NULL` to draw one from R's generator.
#' @noRd
resolve_seed <- function(seed) {
  if (is.null(seed)) {
    return(as.integer(stats::runif(1) * .Machine$integer.max))
  }
  if (length(seed) != 1 || !is_whole(seed) || abs(seed) > .Machine$integer.max) {
    abort("`seed` must be a whole number in R's integer range, not ", described(seed), ".")
  }
  as.integer(seed)
}

# Each use of a seed has its own stream, so that no use disturbs another. The core takes the lowest
# numbers.
streams <- c(
  jobs = 1001,
  validation = 1002,
  folds = 1003,
  starts = 1004,
  subsample = 1005,
  resample = 1006,
  selection = 1007,
  classes = 1008,
  responses = 1009,
  stages = 1010,
  shards = 1011,
  effects = 1012
)

#' Draws that leave R's generator alone
#' @param count A number: how many.
#' @param seed An integer.
#' @param stream A string: a name in `streams`.
#' @noRd
draw_uniform <- function(count, seed, stream) native(cpp_uniform(count, seed, streams[[stream]]))

draw_seeds <- function(count, seed, stream = "jobs") {
  as.integer(draw_uniform(count, seed, stream) * .Machine$integer.max)
}

draw_order <- function(count, seed, stream) order(draw_uniform(count, seed, stream))

#' Run code that might touch R's generator, and put the generator back
#' @param code An expression.
#' @noRd
with_generator_kept <- function(code) {
  home <- globalenv()
  saved <- home[[".Random.seed"]]
  on.exit(
    if (!is.null(saved)) {
      home[[".Random.seed"]] <- saved
    } else if (!is.null(home[[".Random.seed"]])) {
      rm(".Random.seed", envir = home)
    }
  )
  code
}

#' @param probabilities A matrix whose rows sum to one.
#' @param uniform A numeric vector, one a row.
#' @noRd
draw_column <- function(probabilities, uniform) {
  chosen <- rep(1L, length(uniform))
  for (j in seq_len(ncol(probabilities) - 1)) {
    uniform <- uniform - probabilities[, j]
    chosen <- chosen + (uniform > 0)
  }
  chosen
}
