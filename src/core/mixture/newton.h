#pragma once

#include <vector>

#include "core/base/matrix.h"

namespace nnmix {

// Solves information * step = score, reading the upper triangle. A trace of damping keeps the step
// finite along directions that the weighted rows do not determine, and moves no optimum.
std::vector<double> newton_step(const Matrix& information, const std::vector<double>& score);

// Whether all of a matrix's eigenvalues exceed this share of their mean. It reads the upper half.
bool eigenvalues_above(const Matrix& symmetric, double share);

}  // namespace nnmix
