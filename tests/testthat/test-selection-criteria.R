test_that("an information criterion fits each k once, and holds nothing out", {
  choose <- function(...) {
    select_mixture(waiting ~ 1, faithful, 1:3, restarts = 4, seed = 1, workers = 1, ...)
  }
  validated <- choose()
  # No cross-validation could have so many folds.
  choice <- choose(criterion = "BIC", folds = 1000)
  expect_named(choice$table, c("k", "classes", "logLik", "df", "BIC", "ICL", "chosen"))
  expect_identical(choice$table$BIC, validated$table$BIC)
  expect_close(choice$table$BIC[1], BIC(lm(waiting ~ 1, faithful)), 1e-8)
  expect_identical(choice$best$k, 2L)
  expect_output(print(choice), "Information criteria.*k = 2, the lowest BIC")
  withr::local_pdf(NULL)
  plot(choice)
  expect_true(all(findInterval(choice$table$BIC, par("usr")[3:4]) == 1))
  skip_if_not_installed("ggplot2")
  expect_identical(ggplot2::layer_data(ggplot2::autoplot(choice))$y, choice$table$BIC)
})
