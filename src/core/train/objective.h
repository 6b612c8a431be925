#pragma once

#include "core/base/matrix.h"
#include "core/train/network.h"

namespace nnmix {

// What a network is trained to make small: a Keras loss, or a family's negative log-likelihood.
template <class T>
class Objective {
 public:
  virtual ~Objective() = default;

  // Whether evaluate() takes the network's output before its last activation.
  virtual bool on_link_scale() const = 0;

  // Returns the weighted sum of the rows' losses. Writes `scale` times its derivatives by the
  // outputs, with zeros in the padding.
  virtual double evaluate(const T* output, RowSpan rows, const Pass<T>& pass, double scale,
                          T* gradient) = 0;

  // A hint that these rows are next.
  virtual void prefetch(RowSpan /*rows*/) const {}

  // Adds each metric's sum over the batch that was just evaluated.
  virtual Index metrics() const { return 0; }
  virtual void measure(Network<T>& /*network*/, const T* /*output*/, const Pass<T>& /*pass*/,
                       double* /*sums*/) {}
};

}  // namespace nnmix
