#pragma once

#include <memory>
#include <vector>

#include "core/base/matrix.h"

namespace nnmix {

// An information matrix, factored from its upper triangle. A trace of damping keeps a step finite
// along directions that the weighted rows do not determine, and moves no optimum.
class Curvature {
 public:
  explicit Curvature(const Matrix& information);

  // Newton's step.
  std::vector<double> step(const std::vector<double>& score) const;

 private:
  struct Factors;
  std::shared_ptr<const Factors> factors_;
};

inline std::vector<double> newton_step(const Matrix& information,
                                       const std::vector<double>& score) {
  return Curvature(information).step(score);
}

// Whether all of a matrix's eigenvalues exceed this share of their mean. It reads the upper half.
bool eigenvalues_above(const Matrix& symmetric, double share);

}  // namespace nnmix
