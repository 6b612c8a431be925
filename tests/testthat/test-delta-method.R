# Effects and their errors against predictions from whole changed tables, at moved parameters.

delta_data <- function() {
  data <- response_data()
  transform(
    data,
    level = gl(5, 1, nrow(data), letters[1:5]),
    grade = cut(u, c(-Inf, -0.5, 0.5, Inf), ordered_result = TRUE),
    flag = z > 1.5,
    gap = replace(share, 1:20, NA)
  )
}

expect_brute_force <- function(m, data, name) {
  m <- open_mixture(m)
  column <- data[[name]]
  ends <- if (is.numeric(column)) list(column - 1e-4, column + 1e-4) else sort(unique(column))[1:2]
  posterior <- predict(m, type = "posterior")
  effect <- function(values) {
    moved <- with_parameters(m, values)
    change <- function(type) {
      at <- function(end) predict(moved, replace(data, name, list(end)), type)
      (at(ends[[2]]) - at(ends[[1]])) / if (is.numeric(column)) 2e-4 else 1
    }
    c(colSums(change("component") * posterior) / colSums(posterior), mean(change("response")))
  }
  present <- all_parameters(m)
  gradient <- apply(1e-4 * present$map, 2, function(step) {
    (effect(present$values + step) - effect(present$values - step)) / 2e-4
  })
  errors <- sqrt(diag(gradient %*% parameter_covariance(m)$matrix %*% t(gradient)))
  found <- marginal_effects(m, name)[1:3, ]
  expect_close(found$estimate / effect(present$values), rep(1, 3), 1e-4)
  expect_close(found$std.error / errors, rep(1, 3), 1e-4)
}

test_that("effects and errors are those of whole changed tables, however a variable enters", {
  data <- delta_data()
  fit <- function(formula, ...) linear_mixture(formula, data, 2, ..., restarts = 2)
  m <- fit(life ~ level * x + offset(x / 4) | id, family = "lognormal", shared = ~u, gate = ~z)
  for (name in c("level", "x", "u")) {
    expect_brute_force(m, data, name)
  }
  m <- fit(life ~ 0 + x + level + grade + flag | id, family = "weibull", gate = ~flag)
  for (name in c("grade", "flag")) {
    expect_brute_force(m, data, name)
  }
  expect_brute_force(fit(life ~ x + u | id, family = "lognormal", dispersion = ~x), data, "x")
})

test_that("a choice's errors allow for its rivals, whose rows the parameters move too", {
  data <- delta_data()
  m <- open_mixture(linear_mixture(chosen ~ x + u | id, data, 2, family_choice(~set), restarts = 2))
  effect <- function(values) {
    moved <- with_parameters(m, values)
    chances <- predict(moved, data, "component")
    mean((chances * (1 - chances)) %*% (moved$shares * coef(moved)[c("class1:x", "class2:x")]))
  }
  present <- all_parameters(m)
  gradient <- apply(1e-4 * present$map, 2, function(step) {
    (effect(present$values + step) - effect(present$values - step)) / 2e-4
  })
  error <- sqrt(drop(gradient %*% parameter_covariance(m)$matrix %*% gradient))
  found <- marginal_effects(m, "x")[3, c("estimate", "std.error")]
  expect_close(found / c(effect(present$values), error), c(1, 1), 1e-4)
})

test_that("a narrow blueprint gives the whole one's columns, coded alike", {
  data <- delta_data()
  sides <- c(
    "level * grade + poly(x, 2) + flag:u",
    "0 + x + level + grade + level:u",
    "0 + flag:x + grade + level:flag",
    "level / x + log(life) + offset(u) + gap"
  )
  for (side in sides) {
    m <- linear_mixture(formula_of("number", side), data, 1, na.action = na.pass)
    blueprint <- open_mixture(m)$reader$blueprints$x
    whole <- apply_blueprint(blueprint, data, "data")
    expect_false("u" %in% narrow_blueprint(blueprint, "x")$columns)
    for (name in blueprint$columns) {
      narrow <- apply_blueprint(narrow_blueprint(blueprint, name), data, "data")
      expect_identical(c(narrow), c(whole[, colnames(narrow)]))
      moved <- apply_blueprint(blueprint, replace(data, name, list(rev(data[[name]]))), "data")
      expect_true(all(colnames(whole)[colSums(moved != whole) > 0] %in% colnames(narrow)))
    }
  }
})

test_that("many levels have lm()'s contrasts and errors, through several blocks of rows", {
  data <- withr::with_seed(1, data.frame(level = gl(60, 50), x = rnorm(3000), y = rnorm(3000)))
  effects <- marginal_effects(linear_mixture(y ~ level + x, data, 1), robust = FALSE)
  expected <- coef(summary(lm(y ~ level + x, data)))[-1, ]
  expect_gt(60 * 3000 * 10, block_cells)
  expect_close(effects$estimate, expected[, 1], 1e-7)
  expect_close(effects$std.error / expected[, 2], rep(sqrt(1 - 61 / 3000), 60), 1e-6)
})
