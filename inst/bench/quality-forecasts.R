# The sections of quality.R for times that no training row has.
#
# Each panel is cut at three origins. A model is fitted to the rows up to an origin, and forecasts
# the next five times for the units that it has seen. Their other predictors are taken as known.

source(bench_file("panels.R"))

#' The states that report a crop in every year since 1950. The figures are the USDA's, from agridat.
#' @param name A string: the data set.
crop_panel <- function(name) {
  data <- from_package(name, "agridat")
  data <- data[which(data$year >= 1950 & data$acres > 1e5 & !is.na(data$yield)), ]
  years <- table(data$state)
  new_panel(data[data$state %in% names(which(years == max(years))), ], yield, year, state)
}

as_year <- function(x) as.numeric(as.character(x))

future_panels <- c(
  panels[c("chicks", "wages", "cigarettes")],
  corn = function() crop_panel("nass.corn"),
  cotton = function() crop_panel("nass.cotton"),
  output = function() new_panel(from_package("Produc", "plm"), log(gsp), year, state, "unemp"),
  crime = function() {
    new_panel(from_package("Guns", "AER"), log(violent), as_year(year), state, "income")
  },
  traffic = function() {
    new_panel(from_package("USSeatBelts", "AER"), 100 * fatalities, as_year(year), state, "age")
  }
)

#' How often 90% intervals cover, and their interval score: the width, plus 20 times any miss
#' @param panel A list from `new_panel()`.
#' @param forecast A function of the training and the test rows, which gives the latter's limits.
forecast_scores <- function(panel, forecast) {
  data <- panel$data
  times <- sort(unique(data$time))
  rows <- lapply(round(c(0.6, 0.72, 0.84) * length(times)), function(origin) {
    train <- data[data$time <= times[origin], ]
    test <- data[data$time %in% times[origin + 1:5] & data$id %in% train$id, ]
    limits <- forecast(train, test)
    miss <- pmax(limits[, 1] - test$y, test$y - limits[, 2], 0)
    cbind(cover = miss == 0, score = limits[, 2] - limits[, 1] + 20 * miss)
  })
  colMeans(do.call(rbind, rows))
}

normal_limits <- function(mean, sd) mean + outer(sd, qnorm(c(0.05, 0.95)))

#' Each unit walks on from its last value, with the drift and the variance of all units' steps
#' @param train,test Data frames.
walk_forecast <- function(train, test) {
  last <- train[!duplicated(train$id, fromLast = TRUE), ]
  last <- last[match(test$id, last$id), ]
  ahead <- test$time - last$time
  within <- diff(train$id) == 0
  step <- diff(train$y)[within]
  gap <- diff(train$time)[within]
  drift <- sum(step) / sum(gap)
  variance <- mean((step - drift * gap)^2 / gap) * ahead * (1 + ahead / diff(range(train$time)))
  normal_limits(last$y + drift * ahead, sqrt(variance))
}

# A straight line for each unit, with one residual variance.
line_forecast <- function(train, test) {
  own <- function(x) ave(x, train$id)
  time <- train$time - own(train$time)
  slope <- own(time * train$y) / pmax(own(time^2), 1e-12)
  rows <- ave(time, train$id, FUN = length)
  squares <- sum((train$y - own(train$y) - slope * time)^2)
  variance <- squares / (nrow(train) - 2 * length(unique(train$id)))
  at <- match(test$id, train$id)
  ahead <- test$time - own(train$time)[at]
  leverage <- (1 + ahead^2 / pmax(own(time^2)[at], 1e-12)) / rows[at]
  normal_limits(own(train$y)[at] + slope[at] * ahead, sqrt(variance * (1 + leverage)))
}

#' @param k A whole number.
later_times <- function(k) {
  table <- for_each(future_panels, function(read) {
    panel <- read()
    own <- forecast_scores(panel, function(train, test) {
      suppressWarnings({
        m <- fit_mixture(panel_formula(panel), train, k, time = time, seed = 1, workers = 1)
        predict(m, test, "quantile", probs = c(0.05, 0.95), given = train)
      })
    })
    peers <- sapply(c(walk_forecast, line_forecast), forecast_scores, panel = panel)
    data.frame(cover_90 = own[["cover"]], score_ratio = own[["score"]] / min(peers["score", ]))
  })
  rbind(table, all = c(mean(table$cover_90), exp(mean(log(table$score_ratio)))))
}

forecast_sections <- list(
  forecasts_one_class = function() later_times(1),
  forecasts_three_classes = function() later_times(3),
  corn_errors = function() {
    corn <- transform(future_panels$corn()$data, year = time, state = factor(id))
    for_each(c(1980, 1988, 2002), function(cut) {
      train <- corn[corn$year <= cut, ]
      test <- corn[corn$year %in% (cut + 1:5), ]
      error <- function(model, ...) sqrt(mean((predict(model, test, ...) - test$y)^2))
      m <- fit_mixture(y ~ year | state, train, 1, seed = 1, workers = 1)
      data.frame(
        cut,
        mixture = error(m, given = train),
        network = error(fit(net_mlp(), y ~ year + state, train, seed = 1)),
        lines = error(lm(y ~ year * state, train))
      )
    })
  }
)
