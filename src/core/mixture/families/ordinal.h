#pragma once

#include "core/kernels/scalar.h"
#include "core/kernels/special.h"
#include "core/mixture/families/continuous.h"

namespace nnmix {

// Ordered labels, by the cumulative logit (McCullagh, 1980): the label says between which cuts eta
// plus a logistic error falls. The first cut is 0, and the constants are the logs of the gaps
// between cuts. The response has a column for each label, with a 1 in that of the row.
class Ordinal : public Family {
 public:
  explicit Ordinal(Index labels) : labels_(labels) {
    if (labels < 2) damaged("an ordinal response has fewer than two labels");
  }

  Index response_columns() const override { return labels_; }
  Index constants() const override { return labels_ - 2; }
  Index scratch_lines() const override { return constants() + 4; }
  double constant(const double* /*y*/, Index /*stride*/) const override { return 0; }

  // The first column becomes the label's number.
  void transform(double* y, Index rows) const override {
    for (Index i = 0; i < rows; ++i) {
      Index label = labels_ - 1;
      while (label > 0 && y[label * rows + i] == 0) --label;
      y[i] = static_cast<double>(label);
    }
  }

  void evaluate(const FamilyBatch& b) const override {
    constexpr double kFar = 600;     // stands for the missing cut of the first and last labels
    double* past_lower = b.scratch;  // the chance of falling below the lower cut,
    double* past_upper = b.scratch + b.lanes;  // and above the upper
    double* softplus = b.scratch + 2 * b.lanes;
    double* gaps = b.scratch + 4 * b.lanes;
    for (Index at = 0; at < constants() * b.lanes; at += b.lanes) {
      b.kernels.exp(b.constants + at, gaps + at, b.rows);
    }
    for (Index i = 0; i < b.rows; ++i) {
      const auto label = static_cast<Index>(b.y[i]);
      double lower = -b.eta[i];
      for (Index j = 0; j < label - 1; ++j) lower += gaps[j * b.lanes + i];
      const double upper = lower + (is_inner(label) ? gaps[(label - 1) * b.lanes + i] : 0);
      softplus[i] = label == 0 ? -kFar : lower;
      softplus[b.lanes + i] = label == labels_ - 1 ? -kFar : -upper;
    }
    for (const Index at : {Index{0}, b.lanes}) {
      std::copy_n(softplus + at, b.rows, b.log_density);
      b.kernels.activate(Activation::softplus, b.log_density, softplus + at, b.scratch + at,
                         b.rows);
    }
    double* by_gap = b.score + 2 * b.lanes;
    LastValue<special::expm1> expm1;
    LastValue<scalar::log> log;
    for (Index i = 0; i < b.rows; ++i) {
      const auto label = static_cast<Index>(b.y[i]);
      b.log_density[i] = -softplus[i] - softplus[b.lanes + i];
      b.score[i] = past_lower[i] - past_upper[i];
      for (Index j = 0; j < labels_ - 2; ++j) {
        by_gap[j * b.lanes + i] = j < label - 1 ? -b.score[i] * gaps[j * b.lanes + i] : 0;
      }
      if (!is_inner(label)) continue;
      const Index own = (label - 1) * b.lanes + i;
      const double within = std::max(-expm1(-gaps[own]), 1e-300);
      b.log_density[i] += log(within);
      by_gap[own] = gaps[own] * (past_upper[i] + (1 - within) / within);
    }
  }

  bool information(const FamilyBatch& b, Index /*a*/, Index /*b*/, double* out) const override {
    const double* upper = b.scratch + b.lanes;
    for (Index i = 0; i < b.rows; ++i) {
      out[i] = b.scratch[i] * (1 - b.scratch[i]) + upper[i] * (1 - upper[i]);
    }
    return true;
  }

 private:
  bool is_inner(Index label) const { return label > 0 && label < labels_ - 1; }

  Index labels_;
};

}  // namespace nnmix
