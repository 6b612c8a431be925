# Runs the tests on the installed package. Usage: Rscript tools/run-tests.R [filter]
# NNMIX_TESTS names their folder under tests/.

Sys.setenv(NOT_CRAN = Sys.getenv("NOT_CRAN", "true"))
filter <- commandArgs(trailingOnly = TRUE)
results <- as.data.frame(testthat::test_dir(
  file.path("tests", Sys.getenv("NNMIX_TESTS", "testthat")),
  filter = if (length(filter) > 0) filter,
  package = "nnmix",
  load_package = "installed",
  reporter = testthat::SummaryReporter$new(show_praise = FALSE),
  stop_on_failure = FALSE
))
failed <- results$failed > 0 | results$error | results$warning > 0
skipped <- results$skipped & !failed
cat(sum(!failed & !skipped), " passed, ", sum(failed), " failed", sep = "")
cat(if (any(skipped)) paste0(", ", sum(skipped), " skipped"), "\n", sep = "")
quit(status = as.integer(any(failed)))
