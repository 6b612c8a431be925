#pragma once

#include "core/network/layer.h"

namespace nnmix {

// A TorchScript module's place in a network: its shape and its weights. Only libtorch can run it.
template <class T>
class Module : public Layer<T> {
 public:
  Module(const Value& layer, WeightLayout& layout) : Layer<T>(read_shape(layer["output_shape"])) {
    for (const Value::Field& array : layer["weights"].items()) {
      const Shape shape = read_shape(array.value["shape"]);
      WeightBlock block;
      block.size = size_of(shape);
      block.initializer = "zeros";
      block.given = true;
      block.trainable = array.value["trainable"].flag();
      if (block.trainable && length(shape) > 1) block.role = WeightBlock::Role::kernel;
      layout.add(layer, "module", block);
    }
  }

  const T* forward(const T* /*input*/, const Pass<T>& /*pass*/) override { refuse(); }
  T* backward(const T* /*input*/, T* /*gradient*/, bool /*wanted*/,
              const Pass<T>& /*pass*/) override {
    refuse();
  }

 private:
  [[noreturn]] static void refuse() { damaged("a TorchScript module is on the native engine"); }
};

}  // namespace nnmix
