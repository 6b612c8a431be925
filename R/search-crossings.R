# Without groups, two curves that cross fit almost as well as an upper and a lower one that touch
# and turn back, and EM cannot get from one to the other. This stage proposes, for each pair of
# classes, that they cross wherever they meet, and keeps the proposal if it predicts better.

#' @param plan A list from `new_plan()`.
#' @noRd
may_cross <- function(plan) {
  searched <- plan$audited && plan$k > 1 && plan$restarts > 1 && !plan$costly
  searched && is.null(plan$rows$group) && !family_of(plan$model)$labelled
}

crossing_stage <- function() {
  new_stage(
    label = "Untangling the classes",
    jobs = function(plan, progress) {
      proposals <- crossing_proposals(plan, progress$runs[[1]])
      if (length(proposals) == 0) {
        return(NULL)
      }
      best <- progress$runs[[1]]
      lapply(c(list(best$posterior), proposals), function(start) {
        do.call(
          em_job,
          c(list(plan, with_new_networks(best, plan), start = start), search_policy$crossing)
        )
      })
    },
    absorb = function(plan, progress, runs) {
      winner <- ranked(runs)[[1]]
      if (identical(winner, runs[[1]]) || run_status(winner, plan) != "alive") {
        return(revised(progress, crossings = Inf))
      }
      keep_leaders(plan, revised(progress, crossings = progress$crossings + 1), list(winner), 1)
    },
    # With more than two classes, one change can make way for another.
    again = function(plan, progress) progress$crossings < min(plan$k - 1, 2)
  )
}

#' @param plan A list from `new_plan()`, whose groups are single rows.
#' @param best A run.
#' @return A list of matrices of responsibilities.
#' @noRd
crossing_proposals <- function(plan, best) {
  curves <- lapply(new_mixture(plan$model, best, plan$seed, averaged = TRUE)$experts, link_function)
  x <- read_rows(plan$rows$x, plan$sample)
  pairs <- utils::combn(min(plan$k, 5), 2, simplify = FALSE)
  proposals <- lapply(pairs, function(pair) {
    gap_at <- function(x) curves[[pair[1]]](x)[, 1] - curves[[pair[2]]](x)[, 1]
    gap <- gap_at(x)
    wide <- stats::quantile(abs(gap), 0.9, names = FALSE)
    anchor <- which.min(abs(abs(gap) - wide))
    apart <- which(abs(gap) > 0.35 * wide)
    if (length(apart) == 0) {
      return(NULL)
    }
    meetings <- count_meetings(gap_at, x[anchor, ], x[apart, , drop = FALSE], 0.35 * wide)
    swapped <- apart[sign(gap[apart]) != sign(gap[anchor]) * (1 - 2 * meetings %% 2)]
    posterior <- best$posterior
    posterior[swapped, pair] <- posterior[swapped, rev(pair)]
    # Rows where the curves are close say nothing yet.
    posterior[-apart, pair] <- 0
    if (length(swapped) / length(gap) > 0.03) posterior
  })
  Filter(Negate(is.null), proposals)
}

#' How often two curves meet and part again, on the straight way from one point to each other
#' @param gap_at A function that gives the difference of the curves at the rows of a matrix.
#' @param from A numeric vector, where the curves are apart.
#' @param to A numeric matrix.
#' @param close A number: a gap this small is a meeting.
#' @noRd
count_meetings <- function(gap_at, from, to, close) {
  steps <- 40
  from <- matrix(from, nrow(to), ncol(to), byrow = TRUE)
  side_at <- function(x) {
    gap <- gap_at(x)
    sign(gap) * (abs(gap) > close)
  }
  side <- side_at(from)
  meetings <- 0
  for (step in seq_len(steps)) {
    before <- side
    side <- side_at(from + (to - from) * step / steps)
    meetings <- meetings + (side != 0 & side != before)
  }
  meetings
}
