clean <- withr::with_seed(1, {
  data <- data.frame(
    x = round(rnorm(60), 3),
    z = sample(0:10, 60, TRUE),
    f = c("a", "b", "c"),
    id = rep(1:20, each = 3)
  )
  transform(data, y = round(2 * x + 5 * (id %% 2) + rnorm(60), 3))
})

# A mixture and a network, since each kind of model has its own way in.
both <- function(data, formula = y ~ x + z + f, ...) {
  grouped <- formula
  grouped[[3]] <- call("|", formula[[3]], quote(id))
  list(
    mixture = linear_mixture(grouped, data, 2, restarts = 4, ...),
    network = fit(net_mlp(3), formula, data, steps = 5, seed = 1, ...)
  )
}
predictions <- function(models, data) lapply(models, function(model) c(predict(model, data)))
models <- both(clean)
expected <- predictions(models, clean)

expect_as_clean <- function(data, ...) {
  expect_equal(predictions(both(data, ...), data), expected, tolerance = 1e-4)
}

# The messages, which must be ours, and the same for both kinds of model.
said <- function(code) {
  messages <- character()
  note <- function(condition) {
    ours <- inherits(condition, c("nnmix_error", "nnmix_warning"))
    messages <<- union(
      messages,
      paste0(if (ours) rev(class(condition))[2] else "FOREIGN", ": ", condition$message)
    )
    tryInvokeRestart("muffleWarning")
  }
  withCallingHandlers(tryCatch(code, error = note), warning = note)
  writeLines(messages)
}

test_that("other kinds of table give the clean result", {
  skip_without("tibble", "data.table")
  expect_as_clean(tibble::as_tibble(clean))
  expect_as_clean(data.table::as.data.table(clean))
  expect_as_clean(as.list(clean))
})

test_that("other kinds of column do", {
  start <- as.POSIXct("2020-01-01", tz = "UTC")
  expect_as_clean(within(clean, z <- as.Date(start) + z))
  expect_as_clean(within(clean, z <- start + 3600 * z))
  expect_as_clean(within(clean, z <- as.POSIXlt(start + 3600 * z)))
  expect_as_clean(within(clean, f <- factor(f)))
  expect_as_clean(within(clean, f <- addNA(factor(f, c("a", "b")))))
  expect_as_clean(within(clean, id <- paste("unit", 21 - id)))
  for (scale in c(1e-200, 1e-12, 1e12, 1e200)) {
    expect_as_clean(transform(clean, x = x * scale, z = 1e6 + z))
  }
  odd <- stats::setNames(clean, c("wide x", "z\u00e9", "f", "id", "y"))
  expect_as_clean(odd, y ~ . - id)
  days <- both(within(clean, z <- as.difftime(z, units = "days")))
  hours <- within(clean, z <- as.difftime(24 * z, units = "hours"))
  expect_equal(predictions(days, hours), expected, tolerance = 1e-4)
})

test_that("haven's and bit64's columns do, and SPSS's missing codes are missing", {
  skip_without("haven", "bit64")
  labelled <- transform(
    clean,
    z = haven::labelled(z, c(none = 0L)),
    y = haven::labelled(y, c(none = 0)),
    id = haven::labelled(id, c(first = 1L))
  )
  expect_as_clean(labelled)
  expect_as_clean(within(clean, z <- bit64::as.integer64(z)))
  coded <- within(clean, f <- haven::labelled(match(f, letters), c(a = 1L, b = 2L, c = 3L)))
  expect_as_clean(coded, y ~ x + z + haven::as_factor(f))
  expect_snapshot(said(both(coded)))
  unknown <- within(clean, z <- haven::labelled_spss(replace(z, 1, 99L), na_values = 99L))
  expect_equal(
    predictions(both(unknown, na.action = na.omit), clean),
    predictions(both(clean[-1, ]), clean)
  )
  expect_identical(is.na(predictions(models, unknown[1:2, ])$mixture), c(TRUE, FALSE))
})

test_that("integer, logical and sparse matrices give what doubles do", {
  skip_without("Matrix")
  x <- cbind(clean$x > 0, clean$z > 5)
  from <- function(x) {
    predictions(
      list(fit(net_mlp(3), x, clean$y, seed = 1), linear_mixture(x, clean$y, 2, restarts = 3)),
      x
    )
  }
  for (other in list(x, x + 0L, Matrix::Matrix(x + 0, sparse = TRUE), as.data.frame(x))) {
    expect_identical(from(other), from(x + 0))
  }
})

