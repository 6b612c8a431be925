# The arguments of each call of one of the graphics engine's routines, as the device recorded them.
recorded <- function(code) {
  withr::local_pdf(NULL, width = 8, height = 6)
  grDevices::dev.control("enable")
  force(code)
  calls <- lapply(grDevices::recordPlot()[[1]], function(entry) as.list(entry[[2]]))
  names <- vapply(calls, function(call) if (is.list(call[[1]])) call[[1]]$name else "", "")
  split(lapply(calls, `[`, -1), names)
}

# The lines (`"l"`) or points (`"p"`) of a recording, each as a data frame.
marks_of <- function(calls, type) {
  found <- Filter(function(call) call[[2]] == type && !anyNA(call[[1]]$y), calls$C_plotXY)
  lapply(found, function(call) data.frame(call[[1]][c("x", "y")]))
}

# The data of a ggplot's layers that have one geom.
layers_of <- function(object, geom, ...) {
  plot <- ggplot2::autoplot(object, ...)
  wanted <- vapply(plot$layers, function(layer) class(layer$geom)[1] == geom, NA)
  ggplot2::ggplot_build(plot)$data[wanted]
}

texts_of <- function(calls) unlist(lapply(calls$C_mtext, `[[`, 1))

growth <- linear_mixture(weight ~ Time + Diet | Chick, ChickWeight, 2, gate = ~Diet, restarts = 3)

test_that("plot() and autoplot() draw the same curves for a fit and for its bootstrap", {
  skip_without("ggplot2")
  resampled <- bootstrap_mixture(growth, 9, seed = 1, workers = 1)
  posterior <- predict(growth, type = "posterior")
  curves_of <- function(fit) {
    means <- lapply(sort(unique(ChickWeight$Time)), function(time) {
      colSums(predict(fit, transform(ChickWeight, Time = time), "component") * posterior)
    })
    c(do.call(rbind, means) %*% diag(1 / colSums(posterior)))
  }
  lines <- marks_of(recorded(plot(growth)), "l")[c(1, 3)]
  heights <- unlist(lapply(lines, `[[`, "y"))
  # The curves average an even sample of the rows.
  expect_close(heights, curves_of(growth), 0.3)
  calls <- recorded(plot(resampled, level = 0.8))
  expect_identical(marks_of(calls, "l")[c(1, 3)], lines)
  for (object in list(growth, resampled)) {
    expect_close(layers_of(object, "GeomLine")[[1]]$y, heights, 1e-12)
  }
  limits <- apply(vapply(resampled$fits, curves_of, heights), 1, range)
  band <- layers_of(resampled, "GeomRibbon", level = 0.8)[[1]]
  expect_close(band[c("ymin", "ymax")], t(limits), 1)
  expect_close(calls$C_polygon[[1]][[2]], c(band$ymin[1:12], band$ymax[12:1]), 1e-12)

  shares <- predict(growth, data.frame(Time = 0, Diet = factor(1:4)), "gate")
  expect_close(lapply(marks_of(recorded(plot(growth, "gate")), "p"), `[[`, "y"), shares, 1e-9)
  expect_close(sort(layers_of(growth, "GeomPoint", "gate")[[1]]$y), sort(shares), 1e-9)
})

test_that("points are partial residuals, on the scale through which the formula reads them", {
  skip_without("ggplot2")
  m <- linear_mixture(mpg ~ log(hp) + wt, mtcars, 1)
  partial <- residuals(lm(mpg ~ log(hp) + wt, mtcars), "partial")[, 1] + mean(mtcars$mpg)
  calls <- recorded(plot(m))
  expect_close(marks_of(calls, "p")[[1]], c(log(mtcars$hp), partial), 1e-3)
  expect_close(layers_of(m, "GeomPoint")[[1]]$y[1:32], partial, 1e-3)
  ticks <- model_figure(m, "hp")$panels[[1]]$ticks
  expect_close(ticks, log(as.numeric(names(ticks))), 1e-12)
})

test_that("the axis fits the effects, and a rug replaces points that would flatten them", {
  data <- withr::with_seed(1, data.frame(matrix(runif(400 * 15), 400), noise = rnorm(400)))
  noisy <- linear_mixture(I(X1 + 20 * noise) ~ X1 + X2, data, 1)
  calls <- recorded(plot(noisy))
  expect_length(marks_of(calls, "p"), 0)
  heights <- unlist(lapply(marks_of(calls, "l"), `[[`, "y"))
  expect_close(calls$C_plot_window[[1]][[2]], range(heights), 1e-9)

  data$y <- c(as.matrix(data[1:15]) %*% c(0, 0, 0, rep(1, 11), 9)) > 10 + 2 * data$noise
  wide <- linear_mixture(y ~ . - noise, data, 1)
  figure <- model_figure(wide, NULL)
  sizes <- rank(-abs(coef(wide)[-1]))
  drawn <- vapply(figure$panels, function(panel) panel$axis$name, "")
  expect_setequal(drawn, names(which(sizes <= 12)))
  expect_match(texts_of(recorded(plot(wide))), "12 of 15 predictors")
  expect_length(model_figure(wide, paste0("X", 1:15))$panels, 15)
  expect_identical(figure$panels[[12]]$title, "X15 [own y axis]")
  expect_close(figure$panels[[1]]$ylim, range(subset(figure$curves, panel < 12)$y), 1e-12)
  skip_without("ggplot2")
  expect_identical(ggplot2::autoplot(wide)$labels$caption, figure$note)
  expect_close(layers_of(wide, "GeomLine")[[1]]$y, figure$curves$y, 1e-12)
})

