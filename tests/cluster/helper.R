source(file.path("..", "testthat", "helper.R"), local = TRUE)

shared_helpers <- c(shared_helpers, "cluster_work", "toy_distributed", "stop_nodes", "make_hosts")

toy_distributed <- function(..., network = toy_network(), epochs = 3) {
  data <- toy_data(1000)
  nnmix::fit_distributed(
    network,
    data$x,
    data$y,
    epochs = epochs,
    batch_size = 8,
    sync_every = 10,
    ...
  )
}

# One call of each function that takes `workers`.
cluster_work <- function(workers, distributed = TRUE) {
  data <- toy_data(1000)
  linear <- function(use, ...) {
    use(
      dist ~ speed,
      datasets::cars,
      ...,
      expert = nnmix::net_linear(),
      restarts = 3,
      seed = 1,
      workers = workers
    )
  }
  mixture <- linear(nnmix::fit_mixture, k = 2)
  list(
    nnmix::fit_many(toy_network(), data$x, data$y, seed = 1:5, workers = workers),
    toy_mixture(workers = workers),
    linear(nnmix::select_mixture, k = 1:2, folds = 2)$table,
    nnmix::bootstrap_mixture(mixture, 4, seed = 1, workers = workers)$fits,
    if (distributed) replace(toy_distributed(workers = workers, seed = 1), "workers", NULL)
  )
}

stop_nodes <- function(cluster) {
  for (i in seq_along(cluster)) {
    try(parallel::stopCluster(cluster[i]), silent = TRUE)
  }
}

# Hosts in network namespaces of their own, each joined to this one by a virtual cable. `private`
# is a folder that each sees as its own, empty one, and has its temporary folder in.
make_hosts <- function(count, private) {
  ip <- function(...) stopifnot(system2("ip", c(...)) == 0)
  names <- paste0("nnmix", Sys.getpid() %% 1e5, letters[seq_len(count)])
  subnets <- paste0("10.", 213 + seq_len(count), ".", Sys.getpid() %% 250, ".")
  remove <- function() {
    for (name in names) {
      tools::pskill(
        as.integer(system2("ip", c("netns", "pids", name), stdout = TRUE)),
        tools::SIGKILL
      )
      system2("ip", c("link", "delete", name), stderr = FALSE)
      system2("ip", c("netns", "delete", name))
    }
  }
  for (i in seq_len(count)) {
    ip("netns add", names[i])
    ip("link add", names[i], "type veth peer name cable netns", names[i])
    ip("address add", paste0(subnets[i], "1/30"), "dev", names[i])
    ip("link set", names[i], "up")
    ip("-n", names[i], "address add", paste0(subnets[i], "2/30"), "dev cable")
    ip("-n", names[i], "link set cable up")
  }
  node <- function(i) {
    # This stands in for ssh, which is given the host and then the command.
    shell <- tempfile()
    start <- sprintf('"mount -t tmpfs none %s && TMPDIR=%s exec $2"', private, private)
    writeLines(c("#!/bin/sh", paste("exec ip netns exec", names[i], "sh -c", start)), shell)
    Sys.chmod(shell)
    parallel::makePSOCKcluster(
      paste0(subnets[i], "2"),
      master = paste0(subnets[i], "1"),
      rshcmd = shell,
      setup_timeout = 30
    )[[1]]
  }
  list(
    cluster = function() {
      structure(lapply(seq_len(count), node), class = c("SOCKcluster", "cluster"))
    },
    link = function(i, state) ip("link set", names[i], state),
    remove = remove
  )
}

skip_without_namespaces <- function() {
  name <- paste0("nnmix", Sys.getpid())
  made <- nzchar(Sys.which("ip")) && system2("ip", c("netns", "add", name), stderr = FALSE) == 0
  if (made) {
    system2("ip", c("netns", "delete", name))
  }
  # It takes root, which CI cannot install.
  testthat::skip_if(!made, "network namespaces cannot be made")
}
