#pragma once

#include <algorithm>
#include <cmath>

#include "core/network/layer.h"

namespace nnmix {

// Ioffe and Szegedy (2015), over the last axis. As in Keras, the moving variance is the biased
// one, so a batch of one row is no special case, and a frozen layer uses its moving statistics.
template <class T>
class BatchNormalization : public Layer<T> {
 public:
  BatchNormalization(const Value& layer, const Shape& input, WeightLayout& layout)
      : Layer<T>(input),
        channels_(input.back()),
        momentum_(static_cast<T>(layer["momentum"].number())),
        epsilon_(static_cast<T>(layer["epsilon"].number())),
        frozen_(!layer["trainable"].flag()) {
    const auto add = [&](const char* name, const char* initializer, bool trainable) {
      WeightBlock block;
      block.size = block.fan_in = block.fan_out = channels_;
      block.initializer = initializer;
      block.trainable = trainable;
      return layout.add(layer, name, block);
    };
    if (layer["scale"].flag()) gamma_ = add("gamma", "ones", true);
    if (layer["center"].flag()) beta_ = add("beta", "zeros", true);
    mean_ = add("moving_mean", "zeros", false);
    variance_ = add("moving_variance", "ones", false);
  }

  const T* forward(const T* input, const Pass<T>& pass) override {
    const Kernels<T>& kernels = pass.kernels;
    T* output = workspace(output_, this->outputs() * pass.lanes);
    T* centred = workspace(centred_, this->outputs() * pass.lanes);
    workspace(inverse_spread_, channels_);
    real_.assign(pass.lanes, 0);
    std::fill_n(real_.begin(), pass.rows, T(1));
    const bool from_batch = pass.training() && !frozen_;
    for (Index channel = 0; channel < channels_; ++channel) {
      T& moving_mean = pass.weights[mean_ + channel];
      T& moving_variance = pass.weights[variance_ + channel];
      const T mean = from_batch ? mean_product(input, nullptr, channel, pass) : moving_mean;
      for_each_line(channel, pass, [&](Index at) {
        kernels.affine(1, -mean, input + at, centred + at, pass.lanes);
        kernels.multiply(centred + at, real_.data(), centred + at, pass.lanes);
      });
      const T variance =
          from_batch ? mean_product(centred, centred, channel, pass) : moving_variance;
      if (from_batch) {
        moving_mean += (1 - momentum_) * (mean - moving_mean);
        moving_variance += (1 - momentum_) * (variance - moving_variance);
      }
      inverse_spread_[channel] = 1 / std::sqrt(variance + epsilon_);
      const T beta = beta_ < 0 ? 0 : pass.weights[beta_ + channel];
      for_each_line(channel, pass, [&](Index at) {
        kernels.affine(gain(channel, pass), beta, centred + at, output + at, pass.lanes);
      });
    }
    return output;
  }

  T* backward(const T* /*input*/, T* gradient, bool /*wanted*/, const Pass<T>& pass) override {
    const Kernels<T>& kernels = pass.kernels;
    for (Index channel = 0; channel < channels_; ++channel) {
      const T inverse = inverse_spread_[channel];
      const T shift = mean_product(gradient, nullptr, channel, pass);
      const T tilt = mean_product(gradient, centred_.data(), channel, pass) * inverse;
      if (beta_ >= 0) pass.gradient[beta_ + channel] = shift * count(pass);
      if (gamma_ >= 0) pass.gradient[gamma_ + channel] = tilt * count(pass);
      for_each_line(channel, pass, [&](Index at) {
        if (!frozen_) {
          kernels.add_scaled(-shift, real_.data(), gradient + at, pass.lanes);
          kernels.add_scaled(-tilt * inverse, centred_.data() + at, gradient + at, pass.lanes);
        }
        kernels.affine(gain(channel, pass), 0, gradient + at, gradient + at, pass.lanes);
      });
    }
    return gradient;
  }

 private:
  template <class Visit>
  void for_each_line(Index channel, const Pass<T>& pass, Visit visit) const {
    for (Index line = channel; line < this->outputs(); line += channels_) visit(line * pass.lanes);
  }

  T count(const Pass<T>& pass) const {
    const Index positions = this->outputs() / channels_;
    return static_cast<T>(pass.rows * positions);
  }

  T gain(Index channel, const Pass<T>& pass) const {
    return inverse_spread_[channel] * (gamma_ < 0 ? 1 : pass.weights[gamma_ + channel]);
  }

  // The channel's mean of x * y, or of x over the real lanes when y is null.
  T mean_product(const T* x, const T* y, Index channel, const Pass<T>& pass) const {
    double sum = 0;
    for_each_line(channel, pass, [&](Index at) {
      sum += pass.kernels.dot(x + at, y == nullptr ? real_.data() : y + at, pass.lanes);
    });
    return static_cast<T>(sum / count(pass));
  }

  Index channels_;
  T momentum_;
  T epsilon_;
  bool frozen_;
  Index gamma_ = -1, beta_ = -1, mean_ = 0, variance_ = 0;
  Buffer<T> real_;
  Buffer<T> centred_;
  Buffer<T> inverse_spread_;
  Buffer<T> output_;
};

}  // namespace nnmix
