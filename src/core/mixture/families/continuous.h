#pragma once

#include <algorithm>

#include "core/kernels/scalar.h"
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
  double argument_ = -1;
  double value_ = 0;
};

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
