#pragma once

#include "core/mixture/families/continuous.h"

namespace nnmix {

// Logit link. The two shapes are `precision` times the mean, and times one less the mean.
class Beta : public Family {
 public:
  bool has_spread() const override { return true; }
  double lowest_log_spread() const override { return -9; }
  double constant(const double* y, Index /*stride*/) const override {
    return -scalar::log(*y) - scalar::log(1 - *y);
  }

  void evaluate(const FamilyBatch& b) const override {
    double* mean = b.scratch;
    double* rest = b.scratch + b.lanes;  // 1 - mean, without the subtraction's rounding
    double* log_y = b.log_density;
    double* log_other = b.scratch + 2 * b.lanes;  // log(1 - y)
    b.kernels.activate(Activation::sigmoid, b.eta, mean, nullptr, b.rows);
    b.kernels.affine(-1, 0, b.eta, rest, b.rows);
    b.kernels.activate(Activation::sigmoid, rest, rest, nullptr, b.rows);
    b.kernels.log(b.y, log_y, b.rows);
    b.kernels.affine(-1, 1, b.y, log_other, b.rows);
    b.kernels.log(log_other, log_other, b.rows);
    LastValue<scalar::log_gamma> log_gamma;
    LastValue<scalar::digamma> digamma;
    for (Index i = 0; i < b.rows; ++i) {
      const double total = b.precision[i];
      const double first = total * mean[i];
      const double second = total * rest[i];
      const double by_first = log_y[i] - scalar::digamma(first);
      const double by_second = log_other[i] - scalar::digamma(second);
      b.log_density[i] = log_gamma(total) - scalar::log_gamma(first) - scalar::log_gamma(second) +
                         first * log_y[i] + second * log_other[i];
      b.score[i] = first * rest[i] * (by_first - by_second);
      b.score[b.lanes + i] = -2 * (total * digamma(total) + first * by_first + second * by_second);
    }
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    LastValue<scalar::trigamma> trigamma;
    for (Index i = 0; i < b.rows; ++i) {
      const double total = b.precision[i];
      const double first = total * b.scratch[i];
      const double second = total * b.scratch[b.lanes + i];
      // How each shape moves with a line of the score.
      const double shift = first * second / total;
      const auto moves_first = [&](Index by) { return by == 0 ? shift : -2 * first; };
      const auto moves_second = [&](Index by) { return by == 0 ? -shift : -2 * second; };
      out[i] = moves_first(line) * moves_first(other) * scalar::trigamma(first) +
               moves_second(line) * moves_second(other) * scalar::trigamma(second);
      if (line == 1 && other == 1) out[i] -= 4 * total * total * trigamma(total);
    }
    return true;
  }
};

}  // namespace nnmix