test_that("bases, interactions, ordered factors and constants mean what they do in lm()", {
  data <- transform(clean, o = ordered(z %% 3), constant = 3, word = "same")
  for (formula in list(y ~ x, y ~ poly(x, 2) * f + splines::ns(z, 2), y ~ o + x:z + constant)) {
    truth <- suppressWarnings(predict(lm(formula, data), data[7, ]))
    expect_close(predict(linear_mixture(formula, data, 1), data[7, ]), truth, 1e-8)
    expect_close(predict(fit(net_linear(), formula, data, seed = 1), data[7, ]), truth, 1e-2)
  }
  expect_equal(fitted(linear_mixture(y ~ x + word, data, 1)), fitted(lm(y ~ x, data)))
})

test_that("text that is not what it seems is named", {
  expect_snapshot({
    said(both(within(clean, x <- sub(".", ",", x, fixed = TRUE))))
    said(both(within(clean, z <- paste0(z %% 3, "%"))))
    said(both(within(clean, z <- replace(z %% 4, 3, "n/a"))))
    said(both(within(clean, y <- replace(y, 3, "n/a"))))
    said(both(within(clean, z <- format(as.Date("2020-01-01") + z))))
    said(both(within(clean, f <- paste("row", 1:60))))
    said(both(within(clean, f[1:2] <- c("A", "b "))))
    said(both(within(clean, id <- replace(paste0("g", id), 1, "G1 "))))
    said(both(within(clean, f[1:9] <- "")))
    said(both(within(clean, z <- z + 1i)))
    said(both(cbind(clean, x = 1)))
    said(both(data.frame(x.z.f.id.y = "1;2;a;1;3")))
  })
  expect_silent(both(within(clean, z <- paste0(z %% 3, "%")), y ~ x + factor(z)))
  expect_silent(both(within(clean, z <- factor(z))))
})

test_that("empty rows and missing values follow na.action, and predictions keep their rows", {
  for (factors in c(FALSE, TRUE)) {
    lines <- utils::capture.output(utils::write.csv(clean, row.names = FALSE))
    data <- utils::read.csv(text = append(lines, c(",,,,", ",,,,"), 5), stringsAsFactors = factors)
    expect_identical(predictions(both(data, na.action = na.omit), clean), expected)
    expect_identical(
      lapply(predictions(models, data), function(values) which(is.na(values))),
      list(mixture = 5:6, network = 5:6)
    )
  }
  expect_length(fitted(both(data, na.action = na.exclude)$mixture), 62)
  expect_snapshot({
    said(linear_mixture(y ~ x | id, data, 2))
    said(linear_mixture(y ~ x | id, data, 2, na.action = na.fail))
  })
})

test_that("groups may be unsorted or of one row, and weights zero", {
  data <- rbind(clean, data.frame(x = 0, z = 0, f = "a", id = 99, y = 0))
  log_lik <- function(data, ...) c(logLik(linear_mixture(y ~ x | id, data, 2, ...)))
  expect_equal(log_lik(data[order(data$x), ]), log_lik(data))
  expect_equal(log_lik(data, weights = rep(1:0, c(60, 1))), log_lik(clean))
})

test_that("new data may be any rows and columns that make sense", {
  expect_equal(predictions(models, clean[7, ]), lapply(expected, `[`, 7))
  expect_identical(lengths(predictions(models, clean[0, ])), c(mixture = 0L, network = 0L))
  expect_identical(predictions(models, cbind(extra = "?", rev(clean))), expected)
  some <- transform(clean[clean$f == "c", ], f = factor(f))
  expect_equal(predictions(models, some), lapply(expected, `[`, clean$f == "c"))
  for (model in models) {
    expect_snapshot({
      said(predict(model, clean[-1]))
      said(predict(model, within(clean, f <- "d")))
      said(predict(model, within(clean, x <- format(x))))
      said(predict(model, new_data = clean))
    })
  }
})

