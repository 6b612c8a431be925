# Two networks, each with its own size and learning rate, trained in a foreach loop.
# Usage: Rscript parallel-networks.R <folder of MNIST-format files>

library(nnmix)
library(doParallel)
source(system.file("examples", "read-mnist.R", package = "nnmix"))

folder <- c(commandArgs(trailingOnly = TRUE), "/usr/share/datasets/fashion-mnist")[1]
train <- read_mnist(folder, "train")
test <- read_mnist(folder, "t10k")
x_train <- train$x
y_train <- to_categorical(train$y, 10)

registerDoParallel(2)
models <- foreach(i = 1:2, .packages = "nnmix") %dopar%
  {
    net_sequential(input_shape = ncol(x_train)) |>
      layer_dense(units = 256 / i, activation = "relu") |>
      layer_dropout(rate = 0.4) |>
      layer_dense(units = 128 / i, activation = "relu") |>
      layer_dropout(rate = 0.3) |>
      layer_dense(units = 10, activation = "softmax") |>
      compile(
        optimizer = optimizer_rmsprop(learning_rate = 0.001 * i),
        loss = "categorical_crossentropy",
        metrics = "accuracy"
      ) |>
      fit(x_train, y_train, epochs = 3, batch_size = 128, validation_split = 0.2, seed = i)
  }
stopImplicitCluster()

scores <- sapply(models, evaluate, test$x, to_categorical(test$y, 10))
colnames(scores) <- paste("model", 1:2)
print(scores)
