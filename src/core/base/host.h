#pragma once

#include <functional>

#include "core/base/value.h"

namespace nnmix {

// All that the core asks of whoever runs it. No result may depend on how these are carried out.
class Host {
 public:
  virtual ~Host() = default;

  // Called often during long work. It throws if the work is to be abandoned.
  virtual void poll() = 0;

  // Runs task(0) to task(count - 1), which share nothing that they write, perhaps side by side.
  // If any throws, the exception with the lowest index is rethrown once none is running. A task may
  // itself call for_each().
  virtual void for_each(Index count, const std::function<void(Index)>& task) = 0;

  // Hands an event to the caller's own code, and waits for its answer.
  virtual Value notify(const Value& event) = 0;
};

}  // namespace nnmix
