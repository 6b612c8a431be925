#pragma once

#include "core/mixture/predictor.h"

namespace nnmix {

// Student's degrees of freedom are kept within these bounds, so that the mean exists.
constexpr double kLowestShape = 1.5;
constexpr double kHighestShape = 200;

// The most likely constant log spread, and any shape, of independent rows with these `outputs`.
Variance fit_spread(const WeightedResponse& target, const Matrix& outputs,
                    const Kernels<double>& kernels);

}  // namespace nnmix
