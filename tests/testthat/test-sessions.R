shaped_network <- function() replace(toy_network(), "input_shape", list(4L))

test_that("a session trains as fit() does, and its snapshot is that fit", {
  data <- toy_data()
  session <- session_open(shaped_network(), seed = 1)
  session_train(session, data$x, data$y, epochs = 2)
  session_train(session, data$x, data$y)
  model <- fit(shaped_network(), data$x, data$y, epochs = 3, seed = 1)
  expect_identical(session_snapshot(session), model)
  expect_identical(predict(session, data$x), predict(model, data$x))
  expect_identical(evaluate(session, data$x, data$y), evaluate(model, data$x, data$y))

  reopened <- session_open(model)
  expect_identical(session_step(reopened, data$x, data$y), session_step(session, data$x, data$y))
  expect_identical(get_weights(reopened), get_weights(session))
  set_weights(session, get_weights(model))
  expect_identical(predict(session, data$x), predict(model, data$x))
})

test_that("a session is refused once closed, saved or forked, and in its own callback", {
  skip_without_unix()
  messages <- in_subprocess(network = shaped_network(), {
    library(nnmix)
    data <- toy_data()
    session <- session_open(network)
    use <- function(session) conditionMessage(caught(predict(session, data$x))$value)
    inside <- NULL
    session_train(
      session,
      data$x,
      data$y,
      callbacks = callback_lambda(function(...) inside <<- use(session))
    )
    messages <- c(
      inside,
      use(unserialize(serialize(session, NULL))),
      unlist(parallel::mclapply(1:2, function(i) use(session), mc.cores = 2))
    )
    session_close(session)
    session_close(session)
    c(messages, use(session))
  })
  expect_length(messages, 5)
  expect_match(messages, "session_snapshot()", fixed = TRUE)
})

test_that("every batch is checked, and a refused one changes nothing", {
  network <- compile(
    layer_dense(net_sequential(2), 3, "softmax"),
    loss = "sparse_categorical_crossentropy"
  )
  session <- session_open(network, seed = 1)
  x <- diag(2)
  session_step(session, x, 0:1)
  before <- session_snapshot(session)
  expect_refusal(session_step(session, x, 2:3), "from 0 to 2")
  expect_refusal(session_step(session, x / 0, 0:1), "`x`")
  expect_refusal(session_step(session, diag(3), c("a", "b", "c")), "shape")
  expect_identical(session_snapshot(session), before)
})
