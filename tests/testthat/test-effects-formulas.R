diary <- function(count = 400) {
  withr::with_seed(1, {
    data <- data.frame(
      date = as.Date("2021-01-01") + sample(0:364, count, TRUE),
      k = sample(0:9, count, TRUE),
      n = rpois(count, 1.5),
      x = rnorm(count),
      g = sample(c("a", "b", "c"), count, TRUE)
    )
    weekend <- format(data$date, "%u") > "5"
    data$y <- weekend + (data$k == 6) + sqrt(data$n) + data$x / 2 + rnorm(count, sd = 0.3)
    transform(data, text = format(date), visits = rpois(count, exp(y / 2)))
  })
}

test_that("labels that a formula makes have the contrasts of lm()", {
  data <- diary()
  terms <- c(
    "weekdays(date)",
    "factor(months(date))",
    "I(k == 6)",
    "factor(k %% 3)",
    "ifelse(k == 6, 1, 0)",
    "I(k %% 2)",
    "pmin(n, 1)",
    "I(g == 'b')",
    "as.numeric(g != 'a')",
    "ifelse(g == 'c', 'new', 'old')",
    "as.numeric(x > 0)",
    "cut(x, c(-Inf, -1, 1, Inf))",
    "cut(x, 3)",
    "factor(g, labels = c('A', 'B', 'C'))",
    "weekdays(as.Date(text))"
  )
  for (term in terms) {
    formula <- reformulate(term, "y")
    name <- all.vars(formula)[2]
    m <- suppressWarnings(linear_mixture(formula, data, 1))
    effects <- marginal_effects(m, name, robust = FALSE)
    peer <- lm(formula, data)
    expect_identical(unique(effects$term), name)
    expect_close(effects$estimate, coef(peer)[-1], 1e-6)
    expect_close(effects$std.error, sqrt(diag(vcov(peer))[-1] * df.residual(peer) / 400), 1e-5)
  }
  m <- linear_mixture(y ~ weekdays(date) + I(k == 6), data, 1)
  days <- sort(unique(weekdays(data$date)))
  effects <- marginal_effects(m, newdata = data[1, ])
  expect_identical(effects$contrast, c(paste(days[-1], "-", days[1]), "TRUE - FALSE"))
  expect_close(effects$estimate, coef(m)[-1], 1e-6)
  withr::local_pdf(NULL)
  expect_silent(plot(effects))
  curve <- partial_dependence(linear_mixture(y ~ factor(months(date)), data, 1), "date")
  expect_lte(nrow(curve), 50)
})

test_that("a number keeps its slope beside what is made of it", {
  data <- diary()
  formula <- y ~ date + weekdays(date) + quarters(date) + k + I(k > 5) + floor(x) + I(n > k)
  m <- linear_mixture(formula, data, 1)
  effects <- marginal_effects(m)
  peer <- lm(formula, data)
  expect_setequal(effects$term, labels(peer))
  expected <- split(coef(peer)[-1], labels(peer)[peer$assign])
  expect_close(split(effects$estimate, effects$term), expected, 1e-6)
  expect_identical(marginal_effects(m, "k")$term, c("k", "I(k > 5)", "I(n > k)"))
  expect_identical(marginal_effects(m, "I(k > 5)")$term, "I(k > 5)")

  counts <- linear_mixture(visits ~ x * I(k == 6), data, 1, family = "poisson")
  peer <- glm(visits ~ x * I(k == 6), poisson, data)
  at <- function(value) mean(predict(peer, transform(data, k = value), type = "response"))
  expect_close(marginal_effects(counts, "k")$estimate, at(6) - at(0), 1e-5)
})

