// The native layers, written with libtorch's operations.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "torch/script_module.h"

namespace nnmix::torch_engine {

// One batch's trip through the layers.
struct Trip {
  bool training;
  Random* random;  // null unless training
  // A dropout mask of rows by features, as the native engine would draw it.
  std::function<at::Tensor(double rate, Index features)> draw_mask;
  at::Tensor weights;  // the flat vector
  // The arrays that were used and can learn, each with its place in that vector.
  std::vector<at::Tensor> leaves;
  std::vector<Index> offsets;
};

// Sets the flat `gradient` to that of sum(output * slopes).
void store_gradient(const Trip& trip, const at::Tensor& output, const at::Tensor& slopes,
                    const at::Tensor& gradient);

// Takes and gives tensors of rows by the layer's shape, channels last.
using Operation = std::function<at::Tensor(const at::Tensor&, Trip&)>;

// A specified layer, with its activation apart. Either may be empty.
struct Stage {
  Operation body;
  Operation activation;
};

// Reads layers that Sequence has checked, and takes their blocks of `layout` in the same order.
class StageBuilder {
 public:
  StageBuilder(const WeightLayout& layout, const at::TensorOptions& options)
      : layout_(layout), options_(options) {}

  std::vector<Stage> build(const Value& layers);

  // The weights that TorchScript modules brought, laid out as in the flat vector, with their
  // places.
  std::vector<std::pair<Index, at::Tensor>> given;

 private:
  WeightBlock next_block(bool present = true);
  Operation body(const Value& layer);
  Operation dense(const Value& layer);
  Operation convolution(const Value& layer);
  Operation batch_normalization(const Value& layer);
  Operation residual(const Value& layer);
  Operation sum(const Value& layer);
  Operation soft_steps(const Value& layer);
  Operation embedding(const Value& layer);
  Operation indexed_dense(const Value& layer);
  Operation module(const Value& layer);

  const WeightLayout& layout_;
  at::TensorOptions options_;
  std::size_t taken_ = 0;
};

}  // namespace nnmix::torch_engine
