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
#include "parallel/wakeful_signal.h"

namespace nnmix {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;
constexpr std::chrono::milliseconds kTick{50};

// Unwinds a job whose round was cancelled. It is no std::exception, so attempt() lets it through.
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

}  // namespace

struct Round::Work {
  struct Letter {
    Index job;
    Value content;
    bool is_result;
  };

  Work(Index jobs, Index threads, Job body) : count(jobs), width(threads), job(std::move(body)) {}

  const Index count;
  const Index width;
  const Job job;
  bool on_threads = false;
  std::atomic<bool> cancelled{false};
  bool served = false;
  Index next_job = 0;
  Index running = 0;
  std::deque<Letter> mail;
  std::deque<Letter> answers;
};

// What a team's threads have to do. One mutex guards all that is not atomic, here and in the
// rounds.
class Team::Board {
 public:
  using Work = Round::Work;
  using Letter = Work::Letter;

  explicit Board(Index most_threads) : most_threads_(most_threads) {}

  ~Board() { close(); }
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;

  void close() {
    {
      const Lock lock(mutex_);
      closed_ = true;
      for (Work* work : posted_) work->cancelled = true;
      work_posted_.notify_all();
      answered_.notify_all();
    }
    threads_.clear();
  }

  // Returns false, having done nothing, if the work is to stay on the caller's thread.
  bool post(Work& work) {
    if (std::min(work.width, most_threads_) < 2) return false;
    const Lock lock(mutex_);
    Index wanted = work.width;
    for (const Work* other : posted_) wanted += other->width;
    while (length(threads_) < std::min(wanted, most_threads_)) {
      if (threads_.emplace_back([this] { run_thread(); }).started()) continue;
      threads_.pop_back();
      break;
    }
    if (threads_.empty()) return false;
    posted_.push_back(&work);
    work_posted_.notify_all();
    return true;
  }

  void withdraw(Work& work) {
    Lock lock(mutex_);
    work.cancelled = true;
    posted_.remove(&work);
    answered_.notify_all();
    mail_arrived_.wait(lock, [&work] { return work.running == 0; });
  }

  // The calling thread's loop, until the owner has been given every result.
  void serve(Work& work, Owner& owner) {
    Lock lock(mutex_);
    work.served = true;
    work_posted_.notify_all();
    lock.unlock();
    Clock::time_point next_tick = Clock::now() + kTick;
    for (Index delivered = 0; delivered < work.count;) {
      lock.lock();
      mail_arrived_.wait_until(lock, next_tick, [&work] { return !work.mail.empty(); });
      if (!work.mail.empty()) {
        const Letter letter = std::move(work.mail.front());
        work.mail.pop_front();
        lock.unlock();
        if (letter.is_result) {
          owner.finished(letter.job, letter.content);
          ++delivered;
        } else {
          Value answer = owner.notify(letter.job, letter.content);
          lock.lock();
          work.answers.push_back({letter.job, std::move(answer), false});
          answered_.notify_all();
        }
      }
      if (lock.owns_lock()) lock.unlock();
      if (Clock::now() < next_tick) continue;
      owner.tick();
      next_tick = Clock::now() + kTick;
    }
  }

 private:
  // The tasks of one for_each().
  struct TaskSet {
    const std::function<void(Index)>& task;
    std::vector<std::exception_ptr> errors;
    Index next = 0;
    Index done = 0;
  };

  class JobHost : public Host {
   public:
    JobHost(Board& board, Work& work, Index job) : board_(board), work_(work), job_(job) {}
    void poll() override {
      if (work_.cancelled.load(std::memory_order_relaxed)) throw Cancelled{};
    }
    void for_each(Index count, const std::function<void(Index)>& task) override {
      Index done = 0;
      for (; done < count && board_.give_way(work_); ++done) task(done);
      board_.share(count - done, [&](Index i) { task(done + i); });
    }
    Value notify(const Value& event) override { return board_.ask(work_, job_, event); }

   private:
    Board& board_;
    Work& work_;
    Index job_;
  };

  Work* with_waiting_job(bool served) const {
    for (Work* work : posted_) {
      const bool has_room = served || work->running + 1 < length(threads_);
      if (work->served == served && work->next_job < work->count && has_room) return work;
    }
    return nullptr;
  }

