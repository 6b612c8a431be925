#pragma once

#include <ATen/ops/empty.h>
#include <ATen/ops/maximum.h>

#include "core/train/space.h"
#include "torch/runtime.h"

namespace nnmix::torch_engine {

// A device's memory, worked on by libtorch. The CPU takes the same path as a GPU.
template <class T>
class TorchSpace : public Space<T> {
 public:
  explicit TorchSpace(at::Device device) : options_(options_for<T>(device)) {}

  std::shared_ptr<T> allocate(Index size) const override {
    const auto owner =
        std::make_shared<at::Tensor>(in_torch([&] { return at::empty({size}, options_); }));
    return {owner, static_cast<T*>(owner->data_ptr())};
  }
  void write(const void* from, T* to, Index size) const override {
    in_torch([&] { over(to, size).copy_(tensor_over(from, {size}, options_for<T>())); });
  }
  void read(const T* from, void* to, Index size) const override {
    in_torch([&] { tensor_over(to, {size}, options_for<T>()).copy_(over(from, size)); });
  }
  void copy(const T* from, T* to, Index size) const override {
    in_torch([&] { over(to, size).copy_(over(from, size)); });
  }
  void fill(T value, T* x, Index size) const override {
    in_torch([&] { over(x, size).fill_(value); });
  }

  bool all_finite(const T* x, Index size) const override {
    return in_torch([&] { return over(x, size).isfinite().all().item().toBool(); });
  }
  // Not the BLAS's dot product, whose order of addition can depend on alignment.
  T dot(const T* x, const T* y, Index size) const override {
    return static_cast<T>(in_torch([&] { return total(over(x, size).mul(over(y, size))); }));
  }
  void scale(T factor, T* x, Index size) const override {
    in_torch([&] { over(x, size).mul_(factor); });
  }
  void add_scaled(T factor, const T* x, T* y, Index size) const override {
    in_torch([&] { over(y, size).add_(over(x, size), factor); });
  }
  void clamp(T limit, T* x, Index size) const override {
    in_torch([&] { over(x, size).clamp_(-limit, limit); });
  }

  double rounded_norm(const T* x, double rounding, T factor, T* gradient,
                      Index size) const override {
    return in_torch([&] {
      const at::Tensor values = over(x, size);
      const at::Tensor magnitude = values.square().add_(rounding * rounding).sqrt_();
      if (gradient != nullptr) {
        over(gradient, size).add_(values.div(magnitude).masked_fill_(magnitude.eq(0), 0), factor);
      }
      return total(magnitude.sub(rounding));
    });
  }

  void update(const Update<T>& u) const override {
    in_torch([&] { over(u.weights, u.size).mul_(u.shrink).sub_(descent(u)); });
  }

 private:
  at::Tensor over(const T* memory, Index size) const {
    return tensor_over(memory, {size}, options_);
  }
  static double total(const at::Tensor& values) { return values.sum().item().toDouble(); }

  // The twin of descent() among the kernels.
  at::Tensor descent(const Update<T>& u) const {
    const auto blend = [&](T* slot, T decay, T gain, const at::Tensor& input) -> at::Tensor {
      return over(slot, u.size).mul_(decay).add_(input, gain);
    };
    const at::Tensor gradient = over(u.gradient, u.size);
    if (u.rule == UpdateRule::sgd) {
      if (u.momentum == nullptr) return gradient.mul(u.rate);
      at::Tensor velocity = blend(u.momentum, u.momentum_decay, u.rate, gradient);
      return u.nesterov ? velocity.mul(u.momentum_decay).add_(gradient, u.rate) : velocity;
    }
    at::Tensor square = blend(u.square, u.square_decay, u.square_gain, gradient.square());
    if (u.rule == UpdateRule::adam) {
      if (u.extra != nullptr) {
        square = over(u.extra, u.size).copy_(at::maximum(square, over(u.extra, u.size)));
      }
      const at::Tensor mean = blend(u.momentum, u.momentum_decay, u.momentum_gain, gradient);
      return mean.mul(u.rate).div_(square.sqrt().add_(u.epsilon));
    }
    if (u.extra != nullptr) {
      const at::Tensor mean = blend(u.extra, u.square_decay, u.square_gain, gradient);
      square = square.sub(mean.square()).clamp_min_(0);
    }
    at::Tensor step = gradient.mul(u.rate).div_(square.add(u.epsilon).sqrt_());
    return u.momentum == nullptr ? step : blend(u.momentum, u.momentum_decay, 1, step);
  }

  at::TensorOptions options_;
};

}  // namespace nnmix::torch_engine