test_that("networks, gates and choices have contrasts between such labels too", {
  data <- diary()
  model <- fit(net_mlp(4), y ~ x + I(k == 6) + weekdays(date), data, epochs = 20, seed = 1)
  at <- function(...) mean(predict(model, transform(data, ...)))
  effects <- marginal_effects(model, newdata = data)
  expect_identical(effects$term, c("x", "k", rep("date", 6)))
  expect_close(effects$estimate[2], at(k = 6) - at(k = 0), 1e-5)

  m <- linear_mixture(waiting ~ 1, faithful, 2, gate = ~ I(eruptions > 2), restarts = 2) |>
    suppressWarnings()
  shares <- predict(m, data.frame(eruptions = c(1, 4)), "gate")
  expect_close(marginal_effects(m, part = "gate")$estimate, diff(shares), 1e-8)

  data$set <- rep(1:100, each = 4)
  data$chosen <- as.double(data$y == ave(data$y, data$set, FUN = max))
  data$six <- data$k == 6
  choices <- function(formula) {
    marginal_effects(linear_mixture(formula, data, 1, family = family_choice(~set)))$estimate
  }
  expect_close(choices(chosen ~ x + I(k == 6)), choices(chosen ~ x + six), 1e-8)
})

test_that("a count under a root has the effect of one more", {
  data <- diary()
  for (term in c("sqrt(n)", "I(n^(1 / 3))", "log(n + 0.01)", "poly(sqrt(n), 2)")) {
    formula <- reformulate(c(term, "x"), "y")
    peer <- lm(formula, data)
    effects <- marginal_effects(linear_mixture(formula, data, 1), "n")
    expect_identical(effects$contrast, "+1")
    more <- predict(peer, transform(data, n = n + 1))
    expect_close(effects$estimate, mean(more - fitted(peer)), 1e-6)
  }
  m <- linear_mixture(y ~ sqrt(9 - k), data, 1)
  low <- pmin(data$k, 8)
  expected <- coef(m)[[2]] * mean(sqrt(8 - low) - sqrt(9 - low))
  expect_close(marginal_effects(m)$estimate, expected, 1e-6)
  smooth <- marginal_effects(linear_mixture(y ~ poly(n, 3) + log1p(k), data, 1))
  expect_identical(smooth$contrast, c("slope", "slope"))
})

test_that("an amount with zeros under a root has a finite effect, in its own units", {
  data <- transform(diary(), amount = n * exp(x / 10))
  effect <- function(unit) {
    marginal_effects(linear_mixture(y ~ sqrt(amount), transform(data, amount = amount * unit), 1))
  }
  expect_identical(effect(1)$contrast, "slope over 1 SD")
  expect_close(effect(1)$estimate, 0.6, 0.2)
  expect_close(effect(1000)$estimate * 1000, effect(1)$estimate, 1e-6)
})

test_that("labels keep their own contrasts unless the formula only merges them", {
  data <- transform(diary(), h = rep(letters[1:4], 100))
  for (formula in c(y ~ I(h == "b") + I(h == "c"), y ~ I(g == "a" & h == "b"))) {
    effects <- marginal_effects(linear_mixture(formula, data, 1))
    expect_close(effects$estimate, coef(lm(formula, data))[-1], 1e-6)
  }
  effects <- marginal_effects(linear_mixture(y ~ g + x:I(g == "b"), data, 1), "g")
  expect_identical(effects$contrast, c("b - a", "c - a"))
  formula <- y ~ ifelse(g == "b", 2, 0.5)
  effects <- marginal_effects(linear_mixture(formula, data, 1))
  expect_close(effects$estimate, c(1.5 * coef(lm(formula, data))[[2]], 0), 1e-6)
})

test_that("a count whose formula jumps has the effect of one more", {
  data <- diary()
  for (formula in c(y ~ I(k %% 3), y ~ I(k * (k >= 6)))) {
    peer <- lm(formula, data)
    more <- predict(peer, transform(data, k = k + 1))
    effects <- marginal_effects(linear_mixture(formula, data, 1))
    expect_close(effects$estimate, mean(more - fitted(peer)), 1e-6)
  }
})
