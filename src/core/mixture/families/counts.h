#pragma once

#include <algorithm>

#include "core/mixture/families/continuous.h"

namespace nnmix {

class Poisson : public Family {
 public:
  double constant(const double* y, Index /*stride*/) const override {
    return -scalar::log_factorial(*y);
  }

  void evaluate(const FamilyBatch& b) const override {
    double* mean = b.scratch;
    b.kernels.exp(b.eta, mean, b.rows);
    for (Index i = 0; i < b.rows; ++i) {
      b.log_density[i] = b.y[i] * b.eta[i] - mean[i];
      b.score[i] = b.y[i] - mean[i];
    }
  }

  bool information(const FamilyBatch& b, Index /*a*/, Index /*b*/, double* out) const override {
    std::copy_n(b.scratch, b.rows, out);
    return true;
  }
};

// The variance is mean + (spread * mean)^2, so `precision` is the size, theta.
class NegativeBinomial : public Poisson {
 public:
  bool has_spread() const override { return true; }
  double lowest_log_spread() const override { return -7; }

  void evaluate(const FamilyBatch& b) const override {
    double* log_odds = b.scratch;
    double* share = b.scratch + b.lanes;    // mean / (mean + size)
    double* gap = b.scratch + 2 * b.lanes;  // -log(1 - share)
    std::copy_n(b.eta, b.rows, log_odds);
    b.kernels.add_scaled(2, b.log_spread, log_odds, b.rows);
    b.kernels.activate(Activation::softplus, log_odds, gap, share, b.rows);
    LastValue<scalar::log_gamma> log_gamma;
    LastValue<scalar::digamma> digamma;
    for (Index i = 0; i < b.rows; ++i) {
      const double size = b.precision[i];
      const double y = b.y[i];
      const double rising = y == 0 ? 0 : scalar::log_gamma(y + size) - log_gamma(size);
      const double rising_slope = y == 0 ? 0 : scalar::digamma(y + size) - digamma(size);
      b.log_density[i] = rising + y * log_odds[i] - (y + size) * gap[i];
      b.score[i] = y - (y + size) * share[i];
      b.score[b.lanes + i] = 2 * (b.score[i] - size * (rising_slope - gap[i]));
    }
  }

  // The spread's information has no closed form; the squared score stands in.
  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    if (line != other) return false;
    const double* first = line == 0 ? b.precision : b.score + b.lanes;
    const double* second = line == 0 ? b.scratch + b.lanes : first;
    b.kernels.multiply(first, second, out, b.rows);
    return true;
  }
};

}  // namespace nnmix
