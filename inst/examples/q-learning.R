# Q-learning balances a pole on a cart. Workers collect episodes from the current weights, and one
# session learns from a replay buffer, with a target network. Source this file, then:
# > doParallel::registerDoParallel(2)
# > agent <- learn_to_balance()
# > c(learnt = mean_return(agent), random = mean_return(agent, exploration = 1))

library(nnmix)
library(foreach)

#' One fiftieth of a second, by the equations of Barto, Sutton and Anderson (1983)
#' @param state A numeric vector: position, speed, the pole's angle, and its rate of turn.
#' @param action 1 to push left, 2 to push right.
move_cart <- function(state, action) {
  angle <- state[3]
  push <- (c(-10, 10)[action] + 0.05 * state[4]^2 * sin(angle)) / 1.1
  turn <- (9.8 * sin(angle) - cos(angle) * push) / (0.5 * (4 / 3 - 0.1 * cos(angle)^2 / 1.1))
  state + 0.02 * c(state[2], push - 0.05 * turn * cos(angle) / 1.1, state[4], turn)
}

# Brings each of the state's values to about the range -1 to 1.
state_scale <- c(2.4, 2, 0.21, 2)

#' Play until the pole falls, or for 200 steps
#' @param agent A fit.
#' @param exploration A number: the chance of a random action.
#' @param seed A whole number. It makes the episode the same in any worker.
#' @return A matrix with a row a step: state (1:4), action (5), next state (6:9), fell (10).
play_episode <- function(agent, exploration, seed) {
  set.seed(seed, kind = "Mersenne-Twister")
  session <- session_open(agent)
  on.exit(session_close(session))
  state <- runif(4, -0.05, 0.05)
  steps <- matrix(0, 200, 10)
  for (step in 1:200) {
    seen <- state / state_scale
    action <- if (runif(1) < exploration) sample(2, 1) else which.max(predict(session, seen))
    state <- move_cart(state, action)
    fell <- abs(state[1]) > 2.4 || abs(state[3]) > 0.21
    steps[step, ] <- c(seen, action, state / state_scale, fell)
    if (fell) break
  }
  steps[seq_len(step), , drop = FALSE]
}

#' @inheritParams play_episode
#' @param seeds An integer vector: one for each episode.
play_episodes <- function(agent, exploration, seeds) {
  seed <- NULL
  needed <- c("play_episode", "move_cart", "state_scale")
  foreach(seed = seeds, .packages = "nnmix", .export = needed) %dopar%
    {
      play_episode(agent, exploration, seed)
    }
}

mean_return <- function(agent, exploration = 0, seeds = -(1:20)) {
  mean(vapply(play_episodes(agent, exploration, seeds), nrow, 0L))
}

#' @param rounds A whole number: turns of collecting and learning.
#' @param seed A whole number.
#' @return A fit that gives the value of each action.
learn_to_balance <- function(rounds = 40, seed = 1) {
  learner <- net_sequential(input_shape = 4) |>
    layer_dense(64, activation = "relu") |>
    layer_dense(64, activation = "relu") |>
    layer_dense(2) |>
    compile(optimizer_adam(0.001), "huber") |>
    session_open(seed = seed)
  on.exit(session_close(learner))
  replay <- NULL
  for (round in seq_len(rounds)) {
    # The snapshot is both what the workers play with and this round's target network.
    target <- session_snapshot(learner)
    episodes <- play_episodes(target, max(0.1, 1 - round / 20), 1000 * seed + 8 * round + 1:8)
    replay <- tail(do.call(rbind, c(list(replay), episodes)), 20000)
    future <- predict(target, replay[, 6:9])
    goals <- 0.1 + 0.95 * (1 - replay[, 10]) * pmax(future[, 1], future[, 2])
    set.seed(seed + round, kind = "Mersenne-Twister")
    for (step in 1:200) {
      batch <- sample(nrow(replay), 64, replace = TRUE)
      values <- predict(learner, replay[batch, 1:4])
      values[cbind(1:64, replay[batch, 5])] <- goals[batch]
      session_step(learner, replay[batch, 1:4], values)
    }
  }
  session_snapshot(learner)
}
