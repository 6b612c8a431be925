#pragma once

#include <algorithm>
#include <vector>

#include "core/network/sequence.h"

namespace nnmix {

// Branches that all read the input, and whose outputs are added: an ensemble as one network.
template <class T>
class Sum : public Layer<T> {
 public:
  Sum(std::vector<Sequence<T>> branches, const Shape& input)
      : Layer<T>(common_shape(branches)), branches_(std::move(branches)), inputs_(size_of(input)) {}

  const T* forward(const T* input, const Pass<T>& pass) override {
    const Index size = this->outputs() * pass.lanes;
    T* output = workspace(output_, size);
    std::fill_n(output, size, T(0));
    for (Sequence<T>& branch : branches_) {
      pass.kernels.add_scaled(1, branch.forward(input, pass), output, size);
    }
    return output;
  }

  T* backward(const T* /*input*/, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    const Index size = this->outputs() * pass.lanes;
    const Index input_size = wanted ? inputs_ * pass.lanes : 0;
    T* result = workspace(input_gradient_, input_size);
    std::fill_n(result, input_size, T(0));
    for (Sequence<T>& branch : branches_) {
      std::copy_n(output_gradient, size, workspace(branch_gradient_, size));
      const T* slopes = branch.backward(branch_gradient_.data(), wanted, pass);
      if (wanted) pass.kernels.add_scaled(1, slopes, result, input_size);
    }
    return result;
  }

 private:
  static Shape common_shape(const std::vector<Sequence<T>>& branches) {
    if (branches.empty()) damaged("a sum has no branches");
    for (const Sequence<T>& branch : branches) {
      if (branch.shape() != branches[0].shape()) damaged("a sum's branches differ in shape");
    }
    return branches[0].shape();
  }

  std::vector<Sequence<T>> branches_;
  Index inputs_;
  Buffer<T> output_;
  Buffer<T> branch_gradient_;
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
