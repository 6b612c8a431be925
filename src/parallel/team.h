#pragma once

#include <functional>
#include <memory>

#include "core/base/host.h"

namespace nnmix {

// The calling thread's part in a round: the only thread that may touch R. Any of these may throw,
// which cancels the round.
class Owner {
 public:
  virtual ~Owner() = default;
  // Called about twenty times a second, to look for interrupts.
  virtual void tick() = 0;
  virtual Value notify(Index job, const Value& event) = 0;
  // `result` is the job's own, or a list with `error` and `kind`.
  virtual void finished(Index job, const Value& result) = 0;
};

using Job = std::function<Value(Index job, Host& host)>;

// Up to some number of threads, started as rounds need them. They are joined when it is destroyed,
// so a later fork is safe. Only the thread that made a team may use it and its rounds.
class Team {
 public:
  explicit Team(Index most_threads);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  // Cancels every round and joins the threads. It is for a process that exits without unwinding: no
  // round may be served afterwards.
  void stop();

 private:
  friend class Round;
  class Board;
  std::unique_ptr<Board> board_;
};

// Jobs 0 to count - 1, each taken by the first of the team's threads that is free. Threads left
// without a job help with the for_each() tasks of those still running.
//
// The jobs begin at once. But until a round is served, it gives way to the one that is, before each
// of its jobs and tasks, and leaves a core to the owner.
class Round {
 public:
  // `width` is how many threads the jobs can keep busy. If that or the team's limit is one, or the
  // system gives no thread, serve() runs them on the caller's own. `team` must outlive the round.
  Round(Team& team, Index count, Index width, Job job);
  // Cancels what is left, and waits until none of the jobs is running.
  ~Round();
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;

  // Gives the owner every event and every result. Call it once.
  void serve(Owner& owner);

  struct Work;

 private:
  Team::Board& board_;
  std::unique_ptr<Work> work_;
};

// One round, on a team of its own.
void run_jobs(Index count, Index threads, const Job& job, Owner& owner);

// Runs `work` on the calling thread, as job 0, and lets its errors through.
void run_here(const std::function<void(Host&)>& work, Owner& owner);

}  // namespace nnmix
