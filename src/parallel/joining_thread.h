#pragma once

#include <tthread/tinythread.h>

#include <functional>
#include <utility>

namespace nnmix {

// One of RcppParallel's TinyThread threads, joined on destruction. TinyThread keeps no pool, which
// is what makes a later fork safe; RcppParallel's TBB backend does.
class JoiningThread {
 public:
  // `body` must not throw.
  explicit JoiningThread(std::function<void()> body)
      : body_(std::move(body)),
        thread_([](void* self) { static_cast<JoiningThread*>(self)->body_(); }, this) {}

  // The system may refuse a thread.
  bool started() { return thread_.native_handle() != tthread::thread::native_handle_type{}; }

  // TinyThread's own join() skips a thread that has already ended, and so leaks its stack.
  ~JoiningThread() {
    if (!started()) return;
#ifdef _WIN32
    WaitForSingleObject(thread_.native_handle(), INFINITE);
    CloseHandle(thread_.native_handle());
#else
    pthread_join(thread_.native_handle(), nullptr);
#endif
  }

  JoiningThread(const JoiningThread&) = delete;
  JoiningThread& operator=(const JoiningThread&) = delete;

 private:
  std::function<void()> body_;
  tthread::thread thread_;
};

}  // namespace nnmix
