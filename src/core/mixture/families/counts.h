#pragma once

#include <algorithm>
#include <array>

#include "core/kernels/special.h"
#include "core/mixture/families/continuous.h"

namespace nnmix {

// From here on, a count's density is worked out in a form whose terms stay small. The usual terms
// grow as y log(y) and cancel, which leaves the optimisers nothing but rounding to compare.
constexpr double kLargeCount = 1e4;

class Poisson : public Family {
 public:
  double constant(const double* y, Index /*stride*/) const override {
    if (*y < kLargeCount) return -scalar::log_factorial(*y);
    return -(scalar::kLogTwoPi + scalar::log(*y)) / 2 - 1 / (12 * *y);  // Stirling's series
  }

  void evaluate(const FamilyBatch& b) const override {
    double* mean = b.scratch;
    b.kernels.exp(b.eta, mean, b.rows);
    for (Index i = 0; i < b.rows; ++i) {
      b.log_density[i] = b.y[i] * b.eta[i] - mean[i];
      b.score[i] = b.y[i] - mean[i];
      if (b.y[i] < kLargeCount) continue;
      const double gap = b.eta[i] - scalar::log(b.y[i]);
      b.score[i] = -b.y[i] * special::expm1(gap);
      b.log_density[i] = b.y[i] * gap + b.score[i];
    }
  }

  bool evaluate_group(const GroupBatch& b) const override {
    if (has_spread() || *std::max_element(b.y, b.y + b.rows) >= kLargeCount) return false;
    const auto add_lines = [&b] {
      b.kernels.product({1, b.lanes, b.rows, b.scratch, 0, 1, b.eta, b.lanes, b.log_likelihood,
                         b.lanes, nullptr, true});
    };
    for (Index i = 0; i < b.rows; ++i) b.scratch[i] = b.frequencies[i] * b.y[i];
    add_lines();
    b.kernels.exp(b.eta, b.eta, b.rows * b.lanes);
    for (Index i = 0; i < b.rows; ++i) b.scratch[i] = -b.frequencies[i];
    add_lines();
    for (Index i = 0; i < b.rows; ++i) {
      b.kernels.affine(-1, b.y[i], b.eta + i * b.lanes, b.eta + i * b.lanes, b.lanes);
    }
    return true;
  }

  bool bend(const FamilyBatch& b, double* first, double* second) const override {
    if (has_spread()) return false;
    for (double* line : {first, second}) b.kernels.affine(-1, 0, b.scratch, line, b.rows);
    return true;
  }

  bool information(const FamilyBatch& b, Index /*a*/, Index /*b*/, double* out) const override {
    std::copy_n(b.scratch, b.rows, out);
    return true;
  }
};

// log(gamma(count + size) / gamma(size)), and its derivative by the size. Small counts come again
// and again, mostly with one size, so theirs are remembered.
class Rising {
 public:
  struct Result {
    double value = 0;
    double slope = 0;
  };

  Result operator()(double count, double size) {
    if (count == 0) return {};
    Known& known = known_[count > 0 && count < kKnown ? static_cast<Index>(count) : 0];
    if (known.count != count || known.size != size) {
      known = {count,
               size,
               {scalar::log_gamma(count + size) - log_gamma_(size),
                scalar::digamma(count + size) - digamma_(size)}};
    }
    return known.result;
  }

 private:
  static constexpr Index kKnown = 48;
  struct Known {
    double count = 0;
    double size = 0;
    Result result;
  };

  std::array<Known, kKnown> known_{};
  LastValue<scalar::log_gamma> log_gamma_;
  LastValue<scalar::digamma> digamma_;
};

// The variance is mean + (spread * mean)^2, so `precision` is the size, theta.
class NegativeBinomial : public Poisson {
 public:
  bool has_spread() const override { return true; }
  double lowest_log_spread() const override { return -7; }
  double constant(const double* y, Index /*stride*/) const override {
    return *y < kLargeCount ? -scalar::log_factorial(*y) : 0;
  }

  void evaluate(const FamilyBatch& b) const override {
    double* log_odds = b.scratch;
    double* share = b.scratch + b.lanes;    // mean / (mean + size)
    double* gap = b.scratch + 2 * b.lanes;  // -log(1 - share)
    std::copy_n(b.eta, b.rows, log_odds);
    b.kernels.add_scaled(2, b.log_spread, log_odds, b.rows);
    b.kernels.activate(Activation::softplus, log_odds, gap, share, b.rows);
    Rising risings;
    // Quadrature gives each row many times in succession.
    LastValue<scalar::log_gamma> log_gamma_of_sum;
    LastValue<scalar::digamma> digamma_of_sum;
    for (Index i = 0; i < b.rows; ++i) {
      const double size = b.precision[i];
      const double y = b.y[i];
      const auto [rising, rising_slope] = risings(y, size);
      b.log_density[i] = rising + y * log_odds[i] - (y + size) * gap[i];
      b.score[i] = y - (y + size) * share[i];
      if (y >= kLargeCount) {
        // log(gamma(y + size) / y!), by Stirling's series.
        const double ratio = (y + 0.5) * special::log1p((size - 1) / (y + 1)) +
                             (size - 1) * (scalar::log(y + size) - 1) +
                             (1 / (y + size) - 1 / (y + 1)) / 12;
        const double log_share = -special::softplus(-log_odds[i]);
        b.log_density[i] = ratio - scalar::log_gamma(size) + y * log_share - size * gap[i];
        b.score[i] = -y * special::expm1(log_share) - size * share[i];
      }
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
