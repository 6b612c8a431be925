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

  ~JoiningThread() { thread_.join(); }
  JoiningThread(const JoiningThread&) = delete;
  JoiningThread& operator=(const JoiningThread&) = delete;

 private:
  std::function<void()> body_;
  tthread::thread thread_;
};

}  // namespace nnmix
