# Forty groups of two classes, whose lines cross, with a response of every kind.
response_data <- function() {
  withr::with_seed(1, {
    count <- 240
    id <- rep(1:40, each = 6)
    data <- data.frame(id, class = 1 + id %% 2, set = rep(1:80, each = 3), x = rnorm(count))
    eta <- (2 * data$class - 3) * (0.7 * data$x + 0.6)
    kept <- runif(count) > 0.3
    life <- rweibull(count, 3, exp(eta))
    limit <- runif(count, 0.5, 4)
    utility <- 3 * eta - log(-log(runif(count)))
    number <- 10 + 2 * eta + rnorm(count)
    cbind(
      data,
      z = rnorm(40)[id] + data$class,
      u = rnorm(count),
      number,
      other = eta + number / 2 + rnorm(count),
      heavy = 2 * eta + rt(count, 4),
      life,
      time = pmin(life, limit),
      event = life < limit,
      share = rbeta(count, 10 * plogis(eta), 10 * plogis(-eta)),
      count = rnbinom(count, 4, mu = exp(1 + eta)) * kept,
      amount = rgamma(count, 4, 4 / exp(eta)) * kept,
      yes = rbinom(count, 1, plogis(2 * eta)),
      rating = cut(
        3 * eta + rlogis(count),
        c(-Inf, -1, 0, 1.5, Inf),
        letters[1:4],
        ordered_result = TRUE
      ),
      chosen = as.numeric(ave(utility, data$set, FUN = max) == utility)
    )
  })
}

logistic_family <- function() {
  family_custom(
    function(y, center, scale) dlogis(y, center, scale, log = TRUE),
    links = c(center = "identity", scale = "log"),
    cdf = function(y, center, scale) plogis(y, center, scale)
  )
}

#' @param left The formula's left-hand side, as a string.
#' @param right Its right-hand side.
formula_of <- function(left, right) as.formula(paste(left, "~", right), globalenv())
