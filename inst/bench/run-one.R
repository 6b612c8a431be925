# Runs one workload for speed.R, and prints its seconds, its loss and the process's peak megabytes.
# Usage: Rscript run-one.R nnmix|double|flexmix|nnet <work> <folder with data.rds>

arguments <- commandArgs(trailingOnly = TRUE)
runner <- arguments[1]
work <- arguments[2]
source(system.file("bench", "workloads.R", package = "nnmix"))
data <- readRDS(file.path(arguments[3], "data.rds"))
suppressMessages(library(if (runner == "double") "nnmix" else runner, character.only = TRUE))
# R would otherwise compile this script's own driver while the clock runs.
driver <- compiler::cmpfun(if (runner == "double") run_nnmix else get(paste0("run_", runner)))
run <- if (runner == "double") function(...) driver(..., precision = "double") else driver

# Like the peers in Python, short work is run once before it is timed. The softmax regression is
# there to show start-up, so it is not.
if (work %in% c("small", "linear", "panel")) {
  invisible(run(work, data))
}
time <- seconds(loss <- run(work, data))
cat(time, loss, peak_megabytes(), "\n")
