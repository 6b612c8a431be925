# The section of speed.R for linear mixtures outside the Gaussian, each beside its fastest peer.

fit_linear <- function(...) {
  suppressWarnings(fit_mixture(..., expert = net_linear(), seed = 1, workers = 1))
}

#' Three classes of items with four labels, and the formula that nnmix and poLCA both take
#' @param rows,items Whole numbers.
item_data <- function(rows, items) {
  set.seed(1)
  class <- sample(3, rows, TRUE)
  draw <- function() factor(1 + rbinom(rows, 3, runif(3, 0.2, 0.8)[class]))
  data <- list2DF(setNames(replicate(items, draw(), FALSE), paste0("item", seq_len(items))))
  list(formula = as.formula(paste0("cbind(", toString(names(data)), ") ~ 1")), data = data)
}

#' Two classes of numbers, each with a covariance of its own
#' @param rows,columns Whole numbers.
normal_data <- function(rows, columns) {
  set.seed(1)
  class <- function(shift) {
    mixing <- diag(columns) + rnorm(columns^2, sd = 0.3 / sqrt(columns))
    matrix(rnorm(rows * columns / 2), ncol = columns) %*% mixing + shift
  }
  data.frame(y = I(rbind(class(0), class(2))))
}

#' Each job's two calls, which give their log-likelihoods
linear_jobs <- function() {
  data("election", package = "poLCA", envir = environment())
  data("NMES1988", package = "AER", envir = environment())
  votes <- na.omit(election[1:12])
  items <- as.formula(paste0("cbind(", toString(names(votes)), ") ~ 1"))
  visits <- visits ~ health + chronic + gender + school + insurance + hospital
  lives <- survival::Surv(dtime, death) ~ age + nodes + grade
  numbers <- normal_data(1000, 50)
  covariances <- function() logLik(fit_linear(y ~ 1, numbers, 2, "mvnormal", restarts = 2))
  list(
    `election, poLCA with ten starts` = list(
      function() logLik(fit_linear(items, votes, 3, family_joint("multinomial"))),
      function() poLCA::poLCA(items, votes, 3, nrep = 10, verbose = FALSE, calc.se = FALSE)$llik
    ),
    `NMES1988, flexmix with one start` = list(
      function() logLik(fit_linear(visits, NMES1988, 2, "negative_binomial")),
      function() flexmix::flexmix(visits, NMES1988, 2, model = negative_binomial_driver())@logLik
    ),
    `rotterdam, flexmix with one start` = list(
      function() logLik(fit_linear(lives, survival::rotterdam, 2)),
      function() flexmix::flexmix(lives, survival::rotterdam, 2, model = weibull_driver())@logLik
    ),
    # Its usual hierarchical start finds no fit here.
    `50 responses, mclust's VVV` = list(covariances, function() {
      fits <- mclust::mclustBIC(numbers$y, 2, "VVV", verbose = FALSE)
      (fits[1] + mclust::nMclustParams("VVV", 50, 2) * log(1000)) / 2
    }),
    `50 responses, its bare EM from k-means` = list(covariances, function() {
      start <- function() mclust::unmap(kmeans(numbers$y, 2)$cluster)
      max(replicate(2, mclust::meVVV(numbers$y, start())$loglik))
    })
  )
}

#' A driver for flexmix, which has none for these two families
#' @param fit A function of the design, the response, the weights and the class's last parameters.
#'   It gives a list: the new `parameters`, and `density`, a function of the first two.
flexmix_driver <- function(fit) {
  loadNamespace("flexmix")
  driver <- new("FLXMR", weighted = TRUE, formula = . ~ ., name = "own")
  driver@fit <- function(x, y, w, component) {
    own <- fit(x, y, pmax(w, 1e-12), component)
    new("FLXcomponent", logLik = own$density, parameters = own$parameters, df = ncol(x) + 1)
  }
  driver
}

# One scoring step an iteration is many times as fast as MASS::glm.nb().
negative_binomial_driver <- function() {
  flexmix_driver(function(x, y, w, last) {
    mean <- if (length(last) > 0) exp(x %*% last$slopes) else 0 * y + weighted.mean(y, w)
    size <- suppressWarnings(MASS::theta.ml(y, mean, sum(w), w, eps = 0.01))
    slopes <- lm.wfit(x, log(mean) + y / mean - 1, drop(w * mean / (1 + mean / size)))$coefficients
    list(
      parameters = list(slopes = slopes),
      density = function(x, y) dnbinom(y, size, mu = exp(x %*% slopes), log = TRUE)
    )
  })
}

weibull_driver <- function() {
  flexmix_driver(function(x, y, w, last) {
    fit <- survival::survreg(survival::Surv(y[, 1], y[, 2]) ~ 0 + x, weights = w)
    density <- function(x, y) {
      z <- (log(y[, 1]) - x %*% coef(fit)) / fit$scale
      y[, 2] * (z - log(fit$scale * y[, 1])) - exp(z)
    }
    list(parameters = list(), density = density)
  })
}

#' Each gives a function to time, at some multiple of its size
linear_growths <- list(
  `rows of 12 items, from 500` = function(times) {
    own <- item_data(500 * times, 12)
    function() fit_linear(own$formula, own$data, 3, family_joint("multinomial"))
  },
  `items of 1,000 rows, from 30` = function(times) {
    own <- item_data(1000, 30 * times)
    function() fit_linear(own$formula, own$data, 3, family_joint("multinomial"))
  },
  `rows of negative binomial counts, from 500` = function(times) {
    set.seed(1)
    data <- data.frame(x = rnorm(500 * times))
    data$y <- rnbinom(nrow(data), 3, mu = exp(c(0, 2) + c(1, -0.5) * data$x))
    function() fit_linear(y ~ x, data, 2, "negative_binomial")
  },
  `rows of 50 responses, from 1,000` = function(times) {
    data <- normal_data(1000 * times, 50)
    function() fit_linear(y ~ 1, data, 2, "mvnormal", restarts = 2)
  }
)

#' The median CPU seconds of a call, and its value. A slow one runs once.
#' @param call A function.
timed_value <- function(call) {
  times <- double()
  while (length(times) < repeats && sum(times) < 3) {
    set.seed(1)
    times <- c(times, sum(system.time(value <- call())[1:2]))
  }
  c(median(times), value)
}

linear_mixtures <- function() {
  figures <- t(vapply(linear_jobs(), function(calls) c(sapply(calls, timed_value)), double(4)))
  colnames(figures) <- c("seconds", "log_lik", "peer_seconds", "peer_log_lik")
  print(round(cbind(figures, ratio = figures[, 3] / figures[, 1]), 2), digits = 8)
  helpers <- c("fit_linear", "item_data", "normal_data")
  growths <- lapply(linear_growths, function(prepare) {
    environment(prepare) <- list2env(mget(helpers, globalenv()), parent = globalenv())
    small <- time_apart(prepare, 1)
    large <- time_apart(prepare, 10)
    c(large, grew = large / small)
  })
  cat("At ten times the size:\n")
  print(do.call(rbind, growths), digits = 3)
}
