#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/kernels/scalar.h"
#include "core/kernels/special.h"
#include "core/mixture/family.h"

namespace nnmix {

// Remembers one value of a slow function, since the spread is usually the same in every row.
template <double (*Function)(double)>
class LastValue {
 public:
  double operator()(double x) {
    if (x != argument_) value_ = Function(x);
    argument_ = x;
    return value_;
  }

 private:
  double argument_ = std::numeric_limits<double>::quiet_NaN();
  double value_ = 0;
};

// For a family of location and scale: a row's error in units of its spread,
inline double standard_error(const FamilyBatch& b, Index i) {
  return (b.y[i] - b.eta[i]) * std::sqrt(b.precision[i]);
}

// and its results, given a `term` that depends on that `z` alone and the term's `slope`.
inline void set_standard_term(const FamilyBatch& b, Index i, double z, double term, double slope) {
  b.log_density[i] = term;
  b.score[i] = -slope * std::sqrt(b.precision[i]);
  b.score[b.lanes + i] = -slope * z;
}

// A tail whose derivatives by a shape have no closed form, so that they are central differences.
// `log_tail` takes y, eta, the spread and the shape.
template <class LogTail>
void differenced_tail(const FamilyBatch& b, bool has_shape, LogTail log_tail) {
  constexpr double kGap = 2e-5;
  const double up = scalar::exp(kGap);
  for (Index i = 0; i < b.rows; ++i) {
    const double spread = 1 / std::sqrt(b.precision[i]);
    const auto at = [&](double shift, double wider, double fuller) {
      return log_tail(b.y[i], b.eta[i] + shift, spread * wider, b.shape * fuller);
    };
    b.log_density[i] = at(0, 1, 1);
    b.score[i] = (at(kGap * spread, 1, 1) - at(-kGap * spread, 1, 1)) / (2 * kGap * spread);
    b.score[b.lanes + i] = (at(0, up, 1) - at(0, 1 / up, 1)) / (2 * kGap);
    if (has_shape) b.score[2 * b.lanes + i] = (at(0, 1, up) - at(0, 1, 1 / up)) / (2 * kGap);
  }
}

class Gaussian : public Family {
 public:
  bool has_spread() const override { return true; }
  bool is_gaussian() const override { return true; }
  double constant(const double* /*y*/, Index /*stride*/) const override {
    return -scalar::kLogTwoPi / 2;
  }

  void evaluate(const FamilyBatch& b) const override {
    double* square = b.scratch;
    std::copy_n(b.y, b.rows, square);
    b.kernels.add_scaled(-1, b.eta, square, b.rows);
    b.kernels.multiply(square, b.precision, b.score, b.rows);
    b.kernels.multiply(square, b.score, square, b.rows);
    b.kernels.affine(1, -1, square, b.score + b.lanes, b.rows);
    b.kernels.affine(-0.5, 0, square, b.log_density, b.rows);
    b.kernels.add_scaled(-1, b.log_spread, b.log_density, b.rows);
  }

  void evaluate_tail(const FamilyBatch& b, bool upper) const override {
    for (Index i = 0; i < b.rows; ++i) {
      const double z = standard_error(b, i);
      const double term = special::log_normal_tail(z, upper);
      const double ratio = scalar::exp(-(z * z + scalar::kLogTwoPi) / 2 - term);
      set_standard_term(b, i, z, term, upper ? -ratio : ratio);
    }
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    if (line != other) return false;
    for (Index i = 0; i < b.rows; ++i) out[i] = line == 0 ? b.precision[i] : 2;
    return true;
  }
};

// The spread is the scale, not the standard deviation.
class Student : public Family {
 public:
  bool has_spread() const override { return true; }
  bool has_shape() const override { return true; }
  double constant(const double* /*y*/, Index /*stride*/) const override {
    return -scalar::kLogTwoPi / 2;
  }

  void evaluate(const FamilyBatch& b) const override {
    const double df = b.shape;
    const double height =
        scalar::log_gamma((df + 1) / 2) - scalar::log_gamma(df / 2) - scalar::log(df / 2) / 2;
    for (Index i = 0; i < b.rows; ++i) {
      const double error = b.y[i] - b.eta[i];
      b.scratch[i] = 1 + error * error * b.precision[i] / df;
      b.score[i] = error * b.precision[i] * (df + 1) / (df * b.scratch[i]);
      b.score[b.lanes + i] = error * b.score[i] - 1;
    }
    b.kernels.log(b.scratch, b.scratch, b.rows);
    b.kernels.affine(-(df + 1) / 2, height, b.scratch, b.log_density, b.rows);
    b.kernels.add_scaled(-1, b.log_spread, b.log_density, b.rows);
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    if (line != other) return false;
    for (Index i = 0; i < b.rows; ++i) {
      out[i] = (line == 0 ? (b.shape + 1) * b.precision[i] : 2 * b.shape) / (b.shape + 3);
    }
    return true;
  }

  void evaluate_tail(const FamilyBatch& b, bool upper) const override {
    differenced_tail(b, true, [=](double y, double eta, double spread, double df) {
      const double square = (y - eta) * (y - eta) / (spread * spread);
      const double log_far =
          special::log_beta_tail(df / (df + square), square / (df + square), df / 2, 0.5, false) -
          scalar::log(2);
      return (y > eta) == upper ? log_far : special::log_complement(log_far);
    });
  }

  void shape_score(const FamilyBatch& b, double* out) const override {
    const double df = b.shape;
    const double height = scalar::digamma((df + 1) / 2) - scalar::digamma(df / 2);
    for (Index i = 0; i < b.rows; ++i) {
      out[i] = (df * (height - b.scratch[i]) + b.score[b.lanes + i]) / 2;
    }
  }
};

// Log link. The spread is the coefficient of variation, so `precision` is the gamma shape.
class Gamma : public Family {
 public:
  bool has_spread() const override { return true; }
  double lowest_log_spread() const override { return -9; }
  double constant(const double* y, Index /*stride*/) const override { return -scalar::log(*y); }

  void evaluate(const FamilyBatch& b) const override {
    double* log_ratio = b.scratch;
    double* ratio = b.scratch + b.lanes;
    b.kernels.log(b.y, log_ratio, b.rows);
    b.kernels.add_scaled(-1, b.eta, log_ratio, b.rows);
    b.kernels.exp(log_ratio, ratio, b.rows);
    LastValue<scalar::log_gamma> log_gamma;
    LastValue<scalar::digamma> digamma;
    for (Index i = 0; i < b.rows; ++i) {
      const double shape = b.precision[i];
      const double kernel = log_ratio[i] - ratio[i] - 2 * b.log_spread[i];
      b.log_density[i] = shape * kernel - log_gamma(shape);
      b.score[i] = shape * (ratio[i] - 1);
      b.score[b.lanes + i] = -2 * shape * (kernel + 1 - digamma(shape));
    }
  }

  void evaluate_tail(const FamilyBatch& b, bool upper) const override {
    differenced_tail(b, false, [=](double y, double eta, double spread, double /*shape*/) {
      const double shape = 1 / (spread * spread);
      return special::log_gamma_tail(shape * y * scalar::exp(-eta), shape, upper);
    });
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    if (line != other) return false;
    LastValue<scalar::trigamma> trigamma;
    for (Index i = 0; i < b.rows; ++i) {
      const double shape = b.precision[i];
      out[i] = line == 0 ? shape : 4 * shape * (shape * trigamma(shape) - 1);
    }
    return true;
  }
};

}  // namespace nnmix
