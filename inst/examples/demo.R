# Three courses of liver disease among 312 patients. Usage: Rscript demo.R [plot.png]

library(nnmix)

cat("Fitting on", nnmix_info()$workers, "threads with the", nnmix_info()$kernels, "kernels\n\n")
liver <- transform(survival::pbcseq, year = day / 365.25)
m <- fit_mixture(log(bili) ~ year | id, liver, k = 3, time = year, seed = 1)
print(summary(m))

path <- c(commandArgs(trailingOnly = TRUE), "demo.png")[1]
png(path, width = 1400, height = 900, res = 180)
par(mar = c(4, 4.2, 3.2, 1))
plot(m, main = "Three courses of liver disease", xlab = "Year", ylab = "Log bilirubin (mg/dl)")
invisible(dev.off())
cat("\nThe plot is in", path, "\n")
