#pragma once

#include <vector>

#include "core/base/host.h"
#include "core/mixture/wide_design.h"

namespace nnmix {

// Several weighted regressions on one design. Its blocks each have a line for each regression.
struct WideRegressions {
  WideDesign& design;
  const double* weights;  // zero beyond the last row
  const double* errors;   // the fitted values less the response
};

// A regression's weighted sum of squares, and how much a step took from it.
struct Squares {
  double before = 0;
  double gain = 0;
};

// Lowers each regression's sum of squares by conjugate gradients, until little is left to gain.
// That takes a few passes over the design, where the normal equations take half as many as it has
// columns. `coefficients` has a column for each regression.
std::vector<Squares> lower_squares(const WideRegressions& regressions, Matrix& coefficients,
                                   const Kernels<double>& kernels, Host& host);

}  // namespace nnmix
