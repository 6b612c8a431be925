# Three kinds of growth among 50 chicks. Usage: Rscript demo.R [plot.png]

library(nnmix)

cat("Fitting on", nnmix_info()$workers, "threads with the", nnmix_info()$kernels, "kernels\n\n")
chicks <- fit_mixture(weight ~ Time | Chick, ChickWeight, k = 3, time = Time, seed = 1)
print(summary(chicks))

path <- c(commandArgs(trailingOnly = TRUE), "demo.png")[1]
png(path, width = 1400, height = 900, res = 180)
par(mar = c(4, 4, 2, 1))
plot(chicks, main = "Three kinds of growth in ChickWeight", xlab = "Day", ylab = "Weight (g)")
invisible(dev.off())
cat("\nThe plot is in", path, "\n")
