#pragma once

#include <functional>

#include "core/base/host.h"

namespace nnmix {

// The calling thread's part in a run: the only thread that may touch R. Any of these may throw,
// which cancels the run.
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

// Runs jobs 0 to count - 1, each taken by the first thread that is free. Threads left without a
// job help with the for_each() tasks of those still running. One thread means the caller's own.
// All threads have been joined by the time this returns or throws, so a later fork is safe.
void run_jobs(Index count, Index threads, const Job& job, Owner& owner);

// Runs `work` on the calling thread, as job 0, and lets its errors through.
void run_here(const std::function<void(Host&)>& work, Owner& owner);

}  // namespace nnmix