  // Runs a job or a task of the round that is being served. Returns false if none is waiting.
  bool run_awaited(Lock& lock) {
    if (Work* awaited = with_waiting_job(true)) {
      run_job(*awaited, lock);
      return true;
    }
    if (task_sets_.empty()) return false;
    run_task(*task_sets_.front(), lock);
    return true;
  }

  // Between its tasks, a job that began ahead lends its thread. Returns whether it is still ahead.
  bool give_way(const Work& work) {
    Lock lock(mutex_);
    while (!work.served && !work.cancelled && run_awaited(lock)) continue;
    return !work.served;
  }

  void run_thread() {
    Lock lock(mutex_);
    while (!closed_) {
      if (run_awaited(lock)) continue;
      if (Work* ahead = with_waiting_job(false)) {
        run_job(*ahead, lock);
      } else {
        work_posted_.wait(lock);
      }
    }
  }

  void run_job(Work& work, Lock& lock) {
    const Index number = work.next_job++;
    ++work.running;
    lock.unlock();
    JobHost host(*this, work, number);
    Value result;
    try {
      result = attempt(work.job, number, host);
    } catch (...) {
      result = failure("The job was cancelled.", "");
    }
    lock.lock();
    work.mail.push_back({number, std::move(result), true});
    --work.running;
    mail_arrived_.notify_one();
  }

  void run_task(TaskSet& set, Lock& lock) {
    const Index number = set.next++;
    if (set.next == length(set.errors)) task_sets_.remove(&set);
    lock.unlock();
    try {
      set.task(number);
    } catch (...) {
      set.errors[number] = std::current_exception();
    }
    lock.lock();
    if (++set.done == length(set.errors)) tasks_done_.notify_all();
  }

  // The poster works through its own set, so it finishes even if no one helps.
  void share(Index count, const std::function<void(Index)>& task) {
    if (count == 0) return;
    if (count == 1) return task(0);
    TaskSet set{task, std::vector<std::exception_ptr>(count)};
    Lock lock(mutex_);
    task_sets_.push_back(&set);
    for (Index helpers = 1; helpers < count; ++helpers) work_posted_.notify_one();
    while (set.next < count) run_task(set, lock);
    while (set.done < count) tasks_done_.wait(lock);
    for (const std::exception_ptr& error : set.errors) {
      if (error) std::rethrow_exception(error);
    }
  }

  Value ask(Work& work, Index job, const Value& event) {
    Lock lock(mutex_);
    work.mail.push_back({job, event, false});
    mail_arrived_.notify_one();
    while (!work.cancelled) {
      const auto answer = std::find_if(work.answers.begin(), work.answers.end(),
                                       [job](const Letter& letter) { return letter.job == job; });
      if (answer != work.answers.end()) {
        Value content = std::move(answer->content);
        work.answers.erase(answer);
        return content;
      }
      answered_.wait(lock);
    }
    throw Cancelled{};
  }

  const Index most_threads_;
  std::mutex mutex_;
  WakefulSignal work_posted_;
  WakefulSignal tasks_done_;
  std::condition_variable mail_arrived_;
  std::condition_variable answered_;
  bool closed_ = false;
  std::list<Work*> posted_;
  std::list<TaskSet*> task_sets_;
  std::list<JoiningThread> threads_;
};

Team::Team(Index most_threads) : board_(std::make_unique<Board>(most_threads)) {}
Team::~Team() = default;

void Team::stop() { board_->close(); }

Round::Round(Team& team, Index count, Index width, Job job)
    : board_(*team.board_), work_(std::make_unique<Work>(count, width, std::move(job))) {
  work_->on_threads = count > 0 && board_.post(*work_);
}

Round::~Round() { board_.withdraw(*work_); }

void Round::serve(Owner& owner) {
  if (work_->on_threads) return board_.serve(*work_, owner);
  for (Index number = 0; number < work_->count; ++number) {
    owner.tick();
    CallerHost host(owner, number);
    owner.finished(number, attempt(work_->job, number, host));
  }
}

void run_jobs(Index count, Index threads, const Job& job, Owner& owner) {
  Team team(threads);
  Round(team, count, threads, job).serve(owner);
}

void run_here(const std::function<void(Host&)>& work, Owner& owner) {
  CallerHost host(owner, 0);
  work(host);
}

}  // namespace nnmix
