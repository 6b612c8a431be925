#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/base/host.h"
#include "core/mixture/design.h"
#include "core/mixture/response.h"

namespace nnmix {

// All classes' linear models of some responses, where a few weighted sums give the M-step.
//
// `parameters` has a column for each class: its coefficients, then Variance::flat(). Numbers by row
// are kept in blocks of kCrossLanes rows, each with a line for each class or response.
class ClosedForm {
 public:
  // The M-step's parameters, and the slope of its objective where it began.
  struct Solution {
    Matrix best;
    Matrix slope;
  };

  virtual ~ClosedForm() = default;
  virtual void add_log_densities(const Matrix& parameters, double* lines) = 0;
  // Writes the places of its own parameters, and no others.
  virtual void solve(const Matrix& parameters, const double* weights, Solution& solution) = 0;
};

// Calls use(start, block, lanes) for each block of those.
template <class Use>
void for_each_short_block(RowSpan rows, Use use) {
  for (Index start = 0; start < rows.count; start += kCrossLanes) {
    const RowSpan block = rows.part(start, kCrossLanes);
    use(start, block, padded(block.count));
  }
}

// A whole outcome in closed forms. It takes the place of the experts' steps, the variances' step
// and the component.
class ClosedForms {
 public:
  // Nothing unless all of the family has them, with this design and structure. All arguments but
  // `response` must outlive it.
  static std::optional<ClosedForms> of(const Response& response, const Design& design, RowSpan rows,
                                       const Kernels<double>& kernels);

  // `by_slot` is slots by classes. `slot` is each row's.
  void add_log_densities(const Matrix& parameters, const RowList& slot, Matrix& by_slot,
                         Host& host);
  // `weights` is rows by classes.
  ClosedForm::Solution solve(const Matrix& parameters, const Matrix& weights, Host& host);

 private:
  ClosedForms(RowSpan rows, const double* frequencies) : rows_(rows), frequencies_(frequencies) {}

  RowSpan rows_;
  const double* frequencies_;
  std::vector<std::unique_ptr<ClosedForm>> forms_;
  Buffer<double> lines_;
};

}  // namespace nnmix
