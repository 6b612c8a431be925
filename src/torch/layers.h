#pragma once

#include <ATen/core/grad_mode.h>
#include <map>

#include "core/train/engine.h"
#include "torch/operations.h"

namespace nnmix::torch_engine {

// A network's layers on libtorch. Rows that the core has cached go to the device once and stay;
// others go a batch at a time. Only the outputs come back, for the loss.
template <class T>
class TorchLayers : public Layers<T> {
 public:
  TorchLayers(const Value& specification, const WeightLayout& layout)
      : options_(options_for<T>(open_device(specification["device"].text()))),
        shape_(read_shape(specification["input_shape"])),
        size_(layout.size()) {
    StageBuilder builder(layout, options_);
    stages_ = builder.build(specification["layers"]);
    given_ = std::move(builder.given);
  }

  const T* forward(const Batch<T>& batch, const Pass<T>& pass, bool to_link) override {
    return in_torch([&] {
      const at::AutoGradMode recording(pass.training());
      const auto draw_mask = [this, pass](double rate, Index features) {
        T* mask = workspace(scratch_, features * pass.lanes);
        pass.kernels.dropout_mask(pass.random->next(), rate, mask, features * pass.lanes);
        return upload(mask, features, pass);
      };
      trip_ = {pass.training(),
               pass.random,
               draw_mask,
               tensor_over(pass.weights, {size_}, options_),
               {},
               {}};
      outputs_.clear();
      at::Tensor values = link_ = input_of(batch, pass).view(batch_sizes(pass.rows, shape_));
      for (const Stage& stage : stages_) {
        if (stage.body) values = stage.body(values, trip_);
        if (stage.body || stage.activation) link_ = values;
        if (stage.activation) values = stage.activation(values, trip_);
        outputs_.push_back(values);
      }
      return to_link ? link(pass) : activate(pass);
    });
  }

  void backward(T* output_gradient, const Pass<T>& pass, bool to_link) override {
    in_torch([&] {
      const at::Tensor& output = to_link ? link_ : outputs_.back();
      const at::Tensor slopes = upload(output_gradient, output.numel() / pass.rows, pass);
      store_gradient(trip_, output, slopes.view(output.sizes()),
                     tensor_over(pass.gradient, {size_}, options_));
    });
  }

  const T* link(const Pass<T>& pass) override { return download(link_, -1, pass); }
  const T* activate(const Pass<T>& pass) override { return output_of(length(stages_) - 1, pass); }
  const T* output_of(Index specified, const Pass<T>& pass) override {
    return download(outputs_.at(specified), specified, pass);
  }

  void put_given_weights(std::vector<double>& weights) const override {
    in_torch([&] {
      for (const auto& [offset, values] : given_) {
        tensor_over(&weights[offset], {values.numel()}, options_for<double>()).copy_(values);
      }
    });
  }

 private:
  at::Tensor input_of(const Batch<T>& batch, const Pass<T>& pass) {
    const Inputs<T>& inputs = batch.inputs;
    if (inputs.cached() == nullptr) {
      inputs.gather(batch.rows, workspace(scratch_, inputs.columns() * pass.lanes));
      return upload(scratch_.data(), inputs.columns(), pass);
    }
    if (resident_source_.lock() != inputs.cached()) {
      const std::vector<std::int64_t> sizes{inputs.rows(), inputs.columns()};
      resident_ = tensor_over(inputs.cached().get(), sizes, options_for<T>()).to(options_);
      resident_source_ = inputs.cached();
    }
    const at::Tensor rows = tensor_over(batch.rows.rows, {pass.rows}, options_for<Row>());
    return resident_.index_select(0, rows.to(options_.device()));
  }

  at::Tensor upload(const T* lines, Index features, const Pass<T>& pass) const {
    // Sent as they lie, since a GPU transposes much faster.
    const at::Tensor sent = tensor_over(lines, {features, pass.lanes}, options_for<T>());
    return sent.to(options_).narrow(1, 0, pass.rows).t().clone(at::MemoryFormat::Contiguous);
  }

  const T* download(const at::Tensor& values, Index slot, const Pass<T>& pass) {
    const Index features = values.numel() / pass.rows;
    Buffer<T>& lines = downloads_[slot];
    lines.assign(features * pass.lanes, 0);
    in_torch([&] { rows_over(lines.data(), features, pass).copy_(values.detach().flatten(1)); });
    return lines.data();
  }

  at::TensorOptions options_;
  Shape shape_;
  Index size_;
  std::vector<Stage> stages_;
  std::vector<std::pair<Index, at::Tensor>> given_;
  std::weak_ptr<T[]> resident_source_;  // NOLINT(modernize-avoid-c-arrays)
  at::Tensor resident_;
  Trip trip_{};
  at::Tensor link_;
  std::vector<at::Tensor> outputs_;
  std::map<Index, Buffer<T>> downloads_;
  Buffer<T> scratch_;
};

}  // namespace nnmix::torch_engine
