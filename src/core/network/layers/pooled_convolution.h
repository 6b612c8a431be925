#pragma once

#include "core/network/layers/convolution.h"

namespace nnmix {

// A convolution and the maximum pooling after it, as one layer. The convolution's output, which is
// the largest array of most networks, then never leaves the cache, and places that the pooling
// drops are never worked out. If `rectified`, a ReLU lies between them: a rival of zero in each
// window.
template <class T>
class PooledConvolution : public Layer<T> {
 public:
  PooledConvolution(Convolution<T>& convolution, const Window& pool, bool rectified)
      : Layer<T>(pool.output_shape(convolution.shape().back())),
        convolution_(convolution),
        pool_(pool),
        rectified_(rectified) {}

  const T* forward(const T* input, const Pass<T>& pass) override {
    const Index span = this->shape().back() * pass.lanes;
    T* output = workspace(output_, pool_.places() * span);
    T* winners = workspace(winners_, pool_.places() * span);
    T* rival = workspace(scratch_, span);
    convolution_.begin_forward(pass);
    for (Index place = 0; place < pool_.places(); ++place) {
      T* top = output + place * span;
      T* winner = winners + place * span;
      std::fill_n(winner, span, rectified_ ? T(-1) : T(0));
      if (rectified_) std::fill_n(top, span, T(0));
      pool_.for_each_pixel(place, [&](Index pixel, Index number) {
        const bool unopposed = number == 0 && !rectified_;
        convolution_.forward_at(pixel, input, unopposed ? top : rival, pass);
        if (!unopposed) pass.kernels.challenge(rival, static_cast<T>(number), top, winner, span);
      });
    }
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    const Index span = this->shape().back() * pass.lanes;
    convolution_.begin_backward(wanted, pass);
    for (Index place = 0; place < pool_.places(); ++place) {
      pool_.for_each_pixel(place, [&](Index pixel, Index number) {
        pass.kernels.where_equal(&winners_[place * span], static_cast<T>(number),
                                 output_gradient + place * span, scratch_.data(), span);
        convolution_.backward_at(pixel, input, scratch_.data(), wanted, pass);
      });
    }
    return convolution_.end_backward(pass);
  }

 private:
  Convolution<T>& convolution_;
  Window pool_;
  bool rectified_;
  Buffer<T> output_;
  Buffer<T> winners_;  // which pixel of its window each output came from
  Buffer<T> scratch_;
};

}  // namespace nnmix
