#pragma once

#include <algorithm>

#include "core/network/layers/linear_map.h"
#include "core/network/layers/window.h"

namespace nnmix {

// A dense map applied to the patch under the window, one place at a time. The patch of a whole
// batch is small enough to stay in cache, so the image is never unrolled.
template <class T>
class Convolution : public Layer<T> {
 public:
  Convolution(const Value& layer, const Shape& input, WeightLayout& layout)
      : Convolution(layer, input, layout, Window(layer, layer["kernel_size"], input)) {}

  const T* forward(const T* input, const Pass<T>& pass) override {
    T* output = workspace(output_, this->outputs() * pass.lanes);
    for (Index place = 0; place < window_.places(); ++place) {
      map_.apply(gather_patch(input, place, pass), output + place * filters_ * pass.lanes, pass);
    }
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    const Index size = wanted ? inputs_ * pass.lanes : 0;
    T* result = workspace(input_gradient_, size);
    std::fill_n(result, size, T(0));
    for (Index place = 0; place < window_.places(); ++place) {
      const T* dy = output_gradient + place * filters_ * pass.lanes;
      T* patch = gather_patch(input, place, pass);
      map_.weight_gradient(patch, dy, place > 0, pass);
      if (!wanted) continue;
      map_.input_gradient(dy, patch, false, pass);
      for_each_line(place, pass, [&](Index in_image, Index in_patch) {
        pass.kernels.add_scaled(1, patch + in_patch, result + in_image, pass.lanes);
      });
    }
    return result;
  }

 private:
  Convolution(const Value& layer, const Shape& input, WeightLayout& layout, const Window& window)
      : Layer<T>(window.output_shape(layer["filters"].count(1))),
        window_(window),
        inputs_(size_of(input)),
        channels_(input.back()),
        filters_(this->shape().back()),
        map_(layer, checked_product(window.area(), channels_), filters_, window.area(), layout) {}

  template <class Visit>
  void for_each_line(Index place, const Pass<T>& pass, Visit visit) const {
    const Index area = window_.area();
    window_.for_each_pixel(place, [&](Index pixel, Index tap) {
      for (Index channel = 0; channel < channels_; ++channel) {
        visit((pixel * channels_ + channel) * pass.lanes, (channel * area + tap) * pass.lanes);
      }
    });
  }

  T* gather_patch(const T* input, Index place, const Pass<T>& pass) {
    const Index size = map_.inputs() * pass.lanes;
    T* patch = workspace(patch_, size);
    if (window_.pixels_under(place) < window_.area()) std::fill_n(patch, size, T(0));
    for_each_line(place, pass, [&](Index in_image, Index in_patch) {
      std::copy_n(input + in_image, pass.lanes, patch + in_patch);
    });
    return patch;
  }

  Window window_;
  Index inputs_;
  Index channels_;
  Index filters_;
  LinearMap<T> map_;
  Buffer<T> patch_;
  Buffer<T> output_;
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
