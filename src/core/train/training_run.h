#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "core/network/loss.h"
#include "core/train/callbacks.h"
#include "core/train/trainer.h"

namespace nnmix {

// Names the figures that Trainer gives, and puts them on the user's scale.
inline void add_logs(const Value& specification, const std::string& prefix,
                     const std::vector<double>& figures, Value& logs) {
  logs.add(prefix + "loss", figures[0] * specification["loss"]["unit"].number_or(1));
  for (Index i = 1, number = 0; i < length(figures); ++number) {
    const Value& metric = specification["metrics"].at(number);
    const bool ranks = metric["name"].text() == "auc";
    const double mean =
        ranks ? area_under_curve(&figures[i]) : figures[i] * metric["unit"].number_or(1);
    i += ranks ? 2 * kRankBins : 1;
    const bool root = metric["name"].text() == "root_mean_squared_error";
    logs.add(prefix + metric["label"].text(), root ? std::sqrt(mean) : mean);
  }
}

// One call of fit() or session_train(): epochs, validation, callbacks and the history.
template <class T>
class TrainingRun : public TrainingControl {
 public:
  // `validation` may be null.
  TrainingRun(Trainer<T>& trainer, const Value& specification, const Value& plan,
              const Task<T>& training, const Task<T>* validation, Host& host)
      : trainer_(trainer),
        specification_(specification),
        plan_(plan),
        training_(training),
        validation_(validation),
        host_(host) {
    for (const Value::Field& item : plan["callbacks"].items()) {
      callbacks_.push_back(make_callback(item.value, item.value["state"], length(callbacks_) + 1));
    }
  }

  // Returns `state`, `history` (a list of columns) and `callbacks` (their states).
  Value run() {
    const auto limit = [this](const char* name) {
      return plan_[name].is_null() ? Value::kLargestCount : plan_[name].count();
    };
    Index epochs_left = limit("epochs");
    const Index last_step = steps() + limit("steps");
    while (!stopped_ && epochs_left > 0 && steps() < last_step) {
      const Index before = steps();
      const bool ended = advance(steps_to_pause(last_step));
      epochs_left -= ended ? 1 : 0;
      record();
      for (const std::unique_ptr<Callback>& callback : callbacks_) {
        const Index every = callback->every_n_steps();
        if (every == 0 ? ended : steps() / every > before / every) callback->check(logs_, *this);
      }
    }
    for (const std::unique_ptr<Callback>& callback : callbacks_) callback->finish(*this);
    return result();
  }

  Index epoch() const override { return trainer_.progress().epochs; }
  Value weights() const override { return trainer_.network().weights().read(); }
  void set_weights(const Value& weights) override { trainer_.network().weights().write(weights); }
  double learning_rate() override { return optimizer().learning_rate(); }
  void set_learning_rate(double rate) override { optimizer().set_learning_rate(rate); }
  void stop() override { stopped_ = true; }

  Value ask_host(Index number, const Value& logs, bool with_state) override {
    Value event;
    event.add_count("callback", number).add_count("step", steps()).add("logs", logs);
    if (with_state) event.add("result", result());
    return host_.notify(event);
  }

 private:
  Index steps() const { return trainer_.progress().steps; }

  // The chief of a distributed fit has the host take its steps. Those come in whole rounds, which
  // may pass `most_steps`.
  bool advance(Index most_steps) {
    if (!plan_["chief"].flag()) return trainer_.advance(training_, most_steps, host_);
    Value event;
    event.add_count("wanted_steps", most_steps).add("result", result());
    trainer_.adopt(host_.notify(event));
    return trainer_.progress().cursor == 0;
  }

  Optimizer<T>& optimizer() {
    if (trainer_.optimizer() == nullptr) throw Error("L-BFGS has no learning rate to change.");
    return *trainer_.optimizer();
  }

  Index steps_to_pause(Index last_step) const {
    Index most = last_step - steps();
    for (const std::unique_ptr<Callback>& callback : callbacks_) {
      const Index every = callback->every_n_steps();
      if (every > 0) most = std::min(most, every - steps() % every);
    }
    return most;
  }

  // Gives the current epoch its line in the history, in place of any earlier one.
  void record() {
    logs_ = Value::list().add_count("epoch", epoch());
    std::vector<double> figures = trainer_.epoch_figures(training_, host_);
    figures[0] *= plan_["weight_unit"].number_or(1);
    add_logs(specification_, "", figures, logs_);
    if (validation_ != nullptr) {
      add_logs(specification_, "val_", trainer_.evaluate(*validation_, host_), logs_);
    }
    if (plan_["log_learning_rate"].flag()) logs_.add("learning_rate", learning_rate());
    if (epoch() != recorded_epoch_) history_.emplace_back();
    recorded_epoch_ = epoch();
    history_.back().clear();
    for (const Value::Field& field : logs_.items()) history_.back().push_back(field.value.number());
  }

  Value result() const {
    Value history = Value::list();
    for (Index j = 0; j < length(logs_.items()); ++j) {
      Value::Numbers column;
      for (const Value::Numbers& line : history_) column.push_back(line[j]);
      history.add(logs_.items()[j].name, Value(std::move(column)));
    }
    Value states = Value::list();
    for (const std::unique_ptr<Callback>& callback : callbacks_) states.append(callback->state());
    Value result;
    result.add("state", trainer_.state()).add("history", std::move(history));
    result.add("callbacks", std::move(states));
    return result;
  }

  Trainer<T>& trainer_;
  const Value& specification_;
  const Value& plan_;
  const Task<T>& training_;
  const Task<T>* validation_;
  Host& host_;
  std::vector<std::unique_ptr<Callback>> callbacks_;
  Value logs_;
  std::vector<Value::Numbers> history_;
  Index recorded_epoch_ = 0;
  bool stopped_ = false;
};

}  // namespace nnmix
