#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "core/network/loss.h"
#include "core/train/inputs.h"
#include "core/train/objective.h"

namespace nnmix {

// Rows to learn from or to score. `weights` may be empty.
struct Dataset {
  MatrixView x;
  MatrixView y;
  MatrixView weights;
};

// A compiled network's loss and metrics. As in Keras, sample weights scale each row's loss, and
// leave the divisor and the metrics alone. Training's `plan` may add `class_weights`, and a
// `weight_unit` that divides every row's weight.
template <class T>
class Supervised : public Objective<T> {
 public:
  Supervised(const Value& specification, const Network<T>& network, const Dataset& data,
             const Value& plan = Value())
      : outputs_(network.outputs()),
        custom_loss_(network.custom_loss()),
        targets_(data.y, specification["response_scaling"], network.kernels()),
        weights_(data.weights),
        class_weights_(plan["class_weights"]),
        weight_unit_(plan["weight_unit"].number_or(1)) {
    const bool sparse = data.y.columns != outputs_;
    const std::string& activation = network.structure().last_activation();
    if (custom_loss_ == nullptr) loss_.emplace(specification["loss"], outputs_, sparse, activation);
    for (const Value::Field& metric : specification["metrics"].items()) {
      metrics_.emplace_back(metric.value, outputs_, sparse, activation);
    }
    if (sparse && data.y.columns != 1 && (loss_ || !metrics_.empty())) {
      throw Error("The response has the wrong number of columns for the network.");
    }
    if (data.y.rows != data.x.rows || (!weights_.empty() && weights_.rows != data.x.rows)) {
      throw Error("The predictors, response and weights differ in their number of rows.");
    }
  }

  bool on_link_scale() const override { return loss_ && loss_->skips_activation(); }

  double evaluate(const T* output, RowSpan rows, const Pass<T>& pass, double scale,
                  T* gradient) override {
    targets_.gather(rows, workspace(batch_targets_, targets_.columns() * pass.lanes));
    T* values = workspace(values_, pass.lanes);
    if (loss_) {
      loss_->evaluate(output, batch_targets_.data(), pass, values, gradient);
    } else {
      custom_loss_->evaluate(output, batch_targets_.data(), targets_.columns(), !weights_.empty(),
                             pass, values, gradient);
    }
    const bool weighted = !weights_.empty() || !class_weights_.is_null() || weight_unit_ != 1;
    T* factors = weighted ? workspace(factors_, pass.lanes) : nullptr;
    double sum = weighted ? 0 : total(values, rows.count);
    for (Index i = 0; weighted && i < rows.count; ++i) {
      double weight = weights_.empty() ? 1 : weights_.at(rows[i], 0);
      if (!class_weights_.is_null()) weight *= class_weights_.numbers().at(label_of(i, pass));
      weight /= weight_unit_;
      sum += weight * values[i];
      factors[i] = static_cast<T>(weight * scale);
    }
    for (T* line = gradient; line < gradient + outputs_ * pass.lanes; line += pass.lanes) {
      if (weighted) {
        pass.kernels.multiply(line, factors, line, rows.count);
      } else {
        pass.kernels.affine(static_cast<T>(scale), 0, line, line, rows.count);
      }
      std::fill(line + rows.count, line + pass.lanes, T(0));
    }
    return sum;
  }

  Inputs<T>& targets() { return targets_; }
  void prefetch(RowSpan rows) const override { targets_.prefetch(rows); }

  Index metrics() const override {
    Index figures = 0;
    for (const Loss<T>& metric : metrics_) figures += metric.figures();
    return figures;
  }

  void measure(Network<T>& network, const T* output, const Pass<T>& pass, double* sums) override {
    if (metrics_.empty()) return;
    const T* activated = on_link_scale() ? network.layers().activate(pass) : output;
    T* unused = workspace(unused_slopes_, outputs_ * pass.lanes);
    for (Loss<T>& metric : metrics_) {
      const T* input = metric.skips_activation() ? network.layers().link(pass) : activated;
      metric.evaluate(input, batch_targets_.data(), pass, values_.data(), unused);
      if (metric.figures() == 1) *sums += total(values_.data(), pass.rows);
      if (metric.figures() > 1) metric.count_ranks(input, batch_targets_.data(), pass, sums);
      sums += metric.figures();
    }
  }

 private:
  // In double precision, and in four sums that do not wait for one another.
  static double total(const T* values, Index count) {
    std::array<double, 4> sums{};
    Index i = 0;
    for (; i + 4 <= count; i += 4) {
      for (Index j = 0; j < 4; ++j) sums[j] += values[i + j];
    }
    for (; i < count; ++i) sums[0] += values[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  Index label_of(Index lane, const Pass<T>& pass) const {
    const T* targets = batch_targets_.data() + lane;
    if (targets_.columns() == 1) return std::lround(*targets);
    Index label = 0;
    for (Index j = 1; j < outputs_; ++j) {
      if (targets[j * pass.lanes] > targets[label * pass.lanes]) label = j;
    }
    return label;
  }

  Index outputs_;
  CustomLoss<T>* custom_loss_;
  std::optional<Loss<T>> loss_;  // unless there is that
  std::vector<Loss<T>> metrics_;
  Inputs<T> targets_;
  const MatrixView& weights_;
  Value class_weights_;
  double weight_unit_;
  Buffer<T> batch_targets_;
  Buffer<T> values_;
  Buffer<T> factors_;
  Buffer<T> unused_slopes_;
};

}  // namespace nnmix
