#include "core/train/callbacks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

namespace nnmix {
namespace {

// The best value of one figure so far, and the number of checks since.
class Monitor {
 public:
  Monitor(const Value& settings, const Value& state)
      : waited(state.is_null() ? 0 : state["waited"].count()),
        name_(settings["monitor"].text()),
        sign_(settings["mode"].text() == "max" ? -1 : 1),
        margin_(std::abs(settings["min_delta"].number_or(0))),
        best_(state["best"].number_or(sign_ * std::numeric_limits<double>::infinity())) {}

  bool beats(const Value& logs, double rival) const {
    return sign_ * logs[name_].number() + margin_ < sign_ * rival;
  }

  bool record(const Value& logs) {
    if (!beats(logs, best_)) return false;
    best_ = logs[name_].number();
    return true;
  }

  Value state() const {
    Value state;
    state.add("best", best_).add_count("waited", waited);
    return state;
  }

  Index waited;

 private:
  std::string name_;
  double sign_;
  double margin_;
  double best_;
};

class EarlyStopping : public Callback {
 public:
  EarlyStopping(const Value& settings, const Value& state)
      : Callback(settings),
        monitor_(settings, state),
        patience_(settings["patience"].count()),
        start_from_epoch_(settings["start_from_epoch"].count()),
        restore_(settings["restore_best_weights"].flag()),
        baseline_(settings["baseline"]),
        best_weights_(restore_ ? state["best_weights"] : Value()) {}

  void check(const Value& logs, TrainingControl& control) override {
    if (control.epoch() <= start_from_epoch_) return;
    ++monitor_.waited;
    const bool improved = monitor_.record(logs);
    if (restore_ && (improved || best_weights_.is_null())) best_weights_ = control.weights();
    if (improved) {
      if (baseline_.is_null() || monitor_.beats(logs, baseline_.number())) monitor_.waited = 0;
    } else if (monitor_.waited >= patience_) {
      control.stop();
      monitor_.waited = 0;  // a later call on this fit gets its full patience
    }
  }

  void finish(TrainingControl& control) override {
    if (!best_weights_.is_null()) control.set_weights(best_weights_);
  }

  Value state() const override { return monitor_.state().add("best_weights", best_weights_); }

 private:
  Monitor monitor_;
  Index patience_;
  Index start_from_epoch_;
  bool restore_;
  Value baseline_;
  Value best_weights_;
};

class ReduceOnPlateau : public Callback {
 public:
  ReduceOnPlateau(const Value& settings, const Value& state)
      : Callback(settings),
        monitor_(settings, state),
        patience_(settings["patience"].count()),
        cooldown_(settings["cooldown"].count()),
        cooling_(state.is_null() ? 0 : state["cooling"].count()),
        factor_(settings["factor"].number()),
        lowest_rate_(settings["min_lr"].number()) {}

  void check(const Value& logs, TrainingControl& control) override {
    if (cooling_ > 0) {
      --cooling_;
      monitor_.waited = 0;
    }
    if (monitor_.record(logs)) {
      monitor_.waited = 0;
    } else if (cooling_ == 0 && ++monitor_.waited >= patience_ &&
               control.learning_rate() > lowest_rate_) {
      control.set_learning_rate(std::max(control.learning_rate() * factor_, lowest_rate_));
      cooling_ = cooldown_;
      monitor_.waited = 0;
    }
  }

  Value state() const override { return monitor_.state().add_count("cooling", cooling_); }

 private:
  Monitor monitor_;
  Index patience_;
  Index cooldown_;
  Index cooling_;
  double factor_;
  double lowest_rate_;
};

// Checkpoints, logs and the user's own functions: the host does their work. With a `monitor`, it
// is asked only when that figure improves.
class HostCallback : public Callback {
 public:
  HostCallback(const Value& settings, const Value& state, Index number)
      : Callback(settings), number_(number), with_state_(settings["with_state"].flag()) {
    if (!settings["monitor"].is_null()) monitor_ = std::make_unique<Monitor>(settings, state);
  }

  void check(const Value& logs, TrainingControl& control) override {
    if (monitor_ && !monitor_->record(logs)) return;
    if (control.ask_host(number_, logs, with_state_)["stop"].flag()) control.stop();
  }

  Value state() const override { return monitor_ ? monitor_->state() : Value::list(); }

 private:
  Index number_;
  bool with_state_;
  std::unique_ptr<Monitor> monitor_;
};

}  // namespace

std::unique_ptr<Callback> make_callback(const Value& settings, const Value& state, Index number) {
  const std::string& type = settings["type"].text();
  if (type == "early_stopping") return std::make_unique<EarlyStopping>(settings, state);
  if (type == "reduce_lr_on_plateau") return std::make_unique<ReduceOnPlateau>(settings, state);
  return std::make_unique<HostCallback>(settings, state, number);
}

}  // namespace nnmix
