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
  Index rank() const { return length(recipes_); }

  // rank() lines of all the rows, padded with zeros, and stride() apart.
  const double* lines() const { return basis_.data(); }
  Index stride() const { return stride_; }

  // Writes rank() lines of padded(rows.count) lanes.
  void gather(RowSpan rows, double* lines) const;

  // A linear model's state: its coefficients `in_basis`, rank() for each output, and as those of
  // the scaled columns (`coefficients`), intercept first, with NaN for the aliased ones.
  Value describe(const double* in_basis, Index outputs) const;

 private:
  bool intercept_;
  Index stride_;
  Buffer<double> basis_;
  std::vector<std::vector<double>> recipes_;  // each basis column from the original ones
  std::vector<bool> aliased_;
};

}  // namespace nnmix
