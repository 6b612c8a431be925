#pragma once

#include "core/base/value.h"

namespace nnmix {

constexpr double kHighestLogSpread = 12;

// A class's parameters besides those of its mean. Those that its family lacks are not read.
struct Variance {
  double log_spread = 0;
  double shape = 10;

  static Variance read(const Value& record) {
    const Variance initial;
    return {record["log_spread"].number_or(initial.log_spread),
            record["shape"].number_or(initial.shape)};
  }

  Value record() const { return Value().add("log_spread", log_spread).add("shape", shape); }
};

}  // namespace nnmix
