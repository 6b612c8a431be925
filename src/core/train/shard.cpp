#include "core/train/shard.h"

#include <array>
#include <cstring>

#include "core/base/float_mode.h"
#include "core/train/trainer.h"

namespace nnmix {
namespace {

template <class T>
class ShardIn : public Shard {
 public:
  ShardIn(const Value& job, Dataset data, const Engines& engines)
      : plan_(job["plan"]),
        data_(std::move(data)),
        rows_(plan_["rows"].is_null() ? all_rows(data_.x.rows)
                                      : plan_["rows"].row_numbers(data_.x.rows)),
        trainer_(job["specification"], job["state"], engines),
        inputs_(data_.x, job["specification"]["scaling"], engines.kernels.get<T>()),
        objective_(job["specification"], trainer_.network(), data_, plan_) {
    if (trainer_.optimizer() == nullptr) damaged("a shard has no mini-batch optimiser");
    inputs_.cache();
  }

  Value take_round(const Value& order, Host& host) override {
    const FloatMode mode;
    trainer_.network().weights().write(order["weights"]);
    trainer_.optimizer()->set_learning_rate(order["learning_rate"].number());
    const Task<T> task{inputs_,
                       objective_,
                       rows_,
                       static_cast<double>(rows_.size()),
                       plan_["batch_size"].count(1),
                       plan_["shuffle"].flag(),
                       from_zero_};
    const Progress& progress = trainer_.progress();
    Index steps = order["steps"].count(1);
    if (plan_["one_pass"].flag()) {
      const Index own = (length(rows_) + task.batch_size - 1) / task.batch_size;
      steps = std::clamp<Index>(own - order["position"].count(), 0, steps);
    }
    const Index last = progress.steps + steps;
    Value::Numbers tally(2 + objective_.metrics(), 0);
    while (progress.steps < last) {
      const Progress before = progress;
      trainer_.advance(task, last - progress.steps, host);
      for (std::size_t i = 0; i < tally.size(); ++i) {
        tally[i] += progress.tally[i] - (progress.epochs == before.epochs ? before.tally[i] : 0);
      }
    }
    Value result;
    result.add("state", trainer_.state(Detail::packed)).add("tally", Value(tally));
    return result.add_count("steps", steps);
  }

 private:
  Value plan_;
  Dataset data_;
  RowList rows_;
  bool from_zero_ = RowSpan(rows_).from_zero();
  Trainer<T> trainer_;
  Inputs<T> inputs_;
  Supervised<T> objective_;
};

template <class T>
Value average(const Value& arrays, const Value::Numbers& weights) {
  constexpr std::size_t kBlock = 1024;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::string mean(arrays.at(0).bytes().size(), 0);
  std::array<T, kBlock> values{};
  for (std::size_t at = 0; at < mean.size(); at += sizeof values) {
    const std::size_t bytes = std::min(sizeof values, mean.size() - at);
    // Departures from the first are averaged, so that a value which all share stays as it is.
    std::array<T, kBlock> first{};
    std::memcpy(first.data(), &arrays.at(0).bytes()[at], bytes);
    std::array<double, kBlock> sums{};
    for (Index j = 1; j < length(weights); ++j) {
      const std::string& array = arrays.at(j).bytes();
      if (array.size() != mean.size()) damaged("the shards' arrays differ in length");
      std::memcpy(values.data(), &array[at], bytes);
      const double share = weights[j] / total;
      for (std::size_t i = 0; i < kBlock; ++i) sums[i] += share * (double{values[i]} - first[i]);
    }
    for (std::size_t i = 0; i < kBlock; ++i) values[i] = static_cast<T>(first[i] + sums[i]);
    std::memcpy(&mean[at], values.data(), bytes);
  }
  return Value::raw(std::move(mean));
}

}  // namespace

std::unique_ptr<Shard> open_shard(const Value& job, Dataset data, const Engines& engines) {
  const FloatMode mode;
  if (job["specification"]["precision"].text() == "double") {
    return std::make_unique<ShardIn<double>>(job, std::move(data), engines);
  }
  return std::make_unique<ShardIn<float>>(job, std::move(data), engines);
}

Value average_packed(const Value& arrays, const Value::Numbers& weights, bool single) {
  const FloatMode mode;
  return single ? average<float>(arrays, weights) : average<double>(arrays, weights);
}

}  // namespace nnmix
