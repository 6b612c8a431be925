#pragma once

#include <algorithm>

#include "core/network/layer.h"

namespace nnmix {

// A window that slides over an image, as convolution and pooling share it. With "same" padding
// the odd pixel goes at the bottom and right, as in Keras. A sequence is an image one pixel high,
// and its "causal" padding all goes on the left.
class Window {
 public:
  Window(const Value& layer, const Value& size, const Shape& input) : flat_(length(input) == 2) {
    const Index axes = length(input) - 1;
    if (axes != 1 && axes != 2) damaged("a window's input is neither an image nor a sequence");
    const std::string& padding = layer["padding"].text();
    const auto axis = [&](Index i) {
      return Axis(input[i], size.numbers(axes)[i], layer["strides"].numbers(axes)[i],
                  padding != "valid");
    };
    down_ = flat_ ? Axis(1, 1, 1, false) : axis(0);
    across_ = axis(axes - 1);
    if (padding == "causal") across_.padding = across_.size - 1;
  }

  Shape output_shape(Index channels) const {
    if (flat_) return {across_.outputs, channels};
    return {down_.outputs, across_.outputs, channels};
  }
  Index places() const { return down_.outputs * across_.outputs; }
  Index area() const { return checked_product(down_.size, across_.size); }

  // Calls visit(pixel, tap, count) for each row of the window at `place`, with the first of its
  // `count` pixels that are not padding. Pixels and taps are numbered row by row.
  template <class Visit>
  void for_each_run(Index place, Visit visit) const {
    const Index top = down_.start(place / across_.outputs);
    const Index left = across_.start(place % across_.outputs);
    const Index first = std::max<Index>(0, -left);
    const Index count = std::min(across_.size, across_.extent - left) - first;
    for (Index i = std::max<Index>(0, -top); i < std::min(down_.size, down_.extent - top); ++i) {
      visit((top + i) * across_.extent + left + first, i * across_.size + first, count);
    }
  }

  // Calls visit(pixel, number) for those pixels, numbered from 0.
  template <class Visit>
  void for_each_pixel(Index place, Visit visit) const {
    Index number = 0;
    for_each_run(place, [&](Index pixel, Index /*tap*/, Index count) {
      for (Index j = 0; j < count; ++j) visit(pixel + j, number++);
    });
  }

  bool overlaps() const { return down_.stride < down_.size || across_.stride < across_.size; }

  Index pixels_under(Index place) const {
    Index count = 0;
    for_each_pixel(place, [&count](Index /*pixel*/, Index /*number*/) { ++count; });
    return count;
  }

  struct Axis {
    Axis() = default;
    Axis(Index input, double window, double step, bool same)
        : extent(input),
          size(Value(window).count(1, same ? 1 << 20 : input)),
          stride(Value(step).count(1, 1 << 20)),
          outputs((same ? extent - 1 : extent - size) / stride + 1),
          padding(same ? std::max<Index>((outputs - 1) * stride + size - extent, 0) / 2 : 0) {}
    Index start(Index output) const { return output * stride - padding; }

    Index extent = 0, size = 0, stride = 0, outputs = 0, padding = 0;
  };

  const Axis& down() const { return down_; }
  const Axis& across() const { return across_; }

 private:
  bool flat_;
  Axis down_;
  Axis across_;
};

}  // namespace nnmix
