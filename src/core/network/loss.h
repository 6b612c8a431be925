#pragma once

#include <string>

#include "core/base/matrix.h"
#include "core/network/layer.h"

namespace nnmix {

// The area under the ROC curve is no mean over rows. So the positives and the negatives are tallied
// in this many bins of their log odds, which batches and shards can add up.
constexpr Index kRankBins = 1024;

// `counts` holds the negatives of each bin, then the positives. Ties within a bin count half.
double area_under_curve(const double* counts);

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

  // How many sums a metric keeps. If there are several, count_ranks() adds a batch to them.
  Index figures() const { return kind_ == Kind::ranks ? 2 * kRankBins : 1; }
  void count_ranks(const T* output, const T* targets, const Pass<T>& pass, double* counts);

 private:
  enum class Kind {
    squared,
    absolute,
    huber,
    poisson,
    binary,
    categorical,
    mix,
    hit,
    top_hit,
    ranks
  };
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
