#pragma once

#include <algorithm>
#include <cmath>

#include "core/network/sequence.h"

namespace nnmix {

// The penalty of net_mlp(), on the scale of the loss summed over rows: `ridge` times the sum of the
// squared kernel weights, plus `lasso` times the sum of the sizes of those in the first layer.
struct Shrinkage {
  double ridge;
  double lasso;

  // The lasso's corner is rounded over this width, so that L-BFGS can work with it.
  static constexpr double kRounding = 0.03;

  explicit Shrinkage(const Value& value)
      : ridge(value["ridge"].number_or(0)), lasso(value["lasso"].number_or(0)) {}
};

// Layers and their weights.
template <class T>
class Network {
 public:
  Network(const Value& specification, const Kernels<T>& kernels)
      : kernels_(kernels),
        inputs_(size_of(read_shape(specification["input_shape"]))),
        layers_(specification["layers"], read_shape(specification["input_shape"]), layout_),
        outputs_(size_of(layers_.shape())),
        shrinkage_(specification["shrinkage"]) {}

  const Kernels<T>& kernels() const { return kernels_; }
  const WeightLayout& layout() const { return layout_; }
  Sequence<T>& layers() { return layers_; }
  const Sequence<T>& layers() const { return layers_; }
  Index inputs() const { return inputs_; }
  Index outputs() const { return outputs_; }

  Buffer<T>& weights() { return weights_; }
  const Buffer<T>& weights() const { return weights_; }
  void set_weights(const Value& weights) {
    const Value::Numbers& numbers = weights.numbers(layout_.size());
    weights_.assign(numbers.begin(), numbers.end());
  }

  // How many rows to take at once when the size of the batch is ours to choose.
  Index block_rows() const {
    constexpr Index kNumbersInBlock = 1 << 18;
    return std::clamp<Index>(padded(kNumbersInBlock / layers_.widest()), kLaneGroup, 128);
  }

  Pass<T> pass(Index rows, T* gradient = nullptr, Random* random = nullptr) {
    return {kernels_, rows, padded(rows), weights_.data(), gradient, random};
  }

  // The penalty that goes with the mean loss over `total_rows`. Adds its gradient, unless null.
  double penalty(double total_rows, T* gradient) {
    double sum = 0;
    double lasso = shrinkage_.lasso / total_rows;
    for (const WeightBlock& block : layout_.blocks()) {
      const T* weights = weights_.data() + block.offset;
      T* slope = gradient == nullptr ? nullptr : gradient + block.offset;
      double l2 = block.l2;
      if (block.role != WeightBlock::Role::other) {
        l2 += shrinkage_.ridge / total_rows;
        sum += absolute_penalty(lasso, Shrinkage::kRounding, block.size, weights, slope);
        lasso = 0;
      }
      sum += absolute_penalty(block.l1, 0, block.size, weights, slope);
      if (l2 == 0) continue;
      sum += l2 * kernels_.dot(weights, weights, block.size);
      if (slope != nullptr) kernels_.add_scaled(static_cast<T>(2 * l2), weights, slope, block.size);
    }
    return sum;
  }

 private:
  // strength * sum(sqrt(w^2 + rounding^2) - rounding)
  static double absolute_penalty(double strength, double rounding, Index size, const T* weights,
                                 T* slope) {
    if (strength == 0) return 0;
    const auto floor = static_cast<T>(rounding * rounding);
    double sum = 0;
    for (Index i = 0; i < size; ++i) {
      const T magnitude = std::sqrt(weights[i] * weights[i] + floor);
      sum += magnitude - rounding;
      if (slope != nullptr && magnitude > 0) {
        slope[i] += static_cast<T>(strength) * weights[i] / magnitude;
      }
    }
    return strength * sum;
  }

  const Kernels<T>& kernels_;
  WeightLayout layout_;
  Index inputs_;
  Sequence<T> layers_;
  Index outputs_;
  Shrinkage shrinkage_;
  Buffer<T> weights_;
};

}  // namespace nnmix
