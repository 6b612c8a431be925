# The sections of quality.R for effects that cut across units, or lie above them.

source(bench_file("panels.R"))

#' States with one response, levels of their own, and shocks that a region's states share in a year
#' @param seed A whole number.
task_regions <- function(seed) {
  set.seed(seed)
  data <- expand.grid(year = 1:15, state = 1:32)
  data$region <- data$state %% 4
  data$x <- rnorm(nrow(data))
  shocks <- rnorm(60)[data$year + 15 * data$region]
  own <- rnorm(32, sd = 0.5)[data$state] + rnorm(nrow(data), sd = 0.5)
  transform(data, y = x + year / 4 + shocks + own)
}

crossed_sections <- list(
  crossed_peers = function() {
    cases <- list(
      Penicillin = list(diameter ~ (1 | plate) + (1 | sample), "lme4"),
      egsingle = list(math ~ year + (year | schoolid / childid), "mlmRev"),
      InstEval = list(y ~ service + (1 | s) + (1 | d) + (1 | dept), "lme4")
    )
    t(sapply(names(cases), function(name) {
      formula <- cases[[name]][[1]]
      data <- from_package(name, cases[[name]][[2]])
      seconds <- function(code) system.time(code)[["user.self"]]
      c(
        lmer = seconds(peer <- lme4::lmer(formula, data, REML = FALSE)),
        nnmix = seconds(m <- fit_mixture(formula, data, 1, expert = net_linear(), seed = 1)),
        log_lik_gap = c(logLik(m)) - c(logLik(peer))
      )
    }))
  },
  regional_shocks = function() {
    c(for_each(1:10, function(seed) {
      choice <- suppressWarnings(select_mixture(
        y ~ x + year + (1 | region:year) | state,
        task_regions(seed),
        1:3,
        expert = net_linear(),
        restarts = 6,
        seed = 1,
        workers = 1
      ))
      choice$best$k
    }))
  }
)
