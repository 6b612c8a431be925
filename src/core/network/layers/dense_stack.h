#pragma once

#include <vector>

#include "core/network/layers/dense.h"

namespace nnmix {

// Small dense layers with ReLU between them, as one layer. Backwards, each is one kernel that
// writes the gradient over the values, so that a whole step stays in the L1 cache.
template <class T>
class DenseStack : public Layer<T> {
 public:
  explicit DenseStack(const std::vector<Dense<T>*>& layers)
      : Layer<T>(layers.back()->shape()), rectified_(layers.back()->rectified()) {
    for (Dense<T>* layer : layers) levels_.push_back({&layer->map(), {}, {}});
  }

  // Whether `layer`, which may be null, can go on top of `stack`.
  static bool takes(const std::vector<Dense<T>*>& stack, Dense<T>* layer) {
    constexpr Index kMostBytes = 1 << 14;  // of weights, which with their gradient must fit L1
    if (layer == nullptr || !layer->flat()) return false;
    const LinearMap<T>& map = layer->map();
    const Index weights = map.inputs() * map.outputs();
    if (stack.empty()) return weights < EarlyUpdate<T>::kSmallestBlock;
    return stack.back()->rectified() && stack.back()->map().at().bias >= 0 &&
           map.inputs() % kLaneGroup == 0 && weights * Index{sizeof(T)} <= kMostBytes;
  }

  const T* forward(const T* input, const Pass<T>& pass) override {
    for (Level& level : levels_) {
      T* output = workspace(level.output, level.map->outputs() * pass.lanes);
      level.map->apply(input, output, pass, rectified_ || &level != &levels_.back());
      input = output;
    }
    return input;
  }

  T* backward(const T* input, T* dy, bool wanted, const Pass<T>& pass) override {
    const Level& top = levels_.back();
    if (rectified_)
      pass.kernels.where_positive(top.output.data(), dy, this->outputs() * pass.lanes);
    if (T* sums = top.map->at().bias_in(pass.gradient)) {
      pass.kernels.sum_lines(dy, this->outputs(), pass.lanes, sums);
    }
    bool turned = false;
    for (Index i = length(levels_) - 1; i > 0; --i) {
      dy = step_down(*levels_[i].map, levels_[i - 1], dy, turned, pass);
      turned = levels_[i].map->outputs() > 1;
    }
    return leave(input, dy, turned, wanted, pass);
  }

 private:
  struct Level {
    LinearMap<T>* map;
    Buffer<T> output;
    Buffer<T> turned;  // the same with each row in one piece
  };

  // Returns the gradient of the level `below`, which is turned unless the map has one output.
  static T* step_down(const LinearMap<T>& map, Level& below, const T* dy, bool turned,
                      const Pass<T>& pass) {
    const Index inputs = map.inputs();
    const Index outputs = map.outputs();
    T* values = outputs == 1 ? below.output.data() : turn(below, below.output.data(), pass);
    (outputs == 1 ? pass.kernels.backward_from_one : pass.kernels.backward)(
        {outputs == 1 ? pass.lanes : pass.rows, inputs, outputs, dy, turned ? outputs : 1,
         turned ? 1 : pass.lanes, pass.weights + map.at().kernel, pass.gradient + map.at().kernel,
         values, below.map->at().bias_in(pass.gradient)});
    return values;
  }

  static T* turn(Level& level, const T* lines, const Pass<T>& pass) {
    const Index units = level.map->outputs();
    T* turned = workspace(level.turned, pass.rows * units);
    pass.kernels.transpose({units, pass.rows, lines, pass.lanes, turned, units, units});
    return turned;
  }

  // The way back through the first level, whose bias has its gradient already.
  T* leave(const T* input, T* dy, bool turned, bool wanted, const Pass<T>& pass) {
    Level& first = levels_.front();
    first.map->kernel_gradient(input, turned ? dy : turn(first, dy, pass), pass);
    if (!wanted) return nullptr;
    const Index units = first.map->outputs();
    T* lines = first.output.data();
    if (turned)
      pass.kernels.transpose({pass.rows, units, dy, units, lines, pass.lanes, pass.lanes});
    T* result = workspace(input_gradient_, first.map->inputs() * pass.lanes);
    first.map->input_gradient(lines, result, false, pass);
    return result;
  }

  bool rectified_;  // the last layer
  std::vector<Level> levels_;
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
