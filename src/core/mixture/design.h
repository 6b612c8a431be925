#pragma once

#include <optional>
#include <vector>

#include "core/train/inputs.h"

namespace nnmix {

// A linear model's columns, in a basis in which Newton's equations are as well conditioned as the
// weights allow. Many rows whose scaled columns are such a basis already are read where they lie.
// Any others are copied, and made orthogonal with unit mean square; as in lm(), a column that
// earlier ones explain is then aliased, and left out.
class Design {
 public:
  // `x` must outlive it. `scaling` is as for Inputs. With `intercept`, a column of ones comes
  // first.
  Design(const MatrixView& x, const Value& scaling, bool intercept, Index rows,
         const Kernels<double>& kernels);

  bool has_intercept() const { return intercept_; }
  Index rank() const { return length(recipes_); }

  // Writes rank() lines of padded(rows.count) lanes.
  void gather(RowSpan rows, double* lines) const;
  // Appends the places from which gather() would read the rows from `first` on, if they are runs.
  void list_runs(Index first, std::vector<const double*>& runs) const;

  // A linear model's state: its coefficients `in_basis`, rank() for each output, and as those of
  // the scaled columns (`coefficients`), intercept first, with NaN for the aliased ones.
  Value describe(const double* in_basis, Index outputs) const;
  // The first of those from a state, which may be null.
  const Value& coefficients_in(const Value& state) const {
    return state[in_place_ ? "coefficients" : "in_basis"];
  }

 private:
  bool well_conditioned(Index rows, Index columns, const Kernels<double>& kernels) const;
  void make_orthogonal(const MatrixView& x, const Scaling& scaled, Index rows,
                       const Kernels<double>& kernels);

  bool intercept_;
  std::optional<Inputs<double>> in_place_;
  Index stride_;
  Buffer<double> basis_;
  std::vector<std::vector<double>> recipes_;  // each basis column from the original ones
  std::vector<bool> aliased_;
};

}  // namespace nnmix
