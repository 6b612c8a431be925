#pragma once

#include <algorithm>

#include "core/network/layers/window.h"

namespace nnmix {

// Padding takes no part in a maximum or an average. Of equal maxima, the first gets the gradient.
template <class T>
class Pooling : public Layer<T> {
 public:
  enum class Kind { maximum, average };

  Pooling(Kind kind, const Window& window, const Shape& input)
      : Layer<T>(window.output_shape(input.back())),
        kind_(kind),
        window_(window),
        inputs_(size_of(input)) {}

  const Window& window() const { return window_; }
  bool picks_each_pixel_once() const { return kind_ == Kind::maximum && !window_.overlaps(); }

  const T* forward(const T* input, const Pass<T>& pass) override {
    const Index span = this->shape().back() * pass.lanes;
    T* output = workspace(output_, window_.places() * span);
    for (Index place = 0; place < window_.places(); ++place) {
      T* pooled = output + place * span;
      const T weight = share(place);
      window_.for_each_pixel(place, [&](Index pixel, Index number) {
        if (number == 0) {
          pass.kernels.affine(weight, 0, input + pixel * span, pooled, span);
        } else if (kind_ == Kind::maximum) {
          pass.kernels.raise_to(input + pixel * span, pooled, span);
        } else {
          pass.kernels.add_scaled(weight, input + pixel * span, pooled, span);
        }
      });
    }
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool /*wanted*/, const Pass<T>& pass) override {
    const Index span = this->shape().back() * pass.lanes;
    T* result = workspace(input_gradient_, inputs_ * pass.lanes);
    std::fill_n(result, inputs_ * pass.lanes, T(0));
    for (Index place = 0; place < window_.places(); ++place) {
      T* dy = output_gradient + place * span;
      const T weight = share(place);
      window_.for_each_pixel(place, [&](Index pixel, Index /*number*/) {
        if (kind_ == Kind::maximum) {
          pass.kernels.move_at_top(input + pixel * span, output_.data() + place * span, dy,
                                   result + pixel * span, span);
        } else {
          pass.kernels.add_scaled(weight, dy, result + pixel * span, span);
        }
      });
    }
    return result;
  }

 private:
  T share(Index place) const {
    return kind_ == Kind::maximum ? 1 : 1 / static_cast<T>(window_.pixels_under(place));
  }

  Kind kind_;
  Window window_;
  Index inputs_;
  Buffer<T> output_;
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
