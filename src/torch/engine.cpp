// The second shared library's one entry point.
#include <torch/version.h>

#include "torch/layers.h"
#include "torch/script_loss.h"
#include "torch/space.h"

namespace nnmix::torch_engine {
namespace {

template <class T>
class Parts : public TorchParts<T> {
 public:
  std::unique_ptr<Space<T>> space(const std::string& device) const override {
    return std::make_unique<TorchSpace<T>>(open_device(device));
  }
  std::unique_ptr<Layers<T>> layers(const Value& specification,
                                    const WeightLayout& layout) const override {
    return in_torch([&] { return std::make_unique<TorchLayers<T>>(specification, layout); });
  }
  std::unique_ptr<CustomLoss<T>> loss(const Value& specification,
                                      const Shape& output) const override {
    return in_torch([&] { return std::make_unique<ScriptLoss<T>>(specification, output); });
  }
};

class Engine : public TorchEngine {
 public:
  const TorchParts<float>& for_float() const override { return floats_; }
  const TorchParts<double>& for_double() const override { return doubles_; }

  Value information() const override {
    Value information;
    information.add("version", Value(std::string(TORCH_VERSION)));
    return information.add("blas", Value(blas_library()));
  }

  Value describe(const Value& script, const Value& shape) const override {
    return in_torch([&] { return Script(script, options_for<float>()).describe(shape); });
  }

 private:
  Parts<float> floats_;
  Parts<double> doubles_;
};

}  // namespace
}  // namespace nnmix::torch_engine

extern "C" [[gnu::visibility("default")]] const nnmix::TorchEngine* nnmix_torch_engine() {
  static const nnmix::torch_engine::Engine kEngine;
  return &kEngine;
}
