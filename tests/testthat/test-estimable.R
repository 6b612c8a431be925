# No row has wool B under high tension.
empty_cell <- function(tension = "L", wool = "A") {
  data <- warpbreaks[warpbreaks$wool != "B" | warpbreaks$tension != "H", ]
  data$tension <- relevel(data$tension, tension)
  data$wool <- relevel(data$wool, wool)
  data$x <- sin(seq_len(nrow(data)))
  data
}

cells <- expand.grid(wool = c("A", "B"), tension = c("L", "M", "H"), x = 0)

test_that("an empty cell has no prediction, whatever the reference levels", {
  for (formula in c(breaks ~ wool * tension + x, breaks ~ 0 + wool:tension + x)) {
    for (references in list(c("L", "A"), c("H", "A"), c("H", "B"), c("M", "B"))) {
      data <- empty_cell(references[1], references[2])
      m <- linear_mixture(formula, data, 1, family = "poisson")
      expected <- suppressWarnings(predict(glm(formula, poisson, data), cells, "response"))
      expect_warning(found <- predict(m, cells), "1 row.*row 6", class = "nnmix_inestimable")
      expect_equal(found, c(unname(expected[1:5]), NA), tolerance = 1e-6)
      expect_silent(predict(m, data))
    }
  }
  bare <- linear_mixture(
    breaks ~ wool * tension,
    empty_cell(),
    2,
    restarts = 2,
    control = mixture_control(keep_data = FALSE)
  )
  found <- suppressWarnings(predict(bare, cells, "quantile"))
  expect_identical(complete.cases(found), 1:6 < 6)
  expect_identical(suppressWarnings(predict(bare, cells[6, ])), NA_real_)
})

test_that("only the effects that need an empty cell are missing", {
  for (reference in c("L", "M", "H")) {
    data <- empty_cell(reference)
    m <- linear_mixture(breaks ~ wool * tension + x, data, 1)
    peer <- lm(breaks ~ wool * tension + x, data)
    at <- function(level, rows = data) {
      mean(suppressWarnings(predict(peer, transform(rows, tension = level))))
    }
    effects <- marginal_effects(m)
    expect_identical(is.na(effects$estimate), effects$term == "wool" | grepl("H", effects$contrast))
    expect_identical(is.na(effects$std.error), is.na(effects$estimate))
    expect_close(effects$estimate[4], coef(peer)[["x"]], 1e-6)
    if (reference == "L") {
      expect_close(effects$estimate[2], at("M") - at("L"), 1e-6)
      one <- data[data$wool == "A", ]
      found <- marginal_effects(m, "tension", one)$estimate
      expect_close(found[2], at("H", one) - at("L", one), 1e-6)
    }
    curve <- partial_dependence(m, "tension")
    expect_identical(is.na(curve$estimate), curve$tension == "H")
  }
  withr::local_pdf(NULL)
  expect_silent(plot(effects))
  expect_silent(plot(m))
  resampled <- marginal_effects(m, times = 5, seed = 1, workers = 1)
  expect_identical(is.na(resampled$estimate), is.na(effects$estimate))
})

test_that("nested labels, a slope that one group lacks, shared effects and gates are checked", {
  data <- transform(empty_cell(), loom = interaction(wool, tension, drop = TRUE))
  nested <- marginal_effects(linear_mixture(breaks ~ wool + loom + x, data, 1))
  expect_identical(is.na(nested$estimate), nested$term != "x")
  withr::local_pdf(NULL)
  expect_silent(plot(nested))
  expect_silent(plot(linear_mixture(breaks ~ wool + loom + x, data, 1)))
  expect_refusal(plot(linear_mixture(breaks ~ wool + loom, data, 1)), "empty cells")

  data$dose <- ifelse(data$wool == "A", 1, data$x)
  slope <- marginal_effects(linear_mixture(breaks ~ wool * dose, data, 1), "dose")
  expect_identical(slope$estimate, NA_real_)

  shared <- linear_mixture(breaks ~ x, data, 1, shared = ~ wool * tension)
  expect_identical(is.na(suppressWarnings(predict(shared, cells))), 1:6 == 6)
  gated <- linear_mixture(breaks ~ x, data, 2, gate = ~ wool * tension, restarts = 2) |>
    suppressWarnings()
  expect_identical(is.na(suppressWarnings(predict(gated, cells))), 1:6 == 6)
  expect_true(all(is.na(marginal_effects(gated, "wool", part = "gate")$estimate)))
  expect_false(anyNA(marginal_effects(gated, "x")$estimate))
})

test_that("a number that repeats others is left out, with a warning where that matters", {
  data <- transform(cars, twice = 2 * speed)
  m <- linear_mixture(dist ~ speed + twice, data, 1)
  expect_silent(predict(m, data.frame(speed = 100, twice = 200)))
  expect_warning(found <- predict(m, data.frame(speed = 10, twice = 0)), "`twice`")
  expect_close(found, predict(lm(dist ~ speed, cars), data.frame(speed = 10)), 1e-8)
})

test_that("what fixed effects absorb leaves new groups their forecasts", {
  data <- transform(ChickWeight, fed = Diet != 1, third = Diet == 3)
  m <- linear_mixture(weight ~ Time + fed * third | Chick, data, 1, fixed_effects = TRUE) |>
    suppressWarnings()
  past <- transform(data[1:11, ], Chick = "new", third = TRUE)
  expect_false(anyNA(expect_silent(predict(m, past[11, ], given = past))))
})
