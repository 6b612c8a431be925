#' A family as R's other packages know it
#' @param family A list from `new_family()`.
#' @noRd
as_stats_family <- function(family) {
  known <- list(
    gaussian = stats::gaussian,
    gamma = stats::Gamma,
    poisson = stats::poisson,
    binomial = stats::binomial
  )[[family$name]]
  if (!is.null(known)) {
    return(do.call(known, list(link = family$link)))
  }
  link <- if (has_simple_link(family)) {
    stats::make.link(family$link)[c("linkfun", "linkinv", "mu.eta")]
  }
  structure(c(list(family = family$name, link = family$link), link), class = "family")
}

#' Whether the mean is one number, which a link of `stats` gives
#' @inheritParams as_stats_family
#' @noRd
has_simple_link <- function(family) {
  is.null(family$columns) && family$link %in% c("identity", "log", "logit")
}
