#pragma once

#include "core/network/layers/linear_map.h"

namespace nnmix {

// As in Keras, it acts on the last axis, at every position of the others. It applies ReLU itself,
// as the product is stored; any other activation is the next layer.
template <class T>
class Dense : public Layer<T> {
 public:
  Dense(const Value& layer, const Shape& input, WeightLayout& layout)
      : Layer<T>(with_units(input, layer["units"].count(1))),
        units_(this->shape().back()),
        positions_(this->outputs() / units_),
        map_(layer, input.back(), units_, layout),
        rectified_(applies_activation(layer)) {}

  static bool applies_activation(const Value& layer) {
    return layer["type"].text() == "dense" && layer["activation"].is_text() &&
           layer["activation"].text() == "relu";
  }

  LinearMap<T>& map() { return map_; }
  bool rectified() const { return rectified_; }
  bool flat() const { return positions_ == 1; }

  const T* forward(const T* input, const Pass<T>& pass) override {
    T* output = workspace(output_, this->outputs() * pass.lanes);
    for (Index at = 0; at < positions_ * pass.lanes; at += pass.lanes) {
      map_.apply(input + at * map_.inputs(), output + at * units_, pass, rectified_);
    }
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    T* result = workspace(input_gradient_, wanted ? positions_ * map_.inputs() * pass.lanes : 0);
    if (rectified_)
      pass.kernels.where_positive(output_.data(), output_gradient, this->outputs() * pass.lanes);
    for (Index at = 0; at < positions_ * pass.lanes; at += pass.lanes) {
      const T* dy = output_gradient + at * units_;
      if (wanted) map_.input_gradient(dy, result + at * map_.inputs(), false, pass);
      map_.weight_gradient(input + at * map_.inputs(), dy, at > 0, positions_ == 1, pass);
    }
    return result;
  }

 private:
  static Shape with_units(Shape shape, Index units) {
    shape.back() = units;
    return shape;
  }

  Index units_;
  Index positions_;
  LinearMap<T> map_;
  bool rectified_;
  Buffer<T> output_;
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
