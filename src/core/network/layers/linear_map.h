#pragma once

#include <algorithm>

#include "core/base/prefetch.h"
#include "core/network/layer.h"
#include "core/network/layers/sparse_lines.h"

namespace nnmix {

// Where a layer's kernel and its bias, if it has one, lie among the weights.
struct KernelAndBias {
  // `window` is the number of pixels that share the inputs, for Keras's count of the fan-out.
  KernelAndBias(const Value& layer, Index inputs, Index outputs, Index window, WeightLayout& layout,
                WeightBlock::Role role = WeightBlock::Role::kernel) {
    WeightBlock block;
    block.size = checked_product(inputs, outputs);
    block.fan_in = inputs;
    block.fan_out = outputs * window;
    block.role = role;
    kernel = layout.add(layer, "kernel", block);
    if (layer["use_bias"].flag()) {
      block.size = block.fan_in = block.fan_out = outputs;
      block.role = WeightBlock::Role::other;
      bias = layout.add(layer, "bias", block);
    }
  }

  template <class T>
  T* bias_in(T* weights) const {
    return bias < 0 ? nullptr : weights + bias;
  }

  Index kernel = 0;
  Index bias = -1;
};

// y = W'x + b and its gradients. The weights' gradient sums over the rows, which lie along the
// vectors, so unless the map is tiny, one of its two sides is first turned: laid out with each row
// in one piece.
template <class T>
class LinearMap {
 public:
  LinearMap(const Value& layer, Index inputs, Index outputs, WeightLayout& layout,
            WeightBlock::Role role = WeightBlock::Role::kernel)
      : inputs_(inputs), outputs_(outputs), at_(layer, inputs, outputs, 1, layout, role) {}

  Index inputs() const { return inputs_; }
  Index outputs() const { return outputs_; }
  const KernelAndBias& at() const { return at_; }

  void apply(const T* x, T* y, const Pass<T>& pass, bool rectify = false) const {
    pass.kernels.product({outputs_, pass.lanes, inputs_, pass.weights + at_.kernel, inputs_, 1, x,
                          pass.lanes, y, pass.lanes, at_.bias_in(pass.weights), false, rectify});
  }

  void input_gradient(const T* dy, T* dx, bool accumulate, const Pass<T>& pass) const {
    pass.kernels.product({inputs_, pass.lanes, outputs_, pass.weights + at_.kernel, 1, inputs_, dy,
                          pass.lanes, dx, pass.lanes, nullptr, accumulate});
  }

  // `last` says that nothing more will read the weights in this step.
  void weight_gradient(const T* x, const T* dy, bool accumulate, bool last, const Pass<T>& pass) {
    T* gradient = pass.gradient + at_.kernel;
    const Way way = best_way(pass);
    if (way == Way::dots) {
      pass.kernels.dots({outputs_, inputs_, pass.lanes, dy, x, gradient, inputs_, accumulate});
    } else if (way == Way::turned_outputs && !accumulate) {
      const Index width = padded(outputs_);
      T* turned = workspace(turned_, pass.rows * width);
      pass.kernels.transpose({outputs_, pass.rows, dy, pass.lanes, turned, width, width});
      kernel_gradient(x, turned, pass);
    } else {
      const bool early =
          last && !accumulate && pass.early != nullptr && pass.early->claim(at_.kernel);
      by_panels(x, dy, accumulate, early, pass);
    }
    if (at_.bias < 0) return;
    T* sums = accumulate ? workspace(scratch_, outputs_) : pass.gradient + at_.bias;
    pass.kernels.sum_lines(dy, outputs_, pass.lanes, sums);
    if (accumulate) pass.kernels.add_scaled(1, sums, pass.gradient + at_.bias, outputs_);
  }

