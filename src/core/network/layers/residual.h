#pragma once

#include <algorithm>
#include <optional>

#include "core/network/layers/linear_map.h"
#include "core/network/sequence.h"

namespace nnmix {

// A block's output plus its input. With `project`, the input goes through a linear map of its own
// first: the skip-layer connections of net_mlp().
template <class T>
class Residual : public Layer<T> {
 public:
  Residual(const Value& layer, Sequence<T> block, const Shape& input, WeightLayout& layout)
      : Layer<T>(block.shape()), block_(std::move(block)), inputs_(size_of(input)) {
    if (layer["project"].flag()) {
      shortcut_.emplace(layer, inputs_, this->outputs(), layout, WeightBlock::Role::shortcut);
    } else if (this->shape() != input) {
      damaged("a residual block changes the shape of its input");
    }
  }

  const T* forward(const T* input, const Pass<T>& pass) override {
    const Index size = this->outputs() * pass.lanes;
    T* output = workspace(output_, size);
    if (shortcut_) {
      shortcut_->apply(input, output, pass);
    } else {
      std::copy_n(input, size, output);
    }
    pass.kernels.add_scaled(1, block_.forward(input, pass), output, size);
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    const Index size = this->outputs() * pass.lanes;
    if (shortcut_) shortcut_->weight_gradient(input, output_gradient, false, false, pass);
    if (!wanted) return block_.backward(output_gradient, false, pass);
    std::copy_n(output_gradient, size, workspace(block_gradient_, size));
    T* result = block_.backward(block_gradient_.data(), true, pass);
    if (shortcut_) {
      shortcut_->input_gradient(output_gradient, result, true, pass);
    } else {
      pass.kernels.add_scaled(1, output_gradient, result, size);
    }
    return result;
  }

 private:
  Sequence<T> block_;
  Index inputs_;
  std::optional<LinearMap<T>> shortcut_;
  Buffer<T> output_;
  Buffer<T> block_gradient_;
};

}  // namespace nnmix
