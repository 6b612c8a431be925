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

struct Letter {
  Index job;
  Value content;
  bool is_result;
};

struct Round {
  const Index count;
  const Job& job;
  std::atomic<bool> cancelled{false};
  Index next_job = 0;
  Index running = 0;
  std::deque<Letter> mail{};
  std::deque<Letter> answers{};
};

// What a team's threads have to do. One mutex guards all that is not atomic, here and in the round.
class Team::Board {
 public:
  explicit Board(Index most_threads) : most_threads_(most_threads) {}

  ~Board() { close(); }
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;

  void close() {
    {
      const Lock lock(mutex_);
      closed_ = true;
      if (posted_ != nullptr) posted_->cancelled = true;
      work_posted_.notify_all();
      answered_.notify_all();
    }
    threads_.clear();
  }

  // Returns false, having done nothing, if the round is to stay on the caller's thread.
  bool post(Round& round, Index width) {
    const Index wanted = std::min(width, most_threads_);
    if (wanted < 2) return false;
    const Lock lock(mutex_);
    while (length(threads_) < wanted) {
      if (threads_.emplace_back([this] { run_thread(); }).started()) continue;
      threads_.pop_back();
      break;
    }
    if (threads_.empty()) return false;
    posted_ = &round;
    work_posted_.notify_all();
    return true;
  }

  // Cancels what is left, and waits until none of the jobs is running.
  void withdraw(Round& round) {
    Lock lock(mutex_);
    round.cancelled = true;
    posted_ = nullptr;
    answered_.notify_all();
    mail_arrived_.wait(lock, [&round] { return round.running == 0; });
  }

  // The calling thread's loop, until the owner has been given every result.
  void serve(Round& round, Owner& owner) {
    Lock lock(mutex_, std::defer_lock);
    Clock::time_point next_tick = Clock::now() + kTick;
    for (Index delivered = 0; delivered < round.count;) {
      lock.lock();
      mail_arrived_.wait_until(lock, next_tick, [&round] { return !round.mail.empty(); });
      if (!round.mail.empty()) {
        const Letter letter = std::move(round.mail.front());
        round.mail.pop_front();
        lock.unlock();
        if (letter.is_result) {
          owner.finished(letter.job, letter.content);
          ++delivered;
        } else {
          Value answer = owner.notify(letter.job, letter.content);
          lock.lock();
          round.answers.push_back({letter.job, std::move(answer), false});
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
    JobHost(Board& board, Round& round, Index job) : board_(board), round_(round), job_(job) {}
    void poll() override {
      if (round_.cancelled.load(std::memory_order_relaxed)) throw Cancelled{};
    }
    void for_each(Index count, const std::function<void(Index)>& task) override {
      board_.share(count, task);
    }
    Value notify(const Value& event) override { return board_.ask(round_, job_, event); }

   private:
    Board& board_;
    Round& round_;
    Index job_;
  };

  void run_thread() {
    Lock lock(mutex_);
    while (!closed_) {
      if (posted_ != nullptr && posted_->next_job < posted_->count) {
        run_job(*posted_, lock);
      } else if (!task_sets_.empty()) {
        run_task(*task_sets_.front(), lock);
      } else {
        work_posted_.wait(lock);
      }
    }
  }

  void run_job(Round& round, Lock& lock) {
    const Index number = round.next_job++;
    ++round.running;
    lock.unlock();
    JobHost host(*this, round, number);
    Value result;
    try {
      result = attempt(round.job, number, host);
    } catch (...) {
      result = failure("The job was cancelled.", "");
    }
    lock.lock();
    round.mail.push_back({number, std::move(result), true});
    --round.running;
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

  Value ask(Round& round, Index job, const Value& event) {
    Lock lock(mutex_);
    round.mail.push_back({job, event, false});
    mail_arrived_.notify_one();
    while (!round.cancelled) {
      const auto answer = std::find_if(round.answers.begin(), round.answers.end(),
                                       [job](const Letter& letter) { return letter.job == job; });
      if (answer != round.answers.end()) {
        Value content = std::move(answer->content);
        round.answers.erase(answer);
        return content;
      }
      answered_.wait(lock);
    }
    throw Cancelled{};
  }

  const Index most_threads_;
  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable tasks_done_;
  std::condition_variable mail_arrived_;
  std::condition_variable answered_;
  bool closed_ = false;
  Round* posted_ = nullptr;
  std::list<TaskSet*> task_sets_;
  std::list<JoiningThread> threads_;
};

Team::Team(Index most_threads) : board_(std::make_unique<Board>(most_threads)) {}
Team::~Team() = default;

void Team::stop() { board_->close(); }

void Team::run(Index count, Index width, const Job& job, Owner& owner) {
  Round round{count, job};
  if (count > 0 && board_->post(round, width)) {
    const auto withdraw = [this](Round* posted) { board_->withdraw(*posted); };
    const std::unique_ptr<Round, decltype(withdraw)> guard(&round, withdraw);
    return board_->serve(round, owner);
  }
  for (Index number = 0; number < count; ++number) {
    owner.tick();
    CallerHost host(owner, number);
    owner.finished(number, attempt(job, number, host));
  }
}

void run_jobs(Index count, Index threads, const Job& job, Owner& owner) {
  Team(threads).run(count, threads, job, owner);
}

void run_here(const std::function<void(Host&)>& work, Owner& owner) {
  CallerHost host(owner, 0);
  work(host);
}

}  // namespace nnmix
