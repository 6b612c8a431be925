#pragma once

#include "core/mixture/predictor.h"

namespace nnmix {

// The most likely constant log spread, and any shape, of independent rows with these `outputs`.
Variance fit_spread(const WeightedResponse& target, const Matrix& outputs,
                    const Kernels<double>& kernels);

}  // namespace nnmix
