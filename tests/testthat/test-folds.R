test_that("the dealer makes even folds, within each stratum too, of the units that are used", {
  withr::local_seed(1)
  strata <- sample(3, 103, TRUE, c(0.8, 0.15, 0.05))
  used <- runif(103) < 0.9
  fold <- deal_folds(runif(103), 5, strata, used)
  expect_identical(fold > 0, used)
  counts <- table(strata[used], fold[used])
  expect_lte(max(apply(rbind(counts, colSums(counts)), 1, function(own) diff(range(own)))), 1)
  expect_identical(deal_folds(c(0.7, 0.1, 0.4), 3), c(3L, 1L, 2L))
})

test_that("a held-out mean has the standard error of its units, however they are counted", {
  totals <- matrix(c(3, 1, 4, 1, 5, 9))
  plain <- held_out_means(totals, rep(1, 6))
  expect_close(plain, c(mean(totals), sd(totals) / sqrt(6)), 1e-12)
  expect_close(held_out_means(rbind(totals, NA), rep(1, 7)), plain, 1e-12)
  frequency <- c(1, 2, 1, 1, 1)
  expect_close(held_out_means(matrix(c(3, 2, 4, 5, 9)), frequency, frequency), plain, 1e-12)
})
