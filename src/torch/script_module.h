#pragma once

#include <memory>
#include <string>
#include <vector>

#include "torch/runtime.h"

namespace nnmix::torch_engine {

// One live copy of a TorchScript module, for use by one thread at a time, inside in_torch().
class Script {
 public:
  // `source` holds `bytes`, `file` (its name, for messages) and perhaps `varies`.
  Script(const Value& source, const at::TensorOptions& options);
  ~Script();

  // Its parameters, then its buffers, each once. Those that can learn require a gradient. Arrays
  // that are empty or not finite, such as an attention mask, stay in the module.
  const std::vector<at::Tensor>& weights() const { return weights_; }
  const std::vector<std::string>& arguments() const { return arguments_; }

  // Whatever the module draws comes from `random`, or from a fixed seed if that is null.
  at::Tensor run(const std::vector<at::Tensor>& inputs, bool training, Random* random);

  // See TorchEngine::describe().
  Value describe(const Value& shape);

  // Throws an error that names the file.
  [[noreturn]] void refuse(const std::string& fault) const;

 private:
  struct Loaded;  // keeps the JIT's headers, which are slow to compile, out of other files

  void adopt(const at::Tensor& tensor, const at::TensorOptions& options);
  void follow_buffers();
  Value probe(const Shape& shape, Value description);

  std::string name_;
  std::unique_ptr<Loaded> loaded_;
  std::vector<at::Tensor> weights_;
  std::vector<Index> buffer_places_;  // of each buffer among those, or -1
  std::vector<std::string> arguments_;
  at::Device device_;
  bool draws_;
};

// As R shows a shape, without the first `skipped` extents.
std::string shape_text(at::IntArrayRef sizes, std::size_t skipped = 0);

// The gradients of sum(output * slopes). One by an input that it does not depend on is undefined.
std::vector<at::Tensor> gradients(const at::Tensor& output, const at::Tensor& slopes,
                                  const std::vector<at::Tensor>& inputs);

}  // namespace nnmix::torch_engine