test_that("a label that one fold or resample lacks keeps its column", {
  fits <- fit_many(net_mlp(2), Species ~ ., iris, rows = list(1:100, 51:150), seed = 1, workers = 1)
  rare <- iris[1:101, ]
  mixture <- suppressWarnings(linear_mixture(Species ~ Sepal.Width, rare, 1))
  refits <- suppressWarnings(bootstrap_mixture(mixture, 6, seed = 1, workers = 1))$fits
  for (model in c(fits, refits, list(fit(net_mlp(2), Species ~ ., iris[1:100, ], seed = 1)))) {
    expect_identical(colnames(predict(model, iris)), levels(iris$Species))
  }
})

test_that("a question that has no answer says why", {
  expect_snapshot({
    said(linear_mixture(y ~ x | id, clean, 21))
    said(linear_mixture(y ~ x, transform(clean, y = 1), 2))
    said(linear_mixture(y ~ x, clean, 2, family = "poisson"))
    said(linear_mixture(y ~ x, clean, 2, famly = "poisson"))
    said(linear_mixture(y ~ xx, clean, 2))
  })
})

test_that("what is too large is refused with its size, by a limit that can be raised", {
  skip_without("Matrix")
  withr::local_options(nnmix.max_memory = 1e9)
  wide <- data.frame(y = 1:2e5, f = factor(rep(1:5e4, 4)))
  images <- net_sequential(c(500, 500, 1)) |>
    layer_conv_2d(512, 1) |>
    layer_global_average_pooling_2d() |>
    compile("adam", "mse")
  expect_snapshot({
    said(fit(net_mlp(), y ~ f, wide, epochs = 1))
    said(fit_mixture(Matrix::sparseMatrix(1:1e5, 1:1e5), 1:1e5, 2))
    said(fit(images, array(0, c(4, 500, 500, 1)), matrix(0, 4, 512)))
    said(fit(net_mlp(c(1e5, 1e5)), y ~ x, clean))
    said(linear_mixture(matrix(sin(1:2e5), 10), 1:10, 1))
  })
  withr::local_options(nnmix.max_memory = 100)
  expect_error(both(clean), class = "nnmix_memory")
})

test_that("under ulimit -v, that limit is the default, and R lives on past a raised one", {
  skip_on_cran()
  skip_on_os(c("windows", "mac", "solaris"))
  code <- quote({
    train <- function() nnmix::fit(nnmix::net_mlp(c(9000, 9000)), mpg ~ wt, mtcars, batch_size = 8)
    writeLines(tryCatch(train(), nnmix_memory = conditionMessage))
    options(nnmix.max_memory = 1e12)
    writeLines(tryCatch(train(), nnmix_memory = conditionMessage))
  })
  script <- withr::local_tempfile(lines = deparse(code))
  command <- paste(
    "ulimit -v 1500000; OPENBLAS_NUM_THREADS=1",
    file.path(R.home("bin"), "Rscript"),
    script
  )
  printed <- system2("sh", c("-c", shQuote(command)), stdout = TRUE, timeout = 60)
  expect_match(
    printed[1],
    "81,036,001 weights.*The limit is [01][.0-9]* GB, the memory that is free"
  )
  expect_match(printed[2], "not enough memory")
})

test_that("accented labels are read as read.csv() leaves them", {
  skip_if_not(l10n_info()$`UTF-8`)
  accented <- within(
    clean,
    f <- `Encoding<-`(c("\u00e0", "\u00e9", "\u00fc")[match(f, letters)], "unknown")
  )
  expect_as_clean(accented)
})

test_that("named columns are matched without a formula, and mismatches are named", {
  x <- as.matrix(clean[c("x", "z")])
  model <- fit(net_mlp(2), x, clean$y, seed = 1)
  expect_identical(predict(model, x[, 2:1]), predict(model, x))
  expect_snapshot({
    said(predict(model, clean[c("x", "id")]))
    said(predict(models$mixture, transform(clean, id = paste0("#", id)), given = clean))
    said(both(within(clean, y <- structure(cbind(y, 1), class = "Surv"))))
    said(both(within(clean, z <- NA)))
  })
})

test_that("a column without a name matters only to a formula with a dot", {
  for (name in c("", NA)) {
    data <- stats::setNames(cbind(1:50, cars), c(name, names(cars)))
    expect_refusal(linear_mixture(dist ~ ., data, 1), "Column 1 has no name")
    expect_equal(coef(linear_mixture(dist ~ speed, data, 1)), coef(lm(dist ~ speed, cars)))
  }
})