  // Sets the kernel's gradient from a turned `dy`, whose rows are padded.
  void kernel_gradient(const T* x, const T* dy, const Pass<T>& pass) {
    T* by_input = workspace(scratch_, inputs_ * outputs_);
    pass.kernels.product(
        {inputs_, outputs_, pass.rows, x, pass.lanes, 1, dy, padded(outputs_), by_input, outputs_});
    pass.kernels.transpose(
        {inputs_, outputs_, by_input, outputs_, pass.gradient + at_.kernel, inputs_, inputs_});
  }

 private:
  enum class Way { dots, turned_inputs, turned_outputs };

  // Rough counts of vector operations. They depend on the shapes alone, never on the processor,
  // because the ways add in different orders.
  Way best_way(const Pass<T>& pass) const {
    const Index vectors = pass.lanes / kLaneGroup;
    const Index by_dots = outputs_ * inputs_ * (3 * vectors / 2 + (inputs_ < kLaneGroup ? 8 : 4));
    const Index by_inputs = padded(inputs_) * vectors * (outputs_ + 12);
    if (inputs_ < kLaneGroup && outputs_ > kLaneGroup) {
      // A panel that is one vector wide runs at half speed.
      const Index by_outputs = padded(outputs_) * (vectors * (inputs_ + 12) + 12);
      if (by_outputs < std::min(by_dots, 2 * by_inputs)) return Way::turned_outputs;
    }
    return by_dots < by_inputs ? Way::dots : Way::turned_inputs;
  }

  // Turns the inputs a panel at a time, which stays in L1 while the outputs go by.
  void by_panels(const T* x, const T* dy, bool accumulate, bool early, const Pass<T>& pass) {
    constexpr Index kInputsWorthListing = 128;
    const bool sparse = !accumulate && inputs_ >= kInputsWorthListing &&
                        slopes_.read(dy, outputs_, pass.rows, pass.lanes);
    const Index width =
        sparse ? kSparseColumns<T> : std::min(padded(inputs_), padded(pass.kernels.panel_columns));
    T* panel = workspace(turned_, pass.rows * width);
    for (Index first = 0; first < inputs_; first += width, x += width * pass.lanes) {
      const Index columns = std::min(width, inputs_ - first);
      pass.kernels.transpose({columns, pass.rows, x, pass.lanes, panel, width, padded(columns)});
      const auto multiply = [&](Index top, Index lines, T* c, Index stride) {
        const T* a = dy + top * pass.lanes;
        if (sparse) {
          // This share of the next panel's inputs.
          const Index coming = std::min(width, inputs_ - first - columns) * pass.lanes;
          fetch_ahead(x + columns * pass.lanes + coming * top / outputs_,
                      coming * lines / outputs_);
          pass.kernels.sparse_product({lines, columns, a, pass.lanes, slopes_.starts() + top,
                                       slopes_.places(), panel, c, stride});
        } else {
          pass.kernels.product({lines, columns, pass.rows, a, pass.lanes, 1, panel, width, c,
                                stride, nullptr, accumulate});
        }
      };
      if (early) {
        update_in_pieces(multiply, at_.kernel + first, columns, pass);
      } else {
        multiply(0, outputs_, pass.gradient + at_.kernel + first, inputs_);
      }
    }
  }

  // Hands the gradient of `columns` weights from `offset` on, for each output, to the optimiser, a
  // tile at a time.
  template <class Multiply>
  void update_in_pieces(Multiply multiply, Index offset, Index columns, const Pass<T>& pass) {
    constexpr Index kLines = 6;
    T* tile = workspace(scratch_, kLines * padded(columns));
    for (Index top = 0; top < outputs_; top += kLines) {
      const WeightPiece piece{offset + top * inputs_, columns, std::min(kLines, outputs_ - top),
                              inputs_};
      pass.early->expect(piece);
      multiply(top, piece.lines, tile, padded(columns));
      pass.early->apply(piece, tile);
    }
  }

  Index inputs_;
  Index outputs_;
  KernelAndBias at_;
  SparseLines slopes_;
  Buffer<T> turned_;
  Buffer<T> scratch_;
};

}  // namespace nnmix
