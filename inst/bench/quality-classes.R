# The section of quality.R that asks how many classes there are, where the answer is known.

#' A balanced panel of units with their own levels and slopes, some of which follow a second course
#' @param units,waves Whole numbers.
#' @param spreads A numeric vector: those of the levels and the slopes.
#' @param course A function of the time from 0 to 1: what that course adds. Or `NULL` for none.
#' @return A data frame with `id`, `time`, each row's `class`, its `shift` and its `effect`.
latent_panel <- function(units, waves, spreads, course = NULL) {
  data <- expand.grid(time = seq_len(waves) - 1, id = seq_len(units))
  draws <- matrix(rnorm(2 * units), 2) * spreads
  data$effect <- draws[1, data$id] + draws[2, data$id] * data$time
  data$class <- 1 + (!is.null(course) & runif(units) < 0.4)[data$id]
  data$shift <- if (is.null(course)) 0 else (data$class - 1) * course(data$time / (waves - 1))
  data
}

#' @param data A data frame from `latent_panel()`.
#' @param degrees A number: the volatility's degrees of freedom.
volatile_errors <- function(data, degrees) {
  scales <- sqrt(degrees / rchisq(max(data$id), degrees))
  scales[data$id] * (data$effect + rnorm(nrow(data), sd = 0.3))
}

class_tasks <- list(
  volatile = function() {
    data <- latent_panel(200, 8, c(0.6, 0.06))
    list(data = transform(data, y = log1p(time) + volatile_errors(data, 4)))
  },
  skewed = function() {
    data <- latent_panel(200, 8, c(0.6, 0.06))
    list(data = transform(data, y = exp(time / 10 + volatile_errors(data, 1e6))))
  },
  dropout = function() {
    data <- transform(latent_panel(300, 8, c(2, 0.7)), y = effect - time + rnorm(2400))
    gone <- ave(data$y < -5, data$id, FUN = function(low) cumsum(low) - low > 0)
    list(data = data[!gone, ])
  },
  counts = function() {
    data <- transform(latent_panel(150, 6, c(0.5, 0.15)), y = rpois(900, 4 * exp(effect)))
    list(data = data, family = "poisson")
  },
  skewed_noise = function() {
    data <- transform(data.frame(id = 1:800, time = runif(800), class = 1), y = 8 * time)
    list(data = transform(data, y = y + rchisq(800, 8) / 4), formula = y ~ time)
  },
  two_courses = function() {
    data <- latent_panel(240, 8, c(0.6, 0.06), function(u) 6 * u * (1 - u) - 0.7)
    list(data = transform(data, y = exp(0.4 * (shift + volatile_errors(data, 6)))))
  },
  flares = function() {
    data <- latent_panel(150, 6, c(0.5, 0.1), function(u) 5 * u * (1 - u))
    list(data = transform(data, y = rpois(900, 4 * exp(effect + shift))), family = "poisson")
  }
)

number_of_classes <- function() {
  t(sapply(class_tasks[wanted(names(class_tasks))], function(draw) {
    colMeans(for_each(1:10, function(seed) {
      set.seed(seed)
      task <- draw()
      formula <- if (is.null(task$formula)) y ~ time | id else task$formula
      best <- select_mixture(formula, task$data, k = 1:3, family = task$family, seed = seed)$best
      rand <- nnmix:::adjusted_rand(predict(best, type = "cluster"), task$data$class)
      data.frame(right_k = best$k == max(task$data$class), rand)
    }))
  }))
}
