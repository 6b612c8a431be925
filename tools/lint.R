# lintr on all R code, and codetools on the installed package.

files <- list.files(c("R", "inst", "tests", "tools"), "\\.R$", recursive = TRUE, full.names = TRUE)
lints <- do.call(c, lapply(setdiff(files, "R/RcppExports.R"), lintr::lint))
for (found in lints) {
  cat(found$filename, ":", found$line_number, ": ", found$message, "\n", sep = "")
}

problems <- character()
codetools::checkUsageEnv(
  asNamespace("nnmix"),
  report = function(problem) problems <<- c(problems, problem),
  suppressPartialMatchArgs = FALSE
)
cat(problems, sep = "")
quit(status = as.integer(length(lints) + length(problems) > 0))
