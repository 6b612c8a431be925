# Workers that each keep a session and their own data, and are told to train again and again.
# Only orders and losses travel, until the snapshots at the end. Source this file, then:
# > cluster <- parallel::makeCluster(2)
# > result <- train_on_workers(cluster)
# > parallel::stopCluster(cluster)

library(nnmix)

#' @param cluster A cluster from parallel::makeCluster().
#' @param rounds A whole number: how often the workers are told to train.
#' @return A list: `losses`, rounds by workers, and `fits`.
train_on_workers <- function(cluster, rounds = 10) {
  network <- net_sequential(input_shape = 2) |>
    layer_dense(32, activation = "tanh") |>
    layer_dense(1) |>
    compile(optimizer_adam(0.01), "mse")

  # A session cannot travel, so each worker opens its own and keeps it in its global environment.
  parallel::clusterApply(
    cluster,
    seq_along(cluster),
    function(number, network) {
      set.seed(number)
      x <- matrix(runif(2000, -2, 2), ncol = 2)
      kept <- list(
        session = nnmix::session_open(network, seed = number),
        x = x,
        y = x[, 1] * x[, 2]
      )
      assign("kept", kept, globalenv())
      NULL
    },
    network
  )

  losses <- replicate(
    rounds,
    unlist(parallel::clusterEvalQ(
      cluster,
      with(get("kept"), {
        nnmix::session_train(session, x, y, epochs = 5)
        nnmix::evaluate(session, x, y)
      })
    ))
  )
  fits <- parallel::clusterEvalQ(cluster, nnmix::session_snapshot(get("kept")$session))
  list(losses = t(matrix(losses, ncol = rounds)), fits = fits)
}
