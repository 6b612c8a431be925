#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

namespace nnmix {

// A condition variable whose waiters stay awake for a moment before they sleep. Waking a core takes
// tens of microseconds, which is as long as many of a mixture's tasks. Call all three functions
// with the mutex held.
class WakefulSignal {
 public:
  void notify_one() {
    ++notices_;
    sleepers_.notify_one();
  }
  void notify_all() {
    ++notices_;
    sleepers_.notify_all();
  }

  // It may return when the notice was for another thread.
  void wait(std::unique_lock<std::mutex>& lock) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds kAwake{300};
    const std::uint64_t seen = notices_;
    lock.unlock();
    for (const Clock::time_point end = Clock::now() + kAwake; Clock::now() < end;) {
      if (notices_ != seen && lock.try_lock()) return;
      std::this_thread::yield();
    }
    lock.lock();
    if (notices_ == seen) sleepers_.wait(lock);
  }

 private:
  std::atomic<std::uint64_t> notices_{0};
  std::condition_variable sleepers_;
};

}  // namespace nnmix
