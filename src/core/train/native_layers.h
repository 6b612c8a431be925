#pragma once

#include "core/network/sequence.h"
#include "core/train/engine.h"

namespace nnmix {

// The native engine: a Sequence, which must outlive it, on the kernels.
template <class T>
class NativeLayers : public Layers<T> {
 public:
  explicit NativeLayers(Sequence<T>& sequence) : sequence_(sequence) {}

  const T* forward(const Batch<T>& batch, const Pass<T>& pass, bool to_link) override {
    if (batch.gathered != nullptr) return sequence_.forward(batch.gathered, pass, to_link);
    batch.inputs.gather(batch.rows, workspace(input_, batch.inputs.columns() * pass.lanes));
    return sequence_.forward(input_.data(), pass, to_link);
  }

  void backward(T* output_gradient, const Pass<T>& pass, bool to_link) override {
    sequence_.backward(output_gradient, false, pass, to_link);
  }

  const T* link(const Pass<T>& /*pass*/) override { return sequence_.link(); }
  const T* activate(const Pass<T>& pass) override { return sequence_.activate(pass); }
  const T* output_of(Index specified, const Pass<T>& /*pass*/) override {
    return sequence_.output_of(specified);
  }

 private:
  Sequence<T>& sequence_;
  Buffer<T> input_;
};

}  // namespace nnmix
