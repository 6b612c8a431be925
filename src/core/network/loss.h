#pragma once

#include <string>

#include "core/base/matrix.h"
#include "core/network/layer.h"

namespace nnmix {

// One of Keras's losses or metrics, as a figure for each row of a batch.
template <class T>
class Loss {
 public:
  // `last_activation` is the network's. A cross-entropy after its own activation, like one told
  // `from_logits`, works on the logits, where it cannot overflow. With `sparse`, the targets
  // are one line of labels from 0.
  Loss(const Value& specification, Index outputs, bool sparse, const std::string& last_activation);

  // Whether evaluate() takes the network's output before its last activation.
  bool skips_activation() const { return skips_activation_; }

  // `targets` is laid out like `output`. Sets each real lane of `values`, and of `slopes`, the
  // derivatives by the outputs (meaningless for accuracies).
  void evaluate(const T* output, const T* targets, const Pass<T>& pass, T* values, T* slopes);

 private:
  enum class Kind { squared, absolute, huber, poisson, binary, categorical, hit, top_hit, mix };
  struct Batch {
    const T* output;
    const T* targets;
    const Pass<T>& pass;
    T* values;
    T* slopes;
  };

  template <class Term>
  void average(const Batch& batch, Term term) const;
  const T* expand_labels(const Batch& batch);
  void poisson(const Batch& batch);
  void binary_from_logits(const Batch& batch);
  void binary_from_probabilities(const Batch& batch);
  void categorical_from_logits(const Batch& batch);
  void categorical_from_probabilities(const Batch& batch);
  void top_hit(const Batch& batch) const;
  void gaussian_mixture(const Batch& batch);

  Kind kind_;
  Index outputs_;
  T setting_;  // Huber's delta, or the threshold of binary accuracy
  bool sparse_;
  bool from_logits_ = false;
  bool skips_activation_ = false;
  Buffer<T> one_hot_;
  Buffer<T> first_;
  Buffer<T> second_;
};

extern template class Loss<float>;
extern template class Loss<double>;

}  // namespace nnmix
