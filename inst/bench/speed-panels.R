# The section of speed.R for random effects that are integrated out numerically.

source(bench_file("panels.R"))
source(bench_file("discrete-panels.R"))

# No peer mixes such models, so each fits one linear class. With a slope, glmmTMB has only Laplace's
# approximation, and its log-likelihood is that of the approximation.
quadrature_speeds <- function() {
  data <- discrete_panels$toenail()$data
  ours <- function(k, ...) {
    formula <- y ~ time + treatment | id
    function() fit_mixture(formula, data, k, family = "binomial", ..., seed = 1, workers = 1)
  }
  glmer <- function() lme4::glmer(y ~ time + treatment + (1 | id), data, binomial, nAGQ = 25)
  laplace <- function() glmmTMB::glmmTMB(y ~ time + treatment + (time | id), data, binomial)
  calls <- list(
    `lme4, a random intercept` = glmer,
    `one linear class, a random intercept` = ours(1, expert = net_linear(), random = ~1),
    `two linear classes, a random intercept` = ours(2, expert = net_linear(), random = ~1),
    `glmmTMB, a random slope` = laplace,
    `one linear class, a random slope` = ours(1, expert = net_linear(), random = ~time),
    `three networks, given the time` = ours(3, time = data$time)
  )
  lapply(c("lme4", "glmmTMB"), loadNamespace)
  figures <- vapply(
    calls,
    function(call) {
      time <- system.time(fit <- suppressWarnings(call()))
      c(seconds = time[["user.self"]] + time[["sys.self"]], log_lik = c(logLik(fit)))
    },
    c(seconds = 0, log_lik = 0)
  )
  print(round(t(figures), 2))
}
