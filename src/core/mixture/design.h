#pragma once

#include <vector>

#include "core/base/matrix.h"
#include "core/kernels/kernels.h"

namespace nnmix {

// A linear model's columns, made orthogonal with unit mean square, so that Newton's equations are
// as well conditioned as the weights allow. As in lm(), a column that earlier ones explain is
// aliased, and left out.
class Design {
 public:
  // `scaling` is as for Inputs. With `intercept`, a column of ones comes first.
  Design(const MatrixView& x, const Value& scaling, bool intercept, Index rows,
         const Kernels<double>& kernels);

  bool has_intercept() const { return intercept_; }
  Index rank() const { return length(basis_); }

  // Writes rank() lines of padded(rows.count) lanes.
  void gather(RowSpan rows, double* lines) const;

  // The coefficients of the scaled columns, intercept first, with NaN for the aliased ones.
  std::vector<double> original_coefficients(const double* in_basis) const;

 private:
  bool intercept_;
  std::vector<Buffer<double>> basis_;
  std::vector<std::vector<double>> recipes_;  // each basis column from the original ones
  std::vector<bool> aliased_;
};

}  // namespace nnmix
