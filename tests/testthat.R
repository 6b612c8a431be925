library(testthat)
library(nnmix)

test_check("nnmix")
