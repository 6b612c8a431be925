#pragma once

#include "core/mixture/families/continuous.h"

namespace nnmix {

// The Gaussian family, on the log of the response.
class Lognormal : public Gaussian {
 public:
  double constant(const double* y, Index stride) const override {
    return Gaussian::constant(y, stride) - scalar::log(*y);
  }

  void transform(double* y, Index rows) const override {
    for (Index i = 0; i < rows; ++i) y[i] = scalar::log(y[i]);
  }
};

}  // namespace nnmix
