run_example <- function(name) {
  skip_if_not(dir.exists(fashion_folder), "no Fashion-MNIST")
  in_subprocess(script = example_file(name), .timeout = 300, {
    commandArgs <- function(...) character() # nolint: object_name_linter.
    source(script)
    mget(c("scores", "models"), ifnotfound = list(NULL))
  })
}

test_that("the foreach example learns Fashion-MNIST, and its fits work in another process", {
  result <- run_example("parallel-networks.R")
  expect_gte(result$scores["accuracy", 1], 0.84)
  source(example_file("read-mnist.R"), local = TRUE)
  test <- read_mnist(fashion_folder, "t10k")
  expect_equal(
    mean(predict(result$models[[1]], test$x, type = "class") == test$y),
    result$scores["accuracy", 1]
  )
})

test_that("a mixture of image classifiers finds the groups with shifted labels", {
  scores <- run_example("image-mixture.R")$scores
  expect_gte(scores[["groups_right"]], 0.99)
  expect_gte(scores[["labels_right"]], 0.82)
})

test_that("the residual network learns, with the same bits wherever it is built or fitted", {
  skip_without_unix()
  skip_if_not(dir.exists(fashion_folder), "no Fashion-MNIST")
  fits <- in_subprocess(
    files = example_file(c("residual-network.R", "read-mnist.R")),
    folder = fashion_folder,
    {
      for (file in files) {
        source(file)
      }
      images <- read_mnist(folder, "train", 640)
      x <- pad_images(images$x)
      networks <- parallel::mclapply(c("rmsprop", "adam"), residual_network, mc.cores = 2)
      c(
        fit_many(networks, x, images$y, epochs = 4, batch_size = 16, seed = 1:2, workers = 2),
        list(fit(residual_network(), x, images$y, epochs = 4, batch_size = 16, seed = 1))
      )
    }
  )
  expect_identical(fits[[3]], fits[[1]])
  for (model in fits[1:2]) {
    expect_gt(model$history$accuracy[4], 0.25)
  }
})

test_that("long-lived workers keep learning", {
  result <- in_subprocess(script = example_file("long-lived-workers.R"), {
    source(script)
    cluster <- parallel::makeCluster(2)
    on.exit(parallel::stopCluster(cluster))
    train_on_workers(cluster, 4)
  })
  expect_true(all(result$losses[4, ] < result$losses[1, ] / 2))
  expect_identical(nrow(result$fits[[2]]$history), 20L)
})

test_that("the Q-learning agent beats a random policy, the same on one worker and on two", {
  result <- in_subprocess(script = example_file("q-learning.R"), {
    source(script)
    agents <- lapply(1:2, function(workers) {
      doParallel::registerDoParallel(workers)
      learn_to_balance(25)
    })
    list(agents = agents, gain = mean_return(agents[[1]]) / mean_return(agents[[1]], 1))
  })
  expect_identical(result$agents[[1]], result$agents[[2]])
  expect_gt(result$gain, 3)
})
