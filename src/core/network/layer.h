#pragma once

#include <memory>
#include <vector>

#include "core/base/random.h"
#include "core/kernels/kernels.h"
#include "core/network/parameters.h"

namespace nnmix {

// The extent of each axis of one row, channels last.
using Shape = std::vector<Index>;

inline Index size_of(const Shape& shape) {
  Index size = 1;
  for (const Index extent : shape) size = checked_product(size, extent);
  return size;
}

inline Shape read_shape(const Value& extents) {
  Shape shape;
  for (const double extent : extents.numbers()) shape.push_back(Value(extent).count(1));
  if (shape.empty()) damaged("a shape is missing");
  return shape;
}

// `lines` runs of `size` weights, `stride` apart.
struct WeightPiece {
  Index offset;
  Index size;
  Index lines = 1;
  Index stride = 0;
};

// Lets a layer have some of its weights updated a piece at a time, while each piece's gradient is
// in the cache. That gradient then never goes to memory.
template <class T>
class EarlyUpdate {
 public:
  static constexpr Index kSmallestBlock = 1 << 14;  // that gains by it

  virtual ~EarlyUpdate() = default;
  // Whether the block at `offset` may be. If so, the layer must apply() all of it.
  virtual bool claim(Index offset) = 0;
  // A hint that this piece is next.
  virtual void expect(const WeightPiece& piece) = 0;
  // The gradient has padded(size) numbers for each line.
  virtual void apply(const WeightPiece& piece, const T* gradient) = 0;
};

// One batch's trip through the layers. A batch is `lanes` numbers for each feature, of which the
// first `rows` are real. The other lanes hold finite values forwards and zeros backwards.
template <class T>
struct Pass {
  const Kernels<T>& kernels;
  Index rows;
  Index lanes;
  T* weights;
  T* gradient;     // null when nothing will be learnt: no dropout, no batch statistics
  Random* random;  // null with it
  EarlyUpdate<T>* early = nullptr;

  bool training() const { return gradient != nullptr; }
};

template <class T>
class Layer {
 public:
  explicit Layer(Shape output_shape) : shape_(std::move(output_shape)), outputs_(size_of(shape_)) {}
  virtual ~Layer() = default;

  const Shape& shape() const { return shape_; }
  Index outputs() const { return outputs_; }

  // The result lives until the next call, and so must `input`.
  virtual const T* forward(const T* input, const Pass<T>& pass) = 0;

  // Sets this layer's part of pass.gradient, and returns the gradient of its input if that is
  // `wanted`. It may overwrite `output_gradient`, and its caller may overwrite the result.
  virtual T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) = 0;

 private:
  Shape shape_;
  Index outputs_;
};

template <class T>
using LayerPointer = std::unique_ptr<Layer<T>>;

}  // namespace nnmix
