# Puts junk in each part of `model` in turn, and counts how `use` ends.
fuzz <- function(model, use, skipped = character()) {
  paths <- function(value, path = integer()) {
    parts <- if (is.list(value)) setdiff(seq_along(value), which(names(value) %in% skipped))
    inner <- lapply(parts, function(i) paths(value[[i]], c(path, i)))
    c(if (length(path) > 0) list(path), do.call(c, as.list(inner)))
  }
  table(unlist(lapply(paths(model), function(path) {
    lapply(list(NULL, NaN, -1, 7, 1e15, "a", 1:3), function(junk) {
      broken <- unclass(model)
      # A data frame may refuse the junk itself.
      try(broken[[path]] <- junk, silent = TRUE)
      class(broken) <- class(model)
      result <- caught(use(broken))$value
      if (inherits(result, "nnmix_error")) {
        "refused"
      } else if (inherits(result, "error")) {
        paste(names(model)[path[1]], result$message)
      } else {
        "used"
      }
    })
  })))
}
environment(fuzz) <- globalenv()

test_that("a fit or mixture with any part damaged is refused or works, and never crashes", {
  outcomes <- in_subprocess(fuzz = fuzz, {
    library(nnmix)
    x <- array(sin(1:320), c(10, 4, 4, 2))
    images <- net_sequential() |>
      layer_conv_2d(2, 2, padding = "same") |>
      layer_batch_normalization() |>
      layer_max_pooling_2d() |>
      layer_flatten() |>
      layer_dropout(0.1) |>
      layer_dense(1) |>
      compile("adam", "mse", "mae") |>
      fit(x, 1:10, steps = 1, batch_size = 4, seed = 1)
    rows <- iris[c(1:4, 51:54, 101:104), ]
    table <- fit(net_mlp(2), Sepal.Width ~ ., rows, steps = 2, seed = 1)
    mixture <- fit_mixture(
      weight ~ Time | Chick,
      ChickWeight,
      2,
      expert = net_linear(),
      gate = ~Diet,
      restarts = 2,
      seed = 1,
      workers = 1
    )
    list(
      fuzz(images, function(model) list(predict(model, x), fit(model, x, 1:10, epochs = 1))),
      fuzz(table, function(model) list(predict(model, rows), fit(model, rows, steps = 1))),
      fuzz(
        mixture,
        function(model) predict(model, ChickWeight[1:9, ], "posterior"),
        c("frame", "starts")
      )
    )
  })
  for (counts in outcomes) {
    expect_identical(names(counts), c("refused", "used"))
    expect_gt(counts[["refused"]], 200)
  }
})

test_that("the damaged part is named", {
  model <- fit(net_mlp(2), mpg ~ wt, mtcars, seed = 1)
  edited <- model
  edited$weights[[1]][1] <- NA
  message_of <- function(model) writeLines(caught(predict(model, mtcars))$value$message)
  expect_snapshot({
    message_of(edited)
    message_of(replace(model, "format_version", 99))
    message_of(replace(linear_mixture(mpg ~ wt, mtcars, 1), "shares", 3))
  })
})

test_that("a saved model drags no frame along, and can leave its data out", {
  make <- function() {
    ballast <- runif(1e6)
    power <- 2
    raise <- function(value, times = power) {
      if (times == 1) value else value * raise(value, times - 1)
    }
    many <- mtcars[rep(1:32, 500), ]
    lean <- mixture_control(keep_data = FALSE)
    list(
      fit(net_mlp(2), mpg ~ raise(wt), mtcars, seed = 1),
      linear_mixture(mpg ~ raise(wt), mtcars, 1, na.action = function(frame) frame),
      do.call(fit_mixture, list(mpg ~ I(wt^2), many, 1, expert = net_linear(), control = lean))
    )
  }
  saved <- lapply(make(), serialize, NULL)
  expect_lt(max(lengths(saved)), 30000)
  expect_equal(predict(unserialize(saved[[2]]), mtcars), predict(unserialize(saved[[3]]), mtcars))
})
