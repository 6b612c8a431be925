# Images come in groups of 20, and two groups in five have labels 0 to 4 shifted by one. A mixture
# of two different classifiers finds out which. Usage: Rscript image-mixture.R <MNIST-format folder>

library(nnmix)
source(system.file("examples", "read-mnist.R", package = "nnmix"))

#' @param images A list from read_mnist().
in_groups <- function(images) {
  group <- (seq_along(images$y) - 1) %/% 20
  shifted <- group %% 5 < 2
  y <- ifelse(shifted & images$y < 5, (images$y + 1) %% 5, images$y)
  list(x = images$x, y = factor(y, 0:9), group = group, shifted = shifted)
}

#' @param units,learning_rate Numbers.
expert <- function(units, learning_rate) {
  net_sequential() |>
    layer_dense(units, activation = "relu") |>
    compile(optimizer_adam(learning_rate))
}

folder <- c(commandArgs(trailingOnly = TRUE), "/usr/share/datasets/fashion-mnist")[1]
train <- in_groups(read_mnist(folder, "train", 20000))
test <- in_groups(read_mnist(folder, "t10k"))

experts <- list(expert(128, 0.001), expert(64, 0.002))
mixture <- fit_mixture(train$x, train$y, k = 2, group = train$group, expert = experts, seed = 1)
print(mixture)

class <- predict(mixture, test$x, type = "cluster", y = test$y, group = test$group)
labels <- sapply(1:2, function(j) predict(get_expert(mixture, j), test$x, type = "class"))
scores <- c(
  groups_right = max(mean((class == 1) == test$shifted), mean((class == 2) == test$shifted)),
  labels_right = mean(labels[cbind(seq_along(class), class)] == test$y)
)
print(scores)
