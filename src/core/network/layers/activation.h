#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "core/network/layer.h"

namespace nnmix {

template <class T>
class Elementwise : public Layer<T> {
 public:
  Elementwise(const std::string& name, const Shape& input) : Layer<T>(input) {
    // In the order of the Activation enumeration.
    constexpr std::array<std::string_view, 11> kNames{
        "relu", "leaky_relu", "elu",     "gelu",     "quick_gelu", "silu",
        "tanh", "quick_tanh", "sigmoid", "softplus", "exponential"};
    const Index position = std::find(kNames.begin(), kNames.end(), name) - kNames.begin();
    if (position == length(kNames)) damaged("there is no activation \"" + name + "\"");
    kind_ = static_cast<Activation>(position);
  }

  Elementwise(const Elementwise& like, const Shape& input) : Layer<T>(input), kind_(like.kind_) {}

  Activation kind() const { return kind_; }
  bool quick() const { return kind_ == Activation::quick_tanh || kind_ == Activation::quick_gelu; }
  bool rectifies() const { return kind_ == Activation::relu; }
  // Whether it never falls, so that the maximum of its outputs is its output for the maximum.
  bool monotone() const {
    return kind_ != Activation::gelu && kind_ != Activation::quick_gelu &&
           kind_ != Activation::silu;
  }

  const T* forward(const T* input, const Pass<T>& pass) override {
    const Index size = this->outputs() * pass.lanes;
    T* slope = pass.training() && kind_ != Activation::relu ? workspace(slope_, size) : nullptr;
    pass.kernels.activate(kind_, input, workspace(output_, size), slope, size);
    return output_.data();
  }

  T* backward(const T* /*input*/, T* gradient, bool /*wanted*/, const Pass<T>& pass) override {
    const Index size = this->outputs() * pass.lanes;
    if (kind_ == Activation::relu) {
      pass.kernels.where_positive(output_.data(), gradient, size);
    } else {
      pass.kernels.multiply(gradient, slope_.data(), gradient, size);
    }
    return gradient;
  }

 private:
  Activation kind_;
  Buffer<T> output_;
  Buffer<T> slope_;
};

// Over the last axis.
template <class T>
class Softmax : public Layer<T> {
 public:
  explicit Softmax(const Shape& input) : Layer<T>(input) {}

  const T* forward(const T* input, const Pass<T>& pass) override {
    const Index size = this->outputs() * pass.lanes;
    const Index units = this->shape().back();
    T* output = workspace(output_, size);
    for (Index at = 0; at < size; at += units * pass.lanes) {
      pass.kernels.softmax(input + at, units, pass.lanes, output + at, nullptr);
    }
    return output;
  }

  T* backward(const T* /*input*/, T* gradient, bool /*wanted*/, const Pass<T>& pass) override {
    const Index span = this->shape().back() * pass.lanes;
    for (Index at = 0; at < this->outputs() * pass.lanes; at += span) {
      for (Index lane = at; lane < at + pass.rows; ++lane) {
        T mean = 0;
        for (Index i = lane; i < at + span; i += pass.lanes) mean += gradient[i] * output_[i];
        for (Index i = lane; i < at + span; i += pass.lanes) {
          gradient[i] = output_[i] * (gradient[i] - mean);
        }
      }
    }
    return gradient;
  }

 private:
  Buffer<T> output_;
};

}  // namespace nnmix
