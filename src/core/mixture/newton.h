#pragma once

#include <memory>
#include <vector>

#include "core/base/matrix.h"

namespace nnmix {

// An information matrix, factored from its upper triangle. A trace of damping keeps a step finite
// along directions that the weighted rows do not determine, and moves no optimum.
class Curvature {
 public:
  explicit Curvature(const Matrix& information) { add_block(information); }
  // One that is zero but for these blocks on its diagonal.
  explicit Curvature(const std::vector<Matrix>& blocks) {
    for (const Matrix& block : blocks) add_block(block);
  }

  // Newton's step.
  std::vector<double> step(const std::vector<double>& score) const;

 private:
  struct Factors;
  void add_block(const Matrix& information);

  std::vector<std::shared_ptr<const Factors>> blocks_;
};

inline std::vector<double> newton_step(const Matrix& information,
                                       const std::vector<double>& score) {
  return Curvature(information).step(score);
}

// Whether all of a matrix's eigenvalues exceed this share of their mean. It reads the upper half.
bool eigenvalues_above(const Matrix& symmetric, double share);

}  // namespace nnmix
