#pragma once

#include "core/mixture/families/continuous.h"

namespace nnmix {

// The log of the response is eta plus the spread times the log of a standard exponential, as in an
// accelerated failure time model. The Weibull shape is one over the spread.
class Weibull : public Family {
 public:
  bool has_spread() const override { return true; }
  double lowest_log_spread() const override { return -16; }
  double constant(const double* y, Index /*stride*/) const override { return -scalar::log(*y); }

  void transform(double* y, Index rows) const override {
    for (Index i = 0; i < rows; ++i) y[i] = scalar::log(y[i]);
  }

  void evaluate(const FamilyBatch& b) const override {
    for_each_row(b, [&](Index i, double z, double hazard) {
      set_standard_term(b, i, z, z - hazard, 1 - hazard);
      b.log_density[i] -= b.log_spread[i];
      b.score[b.lanes + i] -= 1;
    });
  }

  void evaluate_tail(const FamilyBatch& b, bool upper) const override {
    for_each_row(b, [&](Index i, double z, double hazard) {
      if (upper) return set_standard_term(b, i, z, -hazard, -hazard);
      const double log_below = z < -40 ? z : special::log_complement(-hazard);
      set_standard_term(b, i, z, log_below, scalar::exp(z - hazard - log_below));
    });
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    constexpr double kBetween = 0.42278433509846713;  // 1 less Euler's constant
    constexpr double kOfSpread = 1.8236806608528793;  // its square, plus pi^2 / 6
    for (Index i = 0; i < b.rows; ++i) {
      out[i] = line == 0 ? b.precision[i] : kOfSpread;
      if (line != other) out[i] = kBetween * std::sqrt(b.precision[i]);
    }
    return true;
  }

 private:
  // Calls use(row, its standardised error, its cumulative hazard).
  template <class Use>
  static void for_each_row(const FamilyBatch& b, Use use) {
    constexpr double kHighest = 300;  // so that a squared score is finite
    double* z = b.scratch;
    double* hazard = b.scratch + b.lanes;
    for (Index i = 0; i < b.rows; ++i) z[i] = std::min(standard_error(b, i), kHighest);
    b.kernels.exp(z, hazard, b.rows);
    for (Index i = 0; i < b.rows; ++i) use(i, z[i], hazard[i]);
  }
};

}  // namespace nnmix
