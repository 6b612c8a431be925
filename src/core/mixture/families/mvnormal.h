#pragma once

#include <algorithm>
#include <vector>

#include "core/kernels/scalar.h"
#include "core/mixture/variance.h"

namespace nnmix {

// Several numbers with a full covariance, by its modified Cholesky factors (Pourahmadi, 1999).
//
// Let r be the errors, each divided by its entry of `units`, and T a lower triangle with a unit
// diagonal. Then T r has independent entries, whose log spreads have the mean `log_spread`. The
// constants are how far all but the last lie above that, and then T's entries, by rows.
class MultivariateNormal : public Family {
 public:
  explicit MultivariateNormal(const Value& specification)
      : units_(specification["units"].numbers()), size_(length(units_)) {
    if (size_ < 2) damaged("a multivariate response has fewer than two columns");
    for (const double unit : units_) height_ -= scalar::kLogTwoPi / 2 + scalar::log(unit);
  }

  Index response_columns() const override { return size_; }
  Index means() const override { return size_; }
  bool has_spread() const override { return true; }
  Index constants() const override { return entry(size_, 0); }
  Index scratch_lines() const override { return 2 * size_ + 3; }
  double constant(const double* /*y*/, Index /*stride*/) const override { return height_; }

  std::vector<SolvablePart> solvable_parts() const override {
    SolvablePart all{SolvablePart::Kind::normal, size_};
    all.units = units_;
    all.lowest_log_spread = lowest_log_spread();
    all.highest_log_spread = kHighestLogSpread;
    return {all};
  }

  void evaluate(const FamilyBatch& b) const override {
    const auto line = [&](auto* lines, Index j) { return lines + j * b.lanes; };
    double* errors = line(b.scratch, size_);
    double* square = line(errors, size_);
    double* pull = square + b.lanes;  // an entry of T r, times its precision
    double* product = pull + b.lanes;
    double* by_spread = line(b.score, size_);
    double* by_constant = by_spread + b.lanes;
    fill_precisions(b);
    std::fill_n(by_spread, b.rows, 0);
    for (Index j = 0; j < size_; ++j) {
      std::copy_n(line(b.y, j), b.rows, product);
      b.kernels.add_scaled(-1, line(b.eta, j), product, b.rows);
      b.kernels.affine(1 / units_[j], 0, product, line(errors, j), b.rows);
      std::copy_n(line(errors, j), b.rows, square);
      for (Index c = 0; c < j; ++c) {
        b.kernels.multiply(line(b.constants, entry(j, c)), line(errors, c), product, b.rows);
        b.kernels.add_scaled(1, product, square, b.rows);
      }
      b.kernels.multiply(square, line(b.scratch, j), pull, b.rows);
      b.kernels.multiply(square, pull, square, b.rows);
      b.kernels.add_scaled(1, square, by_spread, b.rows);
      if (j + 1 < size_) std::copy_n(square, b.rows, line(by_constant, j));
      b.kernels.affine(1 / units_[j], 0, pull, line(b.score, j), b.rows);
      for (Index c = 0; c < j; ++c) {
        b.kernels.multiply(pull, line(b.constants, entry(j, c)), product, b.rows);
        b.kernels.add_scaled(1 / units_[c], product, line(b.score, c), b.rows);
        b.kernels.multiply(pull, line(errors, c), product, b.rows);
        b.kernels.affine(-1, 0, product, line(by_constant, entry(j, c)), b.rows);
      }
    }
    for (Index j = 0; j + 1 < size_; ++j) {
      b.kernels.add_scaled(-1, square, line(by_constant, j), b.rows);
    }
    const auto size = static_cast<double>(size_);
    b.kernels.affine(-0.5, 0, by_spread, b.log_density, b.rows);
    b.kernels.add_scaled(-size, b.log_spread, b.log_density, b.rows);
    b.kernels.affine(1, -size, by_spread, by_spread, b.rows);
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    if (std::max(line, other) == size_) {
      if (line == other) std::fill_n(out, b.rows, 2 * static_cast<double>(size_));
      return line == other;
    }
    std::fill_n(out, b.rows, 0);
    const double per_unit = 1 / (units_[line] * units_[other]);
    for (Index j = std::max(line, other); j < size_; ++j) {
      for (Index i = 0; i < b.rows; ++i) {
        const auto t = [&](Index c) { return c == j ? 1 : b.constants[entry(j, c) * b.lanes + i]; };
        out[i] += t(line) * t(other) * b.scratch[j * b.lanes + i] * per_unit;
      }
    }
    return true;
  }

 private:
  // Which constant an entry of T is.
  Index entry(Index row, Index column) const { return size_ - 1 + row * (row - 1) / 2 + column; }

  // Those of the entries of T r, in the first lines of the scratch.
  void fill_precisions(const FamilyBatch& b) const {
    double* last = b.scratch + (size_ - 1) * b.lanes;
    std::fill_n(last, b.rows, 0);
    for (Index at = 0; at < size_ * b.lanes; at += b.lanes) {
      double* line = b.scratch + at;
      if (line != last) {
        b.kernels.affine(-2, 0, b.constants + at, line, b.rows);
        b.kernels.add_scaled(-1, line, last, b.rows);
      }
      b.kernels.exp(line, line, b.rows);
      b.kernels.multiply(line, b.precision, line, b.rows);
    }
  }

  std::vector<double> units_;
  Index size_;
  double height_ = 0;
};

}  // namespace nnmix
