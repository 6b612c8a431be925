#pragma once

#include "core/network/layers/activation.h"
#include "core/network/layers/dense.h"

namespace nnmix {

// A dense layer, a quick activation and a narrow dense layer, as one layer.
template <class T>
class ShallowStack : public Layer<T> {
 public:
  ShallowStack(Dense<T>& hidden, const Elementwise<T>& activation, Dense<T>& top)
      : Layer<T>(top.shape()), hidden_(hidden.map()), kind_(activation.kind()), top_(top.map()) {}

  // Any of them may be null.
  static bool takes(Dense<T>* hidden, const Elementwise<T>* activation, Dense<T>* top) {
    // With more, the products take most of the time, and LinearMap's are faster.
    constexpr Index kMostInputs = 24;
    const auto plain = [](Dense<T>* layer) {
      return layer != nullptr && layer->flat() && !layer->rectified() &&
             layer->map().at().bias >= 0;
    };
    return plain(hidden) && plain(top) && activation != nullptr && activation->quick() &&
           hidden->map().inputs() <= kMostInputs && top->outputs() <= kMostShallowOutputs;
  }

  const T* forward(const T* input, const Pass<T>& pass) override {
    T* output = workspace(output_, top_.outputs() * pass.lanes);
    pass.kernels.shallow_forward(settings(pass), input, output);
    return output;
  }

  T* backward(const T* input, T* dy, bool wanted, const Pass<T>& pass) override {
    pass.kernels.sum_lines(dy, top_.outputs(), pass.lanes, pass.gradient + top_.at().bias);
    pass.kernels.shallow_backward(settings(pass), dy, pass.gradient + hidden_.at().bias,
                                  pass.gradient + top_.at().kernel);
    pass.kernels.dots({hidden_.outputs(), hidden_.inputs(), pass.lanes, slopes_.data(), input,
                       pass.gradient + hidden_.at().kernel, hidden_.inputs()});
    if (!wanted) return nullptr;
    T* result = workspace(input_gradient_, hidden_.inputs() * pass.lanes);
    hidden_.input_gradient(slopes_.data(), result, false, pass);
    return result;
  }

 private:
  Shallow<T> settings(const Pass<T>& pass) {
    return {kind_,
            pass.lanes,
            hidden_.inputs(),
            hidden_.outputs(),
            top_.outputs(),
            pass.weights + hidden_.at().kernel,
            pass.weights + hidden_.at().bias,
            pass.weights + top_.at().kernel,
            pass.weights + top_.at().bias,
            workspace(values_, hidden_.outputs() * pass.lanes),
            workspace(slopes_, hidden_.outputs() * pass.lanes)};
  }

  const LinearMap<T>& hidden_;
  Activation kind_;
  const LinearMap<T>& top_;
  Buffer<T> values_;
  Buffer<T> slopes_;
  Buffer<T> output_;
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
