#pragma once

#include <limits>

#include "core/base/prefetch.h"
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
    Word<T>* leads = workspace(leads_, pool_.places() * flags_of_place(span));
    T* rival = workspace(scratch_, span);
    const T floor = rectified_ ? 0 : -std::numeric_limits<T>::infinity();
    convolution_.begin_forward(pass);
    for (Index place = 0; place < pool_.places(); ++place) {
      T* top = output + place * span;
      pool_.for_each_pixel(place, [&](Index pixel, Index number) {
        fetch_share(output, place + 1, number, span);
        convolution_.forward_at(pixel, input, rival, pass);
        pass.kernels.challenge(rival, number == 0 ? nullptr : top, floor, top,
                               leads + place * flags_of_place(span), number, span);
      });
    }
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    const Index span = this->shape().back() * pass.lanes;
    convolution_.begin_backward(wanted, pass);
    for (Index place = 0; place < pool_.places(); ++place) {
      pool_.for_each_pixel(place, [&](Index pixel, Index number) {
        pass.kernels.where_flagged(
            &leads_[place * flags_of_place(span) + number * flag_words(span)],
            output_gradient + place * span, scratch_.data(), span);
        fetch_share(output_gradient, place + 1, number, span);
        convolution_.backward_at(pixel, input, scratch_.data(), wanted, pass);
      });
    }
    return convolution_.end_backward(pass);
  }

 private:
  // Each pixel of a window fetches a part of what the next window will touch.
  void fetch_share(const T* places, Index place, Index pixel, Index span) const {
    const Index share = span / pool_.area();
    if (place < pool_.places()) fetch_ahead(places + place * span + pixel * share, share);
  }

  Index flags_of_place(Index span) const { return pool_.area() * flag_words(span); }

  Convolution<T>& convolution_;
  Window pool_;
  bool rectified_;
  Buffer<T> output_;
  Buffer<Word<T>> leads_;  // for each pixel of a window, the outputs that came from it
  Buffer<T> scratch_;
};

}  // namespace nnmix
