serial <- cluster_work(1)

test_that("a socket cluster gives the serial results", {
  expect_identical(
    serial,
    in_subprocess({
      cluster <- parallel::makeCluster(3)
      on.exit(parallel::stopCluster(cluster))
      cluster_work(cluster)
    })
  )
})

test_that("a mirai cluster does", {
  skip_without("mirai")
  expect_identical(
    serial,
    in_subprocess({
      cluster <- mirai::make_cluster(3)
      on.exit(mirai::stop_cluster(cluster))
      cluster_work(cluster)
    })
  )
})

test_that("an MPI cluster does", {
  skip_without("Rmpi", "snow")
  skip_unless(nzchar(Sys.which("mpirun")), "mpirun")
  files <- file.path(withr::local_tempdir(), c("helpers.rds", "result.rds", "chief.R"))
  saveRDS(lapply(mget(shared_helpers, inherits = TRUE), `environment<-`, globalenv()), files[1])
  chief <- bquote({
    list2env(readRDS(.(files[1])), globalenv())
    cluster <- snow::getMPIcluster()
    saveRDS(cluster_work(cluster), .(files[2]))
    parallel::stopCluster(cluster)
  })
  writeLines(deparse(chief), files[3])
  loopback <- paste(
    "--mca",
    c("btl self,tcp", paste0(c("btl", "oob"), "_tcp_if_include lo")),
    collapse = " "
  )
  options <- paste(
    "--allow-run-as-root --oversubscribe --mca pml ob1 --mca mpi_yield_when_idle 1 -n 3",
    loopback
  )
  command <- c("sh", system.file("RMPISNOW", package = "snow"), "--no-save --no-echo -f", files[3])
  system2("mpirun", c(options, command), stdout = FALSE, stderr = FALSE, timeout = 120)
  expect_identical(readRDS(files[2]), serial)
})

test_that("doFuture over future.batchtools does", {
  skip_without("doFuture", "future.batchtools")
  results <- in_subprocess(.timeout = 400, {
    setwd(tempdir())
    doFuture::registerDoFuture()
    future::plan(future.batchtools::batchtools_local)
    data <- toy_data(1000)
    list(
      nnmix::fit_many(toy_network(), data$x, data$y, seed = 1:5, workers = "foreach"),
      toy_mixture(workers = "foreach")
    )
  })
  expect_identical(results, serial[1:2])
})

test_that("a distributed fit is the same on foreach's workers", {
  expect_identical(
    serial[[5]],
    in_subprocess({
      doParallel::registerDoParallel(2)
      replace(toy_distributed(workers = "foreach", seed = 1), "workers", NULL)
    })
  )
})
