#pragma once

#include <memory>

#include "core/base/host.h"
#include "core/train/supervised.h"

namespace nnmix {

// One shard of a distributed fit: a live network that keeps its rows, its optimiser state and its
// random stream from round to round. For use by one thread at a time.
class Shard {
 public:
  virtual ~Shard() = default;

  // `order` holds the shared `weights`, the `learning_rate`, the `steps` to take and their
  // `position` in the epoch. The result holds the `steps` taken, the packed `state` after them, and
  // their `tally`: rows, then the sums of each figure.
  virtual Value take_round(const Value& order, Host& host) = 0;
};

// `job` holds `specification`, `state` and `plan`: `rows`, `batch_size`, `shuffle`, `class_weights`
// and `one_pass`, with which it rests once it has been through its rows in an epoch. What `data`
// views must outlive the shard.
std::unique_ptr<Shard> open_shard(const Value& job, Dataset data, const Engines& engines);

// The weighted mean of packed arrays, summed in their order and in double precision.
Value average_packed(const Value& arrays, const Value::Numbers& weights, bool single);

}  // namespace nnmix
