#pragma once

#include <vector>

#include "core/base/host.h"
#include "core/base/matrix.h"
#include "core/kernels/kernels.h"

namespace nnmix {

// Several weighted regressions on one design, all in blocks of kCrossLanes rows. A block holds a
// line of padded(its rows) for each of the design's columns, or for each regression.
struct WideRegressions {
  Index rows;
  const double* design;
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