test_that("effects, importance and surfaces are drawn as their tables have them", {
  skip_without("ggplot2")
  tables <- list(
    marginal_effects(growth),
    marginal_effects(growth, contrast = TRUE),
    permutation_importance(growth, ChickWeight, seed = 1)
  )
  for (table in tables) {
    calls <- recorded(plot(table))
    expect_close(lapply(marks_of(calls, "p"), `[[`, "x"), table$estimate, 1e-12)
    bars <- calls$C_segments[seq_along(marks_of(calls, "p"))]
    limits <- table[c("conf.low", "conf.high")]
    expect_close(c(lapply(bars, `[[`, 1), lapply(bars, `[[`, 3)), limits, 1e-12)
    expect_close(layers_of(table, "GeomPoint")[[1]]$x, table$estimate, 1e-12)
    expect_close(layers_of(table, "GeomLinerange")[[1]][c("xmin", "xmax")], limits, 1e-12)
  }
  panels <- interval_figure(tables[[1]])$panels
  expect_identical(panels[[2]]$title, "Diet, against 1")
  expect_named(panels[[2]]$ticks, c("2", "3", "4"))
  expect_refusal(plot(tables[[1]], variables = "age"), "`Time`, `Diet`")
  expect_refusal(plot(tables[[1]]["estimate"]), "lost columns")

  m <- linear_mixture(mpg ~ wt * qsec, mtcars, 1)
  surface <- partial_dependence(m, c("wt", "qsec"), grid = 5)
  truth <- predict(lm(mpg ~ wt * qsec, mtcars), surface)
  expect_close(recorded(plot(surface))$C_contour[[1]][[3]], truth, 1e-5)
  cells <- ggplot2::autoplot(surface)$layers[[1]]$data
  expect_close(cells$fill, truth, 1e-5)
  expect_true(all(cells$xmin <= surface$wt & surface$wt <= cells$xmax))
  curve <- partial_dependence(m, "wt")
  band <- recorded(plot(curve))$C_polygon[[1]][[2]]
  expect_close(band, c(curve$conf.low, rev(curve$conf.high)), 1e-12)
})

test_that("the other plots of a mixture draw its own numbers, and the legend is above them", {
  m <- linear_mixture(waiting ~ 1, faithful, 2, restarts = 2)
  calls <- recorded(plot(m))
  first <- marks_of(calls, "l")[[1]]
  expect_close(first$y, m$shares[1] * dnorm(first$x, coef(m)[1], sigma(m)[1]), 1e-9)
  legend <- calls$C_text[[1]]
  expect_identical(legend[[2]], class_legend(m$shares))
  expect_gt(min(legend[[1]]$y), 1.04 * calls$C_plot_window[[1]][[2]][2])
  expect_close(marks_of(recorded(plot(m, "trace")), "o")[[1]]$y, m$trace, 1e-12)
  points <- marks_of(recorded(plot(m, "calibration")), "p")[[1]]
  expect_close(points$y, sort(qnorm(predict(m, type = "cdf"))), 1e-6)
  posterior <- predict(m, type = "posterior")[, 1]
  counts <- hist(posterior[posterior > 0.05], 0:20 / 20, plot = FALSE)$counts
  expect_close(recorded(plot(m, "posterior"))$C_rect[[1]][[4]], counts, 1e-9)
})

test_that("survival curves are the rows' mean, and their steps are Kaplan and Meier's", {
  skip_without("survival")
  data <- transform(survival::lung, start = time * (seq_along(time) %% 3 == 0) / 2)
  m <- linear_mixture(survival::Surv(start, time, status) ~ age + sex, data, 2, restarts = 2)
  figure <- response_figure(open_mixture(m), "survival")
  whole <- figure$curves[figure$curves$series == 3, ]
  expect_close(whole$y, colMeans(predict(m, data, "survival", times = whole$x)), 1e-10)
  peer <- survival::survfit(survival::Surv(start, time, status) ~ 1, data)
  steps <- figure$joins[figure$joins$series == 3 & figure$joins$y != figure$joins$yend, ]
  expect_close(steps$yend, peer$surv[peer$n.event > 0], 1e-10)
  hazard <- subset(response_figure(open_mixture(m), "hazard")$curves, series == 3)
  left <- function(times) log(colMeans(predict(m, data, "survival", times = times)))
  expect_close(hazard$y, (left(hazard$x - 0.01) - left(hazard$x + 0.01)) / 0.02, 1e-7)
  expect_close(marks_of(recorded(plot(m)), "l")[[5]]$y, whole$y, 1e-12)
})

test_that("several responses are drawn about their classes' means", {
  m <- linear_mixture(cbind(eruptions, waiting) ~ 1, faithful, 2, "mvnormal", restarts = 2)
  marks <- marks_of(recorded(plot(m)), "p")
  posterior <- predict(m, type = "posterior")
  expect_close(marks[[1]], faithful, 1e-12)
  expect_close(
    do.call(rbind, marks[-1]),
    t(posterior) %*% as.matrix(faithful) / colSums(posterior),
    1e-3
  )
  labels <- linear_mixture(cbind(vs, am) ~ 1, mtcars, 1, family_joint("binomial", "binomial"))
  expect_close(marks_of(recorded(plot(labels)), "p")[[1]]$y, colMeans(mtcars[c("vs", "am")]), 1e-5)
})
