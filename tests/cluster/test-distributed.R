test_that("three workers match one process on Fashion-MNIST, even if one is killed", {
  skip_unless(dir.exists(fashion_folder), "Fashion-MNIST")
  result <- in_subprocess(folder = fashion_folder, .timeout = 300, {
    library(nnmix)
    source(system.file("examples", "read-mnist.R", package = "nnmix"))
    train <- read_mnist(folder, "train")
    test <- read_mnist(folder, "t10k")
    network <- net_sequential(784) |>
      layer_dense(100, "relu") |>
      layer_dense(10, "softmax") |>
      compile(optimizer_adagrad(0.05), "sparse_categorical_crossentropy", "accuracy")
    cluster <- parallel::makeCluster(3)
    on.exit(stop_nodes(cluster))
    victim <- parallel::clusterCall(cluster, Sys.getpid)[[2]]
    spread <- function(...) {
      fit_distributed(
        network,
        train$x,
        train$y,
        steps = 1000,
        batch_size = 100,
        shards = 3,
        workers = cluster,
        seed = 1,
        ...
      )
    }
    whole <- spread()
    kill <- function(epoch, logs) if (epoch == 2) tools::pskill(victim, tools::SIGKILL)
    alone <- fit(network, train$x, train$y, steps = 1000, batch_size = 300, seed = 1)
    list(
      accuracy = sapply(list(whole, alone), function(fit) {
        evaluate(fit, test$x, test$y)[["accuracy"]]
      }),
      whole = whole,
      killed = caught(spread(callbacks = callback_lambda(kill)))
    )
  })
  expect_gt(result$accuracy[1], 0.83)
  expect_lt(abs(diff(result$accuracy)), 0.01)
  shares <- function(fit) c(unname(tapply(fit$workers$steps, fit$workers$worker, sum)))
  expect_equal(shares(result$whole), c(1000, 1000, 1000))
  expect_equal(shares(result$killed$value), c(1600, 400, 1000))
  expect_match(result$killed$warnings, "node 2.*died")
  expect_identical(
    replace(result$killed$value, "workers", NULL),
    replace(result$whole, "workers", NULL)
  )
})

test_that("when the last worker dies, the fit in the error goes on to the same result", {
  result <- in_subprocess({
    cluster <- parallel::makeCluster(1)
    victim <- parallel::clusterCall(cluster, Sys.getpid)[[1]]
    kill <- nnmix::callback_lambda(every_n_steps = 20, on_step = function(step, logs) {
      tools::pskill(victim, tools::SIGKILL)
    })
    error <- caught(toy_distributed(workers = cluster, seed = 1, callbacks = kill))$value
    list(error = error, saved = readRDS(sub(".* saved in (.*rds)\\..*", "\\1", error$message)))
  })
  expect_s3_class(result$error, "nnmix_worker_lost")
  expect_identical(result$saved, result$error$fit)
  expect_identical(
    toy_distributed(network = result$saved)$weights,
    toy_distributed(seed = 1)$weights
  )
})

test_that("rows travel once, and a round sends only weights", {
  sent <- in_subprocess({
    cluster <- parallel::makeCluster(2)
    on.exit(parallel::stopCluster(cluster))
    sizes <- numeric()
    count <- function(arguments) sizes <<- c(sizes, length(serialize(arguments, NULL)))
    trace("send_to_node", bquote(.(count)(arguments)), print = FALSE, where = asNamespace("nnmix"))
    toy_distributed(workers = cluster, seed = 1)
    sizes
  })
  expect_gt(length(sent), 24)
  # Each node's half of 1,000 rows of five numbers.
  expect_identical(sum(sent > 1000), 2L)
  expect_lt(max(sent), 0.7 * 1000 * 5 * 8)
})
