#pragma once

#include <algorithm>

#include "core/network/layers/linear_map.h"
#include "core/network/layers/window.h"

namespace nnmix {

// One place at a time, straight from the image: a row of the window is one run of lines, so with
// the filters put in that order each run is a matrix product. Runs too short to be worth one, as on
// an image of a few channels, are first copied end to end.
template <class T>
class Convolution : public Layer<T> {
 public:
  Convolution(const Value& layer, const Shape& input, WeightLayout& layout)
      : Convolution(layer, input, layout, Window(layer, layer["kernel_size"], input)) {}

  const T* forward(const T* input, const Pass<T>& pass) override {
    T* output = workspace(output_, this->outputs() * pass.lanes);
    begin_forward(pass);
    for (Index place = 0; place < window_.places(); ++place) {
      forward_at(place, input, output + place * filters_ * pass.lanes, pass);
    }
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    begin_backward(wanted, pass);
    for (Index place = 0; place < window_.places(); ++place) {
      backward_at(place, input, output_gradient + place * filters_ * pass.lanes, wanted, pass);
    }
    return end_backward(pass);
  }

  // The pieces of those two. `y` and `dy` are a line for each filter.
  void begin_forward(const Pass<T>& pass) {
    T* ordered = workspace(ordered_, filters_ * depth_);
    for_each_weight([&](Index filter, Index line, Index stored) {
      ordered[filter * depth_ + line] = pass.weights[stored];
    });
  }

  void forward_at(Index place, const T* input, T* y, const Pass<T>& pass) {
    bool accumulate = false;
    for_each_input_run(place, input, pass, [&](const T* x, Index first, Index lines) {
      pass.kernels.product({filters_, pass.lanes, lines, &ordered_[first], depth_, 1, x, pass.lanes,
                            y, pass.lanes, at_.bias_in(pass.weights), accumulate});
      accumulate = true;
    });
  }

  void begin_backward(bool wanted, const Pass<T>& pass) {
    const Index size = wanted ? inputs_ * pass.lanes : 0;
    std::fill_n(workspace(input_gradient_, size), size, T(0));
    kernel_gradient_.assign(depth_ * padded(filters_), 0);
    bias_gradient_.assign(filters_ * pass.lanes, 0);
    workspace(by_row_, pass.rows * padded(filters_));
  }

  void backward_at(Index place, const T* input, const T* dy, bool wanted, const Pass<T>& pass) {
    const Index stride = padded(filters_);
    pass.kernels.transpose({filters_, pass.rows, dy, pass.lanes, by_row_.data(), stride, stride});
    for_each_input_run(place, input, pass, [&](const T* x, Index first, Index lines) {
      pass.kernels.product({lines, filters_, pass.rows, x, pass.lanes, 1, by_row_.data(), stride,
                            &kernel_gradient_[first * stride], stride, nullptr, true});
    });
    pass.kernels.add_scaled(1, dy, bias_gradient_.data(), filters_ * pass.lanes);
    if (!wanted) return;
    window_.for_each_run(place, [&](Index pixel, Index tap, Index count) {
      pass.kernels.product({count * channels_, pass.lanes, filters_, &ordered_[tap * channels_], 1,
                            depth_, dy, pass.lanes,
                            &input_gradient_[pixel * channels_ * pass.lanes], pass.lanes, nullptr,
                            true});
    });
  }

  T* end_backward(const Pass<T>& pass) {
    for_each_weight([&](Index filter, Index line, Index stored) {
      pass.gradient[stored] = kernel_gradient_[line * padded(filters_) + filter];
    });
    if (at_.bias >= 0) {
      pass.kernels.sum_lines(bias_gradient_.data(), filters_, pass.lanes, pass.gradient + at_.bias);
    }
    return input_gradient_.data();
  }

 private:
  static constexpr Index kShortestRun = 24;

  Convolution(const Value& layer, const Shape& input, WeightLayout& layout, const Window& window)
      : Layer<T>(window.output_shape(layer["filters"].count(1))),
        window_(window),
        inputs_(size_of(input)),
        channels_(input.back()),
        filters_(this->shape().back()),
        depth_(checked_product(window.area(), channels_)),
        at_(layer, depth_, filters_, window.area(), layout) {}

  // Calls visit(filter, line of the patch, place among the weights), which are in R's order.
  template <class Visit>
  void for_each_weight(Visit visit) const {
    const Index width = window_.across().size;
    Index stored = at_.kernel;
    for (Index filter = 0; filter < filters_; ++filter) {
      for (Index channel = 0; channel < channels_; ++channel) {
        for (Index j = 0; j < width; ++j) {
          for (Index i = 0; i < window_.down().size; ++i) {
            visit(filter, (i * width + j) * channels_ + channel, stored++);
          }
        }
      }
    }
  }

  // Calls visit(lines, the first one's place in the patch, their number).
  template <class Visit>
  void for_each_input_run(Index place, const T* input, const Pass<T>& pass, Visit visit) {
    const Index span = channels_ * pass.lanes;
    if (window_.across().size * channels_ >= kShortestRun) {
      return window_.for_each_run(place, [&](Index pixel, Index tap, Index count) {
        visit(input + pixel * span, tap * channels_, count * channels_);
      });
    }
    T* patch = workspace(patch_, depth_ * pass.lanes);
    if (window_.pixels_under(place) < window_.area()) std::fill_n(patch, depth_ * pass.lanes, T(0));
    window_.for_each_run(place, [&](Index pixel, Index tap, Index count) {
      std::copy_n(input + pixel * span, count * span, patch + tap * span);
    });
    visit(patch, 0, depth_);
  }

  Window window_;
  Index inputs_;
  Index channels_;
  Index filters_;
  Index depth_;  // lines in a patch
  KernelAndBias at_;
  Buffer<T> ordered_;  // filters by depth
  Buffer<T> patch_;
  Buffer<T> output_;
  Buffer<T> by_row_;
  Buffer<T> kernel_gradient_;  // depth by filters
  Buffer<T> bias_gradient_;    // filters by lanes
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
