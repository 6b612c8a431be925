test_that("a partial match is an error in nnmix's code, and is silent elsewhere", {
  slips <- list(
    function() paste(list(weights = 1)$weight),
    function() attr(structure(1, levels = 2), "level"),
    function() seq(1, 2, length = 3)
  )
  outcome <- function(slip, home) {
    environment(slip) <- home
    tryCatch(
      withCallingHandlers(is.null(slip()), warning = judge_partial_match),
      condition = conditionMessage
    )
  }
  for (slip in slips) {
    expect_match(outcome(slip, asNamespace("nnmix")), "^nnmix relies on a partial")
    expect_false(outcome(slip, asNamespace("stats")))
  }
})
