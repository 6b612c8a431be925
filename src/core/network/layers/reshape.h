#pragma once

#include "core/network/layer.h"

namespace nnmix {

// Features already lie in Keras's row-major order, so flattening and reshaping move nothing.
template <class T>
class Reshape : public Layer<T> {
 public:
  Reshape(Shape target, const Shape& input) : Layer<T>(std::move(target)) {
    if (this->outputs() != size_of(input)) damaged("a reshape changes the number of features");
  }

  const T* forward(const T* input, const Pass<T>& /*pass*/) override { return input; }

  T* backward(const T* /*input*/, T* gradient, bool /*wanted*/, const Pass<T>& /*pass*/) override {
    return gradient;
  }
};

}  // namespace nnmix
