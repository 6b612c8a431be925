#pragma once

#include "core/network/layer.h"

namespace nnmix {

template <class T>
class Dropout : public Layer<T> {
 public:
  Dropout(const Value& layer, const Shape& input) : Layer<T>(input), rate_(layer["rate"].number()) {
    if (!(rate_ >= 0 && rate_ < 1)) damaged("a dropout rate is out of range");
  }

  const T* forward(const T* input, const Pass<T>& pass) override {
    if (!pass.training()) return input;
    const Index size = this->outputs() * pass.lanes;
    pass.kernels.dropout_mask(pass.random->next(), rate_, workspace(mask_, size), size);
    pass.kernels.multiply(input, mask_.data(), workspace(output_, size), size);
    return output_.data();
  }

  T* backward(const T* /*input*/, T* gradient, bool /*wanted*/, const Pass<T>& pass) override {
    pass.kernels.multiply(gradient, mask_.data(), gradient, this->outputs() * pass.lanes);
    return gradient;
  }

 private:
  double rate_;
  Buffer<T> mask_;
  Buffer<T> output_;
};

}  // namespace nnmix
