#pragma once

#include <algorithm>
#include <vector>

#include "core/network/layer.h"

namespace nnmix {

// Where a layer's kernel and its bias, if it has one, lie among the weights.
struct KernelAndBias {
  // `window` is the number of pixels that share the inputs, for Keras's count of the fan-out.
  KernelAndBias(const Value& layer, Index inputs, Index outputs, Index window, WeightLayout& layout,
                WeightBlock::Role role = WeightBlock::Role::kernel) {
    WeightBlock block;
    block.size = checked_product(inputs, outputs);
    block.fan_in = inputs;
    block.fan_out = outputs * window;
    block.role = role;
    kernel = layout.add(layer, "kernel", block);
    if (layer["use_bias"].flag()) {
      block.size = block.fan_in = block.fan_out = outputs;
      block.role = WeightBlock::Role::other;
      bias = layout.add(layer, "bias", block);
    }
  }

  template <class T>
  T* bias_in(T* weights) const {
    return bias < 0 ? nullptr : weights + bias;
  }

  Index kernel = 0;
  Index bias = -1;
};

// y = W'x + b and its gradients.
template <class T>
class LinearMap {
 public:
  LinearMap(const Value& layer, Index inputs, Index outputs, WeightLayout& layout,
            WeightBlock::Role role = WeightBlock::Role::kernel)
      : inputs_(inputs), outputs_(outputs), at_(layer, inputs, outputs, 1, layout, role) {}

  Index inputs() const { return inputs_; }

  void apply(const T* x, T* y, const Pass<T>& pass, bool rectify = false) const {
    pass.kernels.product({outputs_, pass.lanes, inputs_, pass.weights + at_.kernel, inputs_, 1, x,
                          pass.lanes, y, pass.lanes, at_.bias_in(pass.weights), false, rectify});
  }

  void input_gradient(const T* dy, T* dx, bool accumulate, const Pass<T>& pass) const {
    pass.kernels.product({inputs_, pass.lanes, outputs_, pass.weights + at_.kernel, 1, inputs_, dy,
                          pass.lanes, dx, pass.lanes, nullptr, accumulate});
  }

  // `last` says that nothing more will read the weights in this step.
  void weight_gradient(const T* x, const T* dy, bool accumulate, bool last, const Pass<T>& pass) {
    T* gradient = pass.gradient + at_.kernel;
    if (prefers_dots(pass)) {
      pass.kernels.dots({outputs_, inputs_, pass.lanes, dy, x, gradient, inputs_, accumulate});
    } else if (last && !accumulate && pass.early != nullptr && pass.early->claim(at_.kernel)) {
      constexpr Index kPiece = 24;
      turn_into_panels(x, pass);
      for (Index first = 0; first < outputs_; first += kPiece) {
        const Index count = std::min(kPiece, outputs_ - first);
        multiply_panels(dy + first * pass.lanes, count, gradient, false, pass);
        pass.early->apply(at_.kernel + first * inputs_, count * inputs_, gradient);
      }
    } else {
      turn_into_panels(x, pass);
      multiply_panels(dy, outputs_, gradient, accumulate, pass);
    }
    if (at_.bias < 0) return;
    T* sums = accumulate ? workspace(scratch_, outputs_) : pass.gradient + at_.bias;
    pass.kernels.sum_lines(dy, outputs_, pass.lanes, sums);
    if (accumulate) pass.kernels.add_scaled(1, sums, pass.gradient + at_.bias, outputs_);
  }

 private:
  Index panel_width(const Pass<T>& pass) const {
    return std::min(padded(inputs_), padded(pass.kernels.panel_columns));
  }

  // The inputs with each row in one piece, a panel of columns after another.
  void turn_into_panels(const T* x, const Pass<T>& pass) {
    const Index width = panel_width(pass);
    lines_.resize(inputs_);
    for (Index i = 0; i < inputs_; ++i) lines_[i] = x + i * pass.lanes;
    T* panels = workspace(scratch_, pass.rows * (inputs_ + width));
    for (Index first = 0; first < inputs_; first += width) {
      pass.kernels.transpose(&lines_[first], std::min(width, inputs_ - first), pass.rows,
                             panels + first * pass.rows, width);
    }
  }

  void multiply_panels(const T* dy, Index outputs, T* gradient, bool accumulate,
                       const Pass<T>& pass) const {
    const Index width = panel_width(pass);
    for (Index first = 0; first < inputs_; first += width) {
      pass.kernels.product({outputs, std::min(width, inputs_ - first), pass.rows, dy, pass.lanes, 1,
                            &scratch_[first * pass.rows], width, gradient + first, inputs_, nullptr,
                            accumulate});
    }
  }

  // Rough counts of vector operations. They depend on the shapes alone, never on the processor,
  // because the two ways add in different orders.
  bool prefers_dots(const Pass<T>& pass) const {
    const Index vectors = pass.lanes / kLaneGroup;
    const Index by_dots = outputs_ * inputs_ * (3 * vectors / 2 + 8);
    const Index by_product = padded(inputs_) * vectors * (outputs_ + 12);
    return by_dots < by_product;
  }

  Index inputs_;
  Index outputs_;
  KernelAndBias at_;
  std::vector<const T*> lines_;
  Buffer<T> scratch_;
};

}  // namespace nnmix
