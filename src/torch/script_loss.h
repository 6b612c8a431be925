#pragma once

#include <ATen/core/grad_mode.h>
#include <ATen/ops/ones_like.h>

#include "core/train/engine.h"
#include "torch/script_module.h"

namespace nnmix::torch_engine {

// A TorchScript loss, which runs on the CPU like every other. `response_first` in the specification
// gives the order of its two arguments.
template <class T>
class ScriptLoss : public CustomLoss<T> {
 public:
  ScriptLoss(const Value& specification, Shape output)
      : script_(specification, options_for<T>()),
        shape_(std::move(output)),
        response_first_(specification["response_first"].flag()) {}

  void evaluate(const T* output, const T* targets, Index columns, bool weighted,
                const Pass<T>& pass, T* values, T* slopes) override {
    in_torch([&] {
      const at::AutoGradMode recording(pass.training());
      const Index outputs = size_of(shape_);
      const at::Tensor prediction = batch_of(output, shape_, pass).requires_grad_(pass.training());
      const at::Tensor response =
          batch_of(targets, columns == outputs ? shape_ : Shape{columns}, pass);
      const at::Tensor losses =
          by_row(script_.run(response_first_ ? std::vector{response, prediction}
                                             : std::vector{prediction, response},
                             pass.training(), pass.random),
                 pass.rows, weighted);
      tensor_over(values, {pass.rows}, options_for<T>()).copy_(losses.detach());
      if (!pass.training()) return;
      const at::Tensor slope = gradients(losses, at::ones_like(losses), {prediction})[0];
      if (!slope.defined()) script_.refuse("gives a loss that has no gradient by the prediction");
      rows_over(slopes, outputs, pass).copy_(slope.reshape({pass.rows, outputs}));
    });
  }

 private:
  static at::Tensor batch_of(const T* lines, const Shape& shape, const Pass<T>& pass) {
    return rows_over(lines, size_of(shape), pass)
        .clone(at::MemoryFormat::Contiguous)
        .view(batch_sizes(pass.rows, shape));
  }

  at::Tensor by_row(const at::Tensor& loss, Index rows, bool weighted) const {
    if (loss.dim() > 0 && loss.size(0) == rows) return loss.reshape({rows, -1}).mean(1);
    if (loss.numel() != 1) {
      script_.refuse("must give a loss for each row, or their mean, but for " +
                     std::to_string(rows) + " rows it has shape " + shape_text(loss.sizes()));
    }
    if (weighted) script_.refuse("gives one loss for a batch, so rows cannot be weighted");
    return loss.reshape({1}).expand({rows});
  }

  Script script_;
  Shape shape_;
  bool response_first_;
};

}  // namespace nnmix::torch_engine
