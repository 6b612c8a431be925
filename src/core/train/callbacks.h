#pragma once

#include <memory>
#include <vector>

#include "core/base/value.h"

namespace nnmix {

// What a callback may see and do while training waits for it.
class TrainingControl {
 public:
  virtual ~TrainingControl() = default;
  virtual Index epoch() const = 0;
  virtual Value weights() const = 0;
  virtual void set_weights(const Value& weights) = 0;
  virtual double learning_rate() = 0;
  virtual void set_learning_rate(double rate) = 0;
  virtual void stop() = 0;
  // Has the host run its own part of callback `number`, given the state so far if `with_state`.
  virtual Value ask_host(Index number, const Value& logs, bool with_state) = 0;
};

class Callback {
 public:
  explicit Callback(const Value& settings)
      : every_n_steps_(settings["every_n_steps"].is_null() ? 0
                                                           : settings["every_n_steps"].count(1)) {}
  virtual ~Callback() = default;

  // 0 means after each epoch.
  Index every_n_steps() const { return every_n_steps_; }

  // `logs` is a list of named figures: `loss`, the metrics, and their `val_` twins.
  virtual void check(const Value& logs, TrainingControl& control) = 0;
  virtual void finish(TrainingControl& /*control*/) {}
  virtual Value state() const { return Value::list(); }

 private:
  Index every_n_steps_;
};

// `state` is what an earlier callback of the same kind left, or null.
std::unique_ptr<Callback> make_callback(const Value& settings, const Value& state, Index number);

}  // namespace nnmix
