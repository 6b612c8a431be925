#pragma once

#include <algorithm>

#include "core/network/layer.h"

namespace nnmix {

// Bounded functions of one input each. Step j reads x = input[columns[j]], and gives
//
//   height * tanh((1 + sharpness) * slopes[j] * (x - knots[j]) + shift).
//
// Its weights are a matrix of steps by three, which `pace` times are the height, the sharpness and
// the shift. They have further to go than a kernel's, at the same learning rate. The last `codes`
// inputs follow the steps unchanged.
template <class T>
class SoftSteps : public Layer<T> {
 public:
  SoftSteps(const Value& layer, const Shape& input, WeightLayout& layout)
      : Layer<T>({length(layer["columns"].numbers()) + layer["codes"].count(0, size_of(input))}),
        inputs_(size_of(input)),
        columns_(layer["columns"].row_numbers(inputs_)),
        steps_(length(columns_)),
        knots_(layer["knots"].numbers(steps_)),
        slopes_(layer["slopes"].numbers(steps_)),
        pace_(static_cast<T>(layer["pace"].number())) {
    if (steps_ == 0) damaged("a layer has no steps");
    WeightBlock block;
    block.size = 3 * steps_;
    block.initializer = "zeros";
    offset_ = layout.add(layer, "steps", block);
  }

  const T* forward(const T* input, const Pass<T>& pass) override {
    const Index size = steps_ * pass.lanes;
    T* output = workspace(output_, this->outputs() * pass.lanes);
    T* curve = workspace(curve_, size);
    for (Index j = 0; j < steps_; ++j) {
      const T rate = rate_of(j, pass);
      pass.kernels.affine(rate, setting(kShift, j, pass) - rate * static_cast<T>(knots_[j]),
                          input + columns_[j] * pass.lanes, curve + j * pass.lanes, pass.lanes);
    }
    T* rise = pass.training() ? workspace(rise_, size) : nullptr;
    pass.kernels.activate(Activation::tanh, curve, curve, rise, size);
    for (Index j = 0; j < steps_; ++j) {
      pass.kernels.affine(setting(kHeight, j, pass), 0, curve + j * pass.lanes,
                          output + j * pass.lanes, pass.lanes);
    }
    const Index codes = this->outputs() - steps_;
    std::copy_n(input + (inputs_ - codes) * pass.lanes, codes * pass.lanes, output + size);
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    T* result = workspace(input_gradient_, wanted ? inputs_ * pass.lanes : 0);
    std::fill_n(result, wanted ? inputs_ * pass.lanes : 0, T(0));
    T* gradient = pass.gradient + offset_;
    T* inner = rise_.data();
    pass.kernels.multiply(output_gradient, inner, inner, steps_ * pass.lanes);
    pass.kernels.sum_lines(inner, steps_, pass.lanes, gradient + kShift * steps_);
    for (Index j = 0; j < steps_; ++j) {
      const Index at = j * pass.lanes;
      const Index column = columns_[j] * pass.lanes;
      const T height = setting(kHeight, j, pass);
      T& shift = gradient[kShift * steps_ + j];
      const T moment = pass.kernels.dot(inner + at, input + column, pass.lanes) -
                       static_cast<T>(knots_[j]) * shift;
      gradient[kHeight * steps_ + j] =
          pace_ * pass.kernels.dot(output_gradient + at, &curve_[at], pass.lanes);
      gradient[kSharpness * steps_ + j] = pace_ * height * static_cast<T>(slopes_[j]) * moment;
      shift *= pace_ * height;
      if (wanted) {
        pass.kernels.add_scaled(height * rate_of(j, pass), inner + at, result + column, pass.lanes);
      }
    }
    return result;
  }

 private:
  static constexpr Index kHeight = 0;
  static constexpr Index kSharpness = 1;
  static constexpr Index kShift = 2;

  T setting(Index which, Index step, const Pass<T>& pass) const {
    return pace_ * pass.weights[offset_ + which * steps_ + step];
  }

  T rate_of(Index step, const Pass<T>& pass) const {
    return (1 + setting(kSharpness, step, pass)) * static_cast<T>(slopes_[step]);
  }

  Index inputs_;
  RowList columns_;
  Index steps_;
  Value::Numbers knots_;
  Value::Numbers slopes_;
  T pace_;
  Index offset_ = 0;
  Buffer<T> curve_;
  Buffer<T> rise_;
  Buffer<T> output_;
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
