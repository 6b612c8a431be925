#include "parallel/team.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <list>
#include <mutex>
#include <vector>

#include "core/base/float_mode.h"
#include "parallel/joining_thread.h"

namespace nnmix {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;
constexpr std::chrono::milliseconds kTick{50};

// Unwinds a job whose run was cancelled. It is no std::exception, so attempt() lets it through.
struct Cancelled {};

Value failure(const std::string& message, const std::string& kind) {
  Value result;
  result.add("error", Value(message)).add("kind", Value(kind));
  return result;
}

// A failing job leaves the others alone.
Value attempt(const Job& job, Index number, Host& host) {
  try {
    return job(number, host);
  } catch (const Error& error) {
    return failure(error.what(), error.kind());
  } catch (const std::bad_alloc&) {
    return failure("There is not enough memory for this network and batch size.", "memory");
  } catch (const std::exception& error) {
    return failure(error.what(), "");
  }
}

class CallerHost : public Host {
 public:
  CallerHost(Owner& owner, Index job) : owner_(owner), job_(job) {}

  void poll() override {
    if (Clock::now() < next_tick_) return;
    const FloatMode mode(FloatMode::Denormals::keep);
    owner_.tick();
    next_tick_ = Clock::now() + kTick;
  }
  void for_each(Index count, const std::function<void(Index)>& task) override {
    for (Index i = 0; i < count; ++i) task(i);
  }
  Value notify(const Value& event) override {
    const FloatMode mode(FloatMode::Denormals::keep);
    return owner_.notify(job_, event);
  }

 private:
  Owner& owner_;
  Index job_;
  Clock::time_point next_tick_ = Clock::now() + kTick;
};

// One mutex guards everything here but `cancelled_`.
class Team {
 public:
  Team(Index count, const Job& job) : count_(count), job_(job) {}

  // The body of each thread.
  void work() {
    Lock lock(mutex_);
    while (!cancelled_ && finished_ < count_) {
      if (next_job_ < count_) {
        run_job(next_job_++, lock);
      } else if (!batches_.empty()) {
        run_task(*batches_.front(), lock);
      } else {
        work_changed_.wait(lock);
      }
    }
  }

  // The calling thread's loop, until the owner has been given every result.
  void serve(Owner& owner) {
    Clock::time_point next_tick = Clock::now() + kTick;
    for (Index delivered = 0; delivered < count_;) {
      Lock lock(mutex_);
      mail_arrived_.wait_until(lock, next_tick, [this] { return !mail_.empty(); });
      if (!mail_.empty()) {
        const Letter letter = std::move(mail_.front());
        mail_.pop_front();
        lock.unlock();
        if (letter.is_result) {
          owner.finished(letter.job, letter.content);
          ++delivered;
        } else {
          Value answer = owner.notify(letter.job, letter.content);
          lock.lock();
          answers_.push_back({letter.job, std::move(answer), false});
          work_changed_.notify_all();
        }
      }
      if (lock.owns_lock()) lock.unlock();
      if (Clock::now() < next_tick) continue;
      owner.tick();
      next_tick = Clock::now() + kTick;
    }
  }

  void cancel() {
    const Lock lock(mutex_);
    cancelled_ = true;
    work_changed_.notify_all();
  }

 private:
  struct Letter {
    Index job;
    Value content;
    bool is_result;
  };

  // The tasks of one for_each().
  struct Batch {
    const std::function<void(Index)>& task;
    std::vector<std::exception_ptr> errors;
    Index next = 0;
    Index done = 0;
  };

  class JobHost : public Host {
   public:
    JobHost(Team& team, Index job) : team_(team), job_(job) {}
    void poll() override {
      if (team_.cancelled_.load(std::memory_order_relaxed)) throw Cancelled{};
    }
    void for_each(Index count, const std::function<void(Index)>& task) override {
      team_.share(count, task);
    }
    Value notify(const Value& event) override { return team_.ask(job_, event); }

   private:
    Team& team_;
    Index job_;
  };

  void run_job(Index number, Lock& lock) {
    lock.unlock();
    JobHost host(*this, number);
    Value result;
    try {
      result = attempt(job_, number, host);
    } catch (...) {
      result = failure("The job was cancelled.", "");
    }
    lock.lock();
    mail_.push_back({number, std::move(result), true});
    mail_arrived_.notify_one();
    if (++finished_ == count_) work_changed_.notify_all();
  }

  void run_task(Batch& batch, Lock& lock) {
    const Index number = batch.next++;
    if (batch.next == length(batch.errors)) batches_.remove(&batch);
    lock.unlock();
    try {
      batch.task(number);
    } catch (...) {
      batch.errors[number] = std::current_exception();
    }
    lock.lock();
    if (++batch.done == length(batch.errors)) batch_done_.notify_all();
  }

  // The poster works through its own batch, so it finishes even if no one helps.
  void share(Index count, const std::function<void(Index)>& task) {
    if (count == 0) return;
    Batch batch{task, std::vector<std::exception_ptr>(count)};
    Lock lock(mutex_);
    batches_.push_back(&batch);
    for (Index helpers = 1; helpers < count; ++helpers) work_changed_.notify_one();
    while (batch.next < count) run_task(batch, lock);
    batch_done_.wait(lock, [&] { return batch.done == count; });
    for (const std::exception_ptr& error : batch.errors) {
      if (error) std::rethrow_exception(error);
    }
  }

  Value ask(Index job, const Value& event) {
    Lock lock(mutex_);
    mail_.push_back({job, event, false});
    mail_arrived_.notify_one();
    while (!cancelled_) {
      const auto answer = std::find_if(answers_.begin(), answers_.end(),
                                       [job](const Letter& letter) { return letter.job == job; });
      if (answer != answers_.end()) {
        Value content = std::move(answer->content);
        answers_.erase(answer);
        return content;
      }
      work_changed_.wait(lock);
    }
    throw Cancelled{};
  }

  const Index count_;
  const Job& job_;
  std::mutex mutex_;
  std::condition_variable work_changed_;
  std::condition_variable batch_done_;
  std::condition_variable mail_arrived_;
  std::atomic<bool> cancelled_{false};
  Index next_job_ = 0;
  Index finished_ = 0;
  std::list<Batch*> batches_;
  std::deque<Letter> mail_;
  std::deque<Letter> answers_;
};

// Returns false, having done nothing, if the system gave no thread.
bool run_on_threads(Index count, Index threads, const Job& job, Owner& owner) {
  Team team(count, job);
  std::list<JoiningThread> running;
  try {
    for (Index i = 0; i < threads; ++i) {
      if (running.emplace_back([&team] { team.work(); }).started()) continue;
      if (i == 0) return false;
      break;
    }
    team.serve(owner);
  } catch (...) {
    team.cancel();
    throw;
  }
  return true;
}

}  // namespace

void run_jobs(Index count, Index threads, const Job& job, Owner& owner) {
  if (count == 0 || (threads > 1 && run_on_threads(count, threads, job, owner))) return;
  for (Index number = 0; number < count; ++number) {
    owner.tick();
    CallerHost host(owner, number);
    owner.finished(number, attempt(job, number, host));
  }
}

void run_here(const std::function<void(Host&)>& work, Owner& owner) {
  CallerHost host(owner, 0);
  work(host);
}

}  // namespace nnmix
