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
// so a later fork is safe. Only the thread that made a team may use it.
class Team {
 public:
  explicit Team(Index most_threads);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  // A round: jobs 0 to count - 1, each taken by the first thread that is free. Threads left without
  // a job help with the for_each() tasks of those still running. The owner gets every event and
  // every result, and however the call ends, no job is running afterwards.
  //
  // `width` is how many threads the jobs can keep busy. If that or the team's limit is one, or the
  // system gives no thread, they run on the caller's own.
  void run(Index count, Index width, const Job& job, Owner& owner);

  // Cancels any round and joins the threads. It is for a process that exits without unwinding.
  void stop();

 private:
  class Board;
  std::unique_ptr<Board> board_;
};

// One round, on a team of its own.
void run_jobs(Index count, Index threads, const Job& job, Owner& owner);

// Runs `work` on the calling thread, as job 0, and lets its errors through.
void run_here(const std::function<void(Host&)>& work, Owner& owner);

}  // namespace nnmix
