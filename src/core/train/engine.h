// What the training loop asks of an engine. The native one is in native_layers.h, and libtorch's
// in src/torch/.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/network/layer.h"
#include "core/train/inputs.h"
#include "core/train/space.h"

namespace nnmix {

template <class T>
struct Batch {
  const Inputs<T>& inputs;
  RowSpan rows;
  const T* gathered = nullptr;  // what inputs.gather() gives for them, if that is at hand
};

// A network's layers, on one engine. The pass's weights and gradient lie in that engine's space.
// Every other array is in the process's memory, laid out in lanes, and lives until the next
// forward().
template <class T>
class Layers {
 public:
  virtual ~Layers() = default;

  // With `to_link`, these two leave out a last layer that is an activation. backward() sets the
  // pass's gradient, and may overwrite `output_gradient`.
  virtual const T* forward(const Batch<T>& batch, const Pass<T>& pass, bool to_link) = 0;
  virtual void backward(T* output_gradient, const Pass<T>& pass, bool to_link) = 0;

  // The last forward()'s output before that activation, and after it.
  virtual const T* link(const Pass<T>& pass) = 0;
  virtual const T* activate(const Pass<T>& pass) = 0;
  // What a specified layer gave in the last complete forward().
  virtual const T* output_of(Index specified, const Pass<T>& pass) = 0;

  // Overwrites the drawn weights of the layers that bring their own.
  virtual void put_given_weights(std::vector<double>& /*weights*/) const {}
};

// The user's own loss.
template <class T>
class CustomLoss {
 public:
  virtual ~CustomLoss() = default;

  // As Loss::evaluate(), with `columns` lines of targets. A loss that gives only the batch's mean
  // cannot be `weighted`.
  virtual void evaluate(const T* output, const T* targets, Index columns, bool weighted,
                        const Pass<T>& pass, T* values, T* slopes) = 0;
};

// A traced R function, if `specification` has its `steps`, or a family, if it has its `core`.
// Otherwise null.
template <class T>
std::unique_ptr<CustomLoss<T>> make_native_loss(const Value& specification, Index outputs,
                                                const Kernels<double>& kernels);

template <class T>
class TorchParts {
 public:
  virtual ~TorchParts() = default;

  virtual std::unique_ptr<Space<T>> space(const std::string& device) const = 0;
  virtual std::unique_ptr<Layers<T>> layers(const Value& specification,
                                            const WeightLayout& layout) const = 0;
  virtual std::unique_ptr<CustomLoss<T>> loss(const Value& specification,
                                              const Shape& output) const = 0;
};

// All that the second shared library offers.
class TorchEngine {
 public:
  virtual ~TorchEngine() = default;

  virtual const TorchParts<float>& for_float() const = 0;
  virtual const TorchParts<double>& for_double() const = 0;

  // `version`, and the `blas` library's path.
  virtual Value information() const = 0;
  // `script` holds a TorchScript file's `bytes` and its `file` name. The result holds its `weights`
  // (each with `shape` and `trainable`) and the names of its `arguments`; given a `shape` for a
  // row, also its `output_shape` and whether it `varies` from one training pass to the next.
  virtual Value describe(const Value& script, const Value& shape) const = 0;
};

// What a network can run on. `torch` is null until that library is loaded.
struct Engines {
  const KernelSet& kernels;
  const TorchEngine* torch;

  template <class T>
  const TorchParts<T>& torch_parts() const {
    if (torch == nullptr) damaged("it needs the libtorch engine, but does not say so");
    if constexpr (std::is_same_v<T, float>) {
      return torch->for_float();
    } else {
      return torch->for_double();
    }
  }
};

}  // namespace nnmix
