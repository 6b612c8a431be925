#pragma once

#include <algorithm>
#include <cmath>

#include "core/mixture/families/continuous.h"

namespace nnmix {

// Noise that is sinh(tails * asinh(Z) + skew), for a standard normal Z (Jones and Pewsey, 2009),
// shifted and scaled so that eta is the mean and the spread is the standard deviation. The
// constants are `skew` and the log of `tails`. With both at zero it is Gaussian.
class SinhArcsinh : public Family {
 public:
  bool has_spread() const override { return true; }
  Index constants() const override { return 2; }
  Index scratch_lines() const override { return 5; }
  double constant(const double* /*y*/, Index /*stride*/) const override {
    return -scalar::kLogTwoPi / 2;
  }

  void evaluate(const FamilyBatch& b) const override {
    for_each_row(b, [&](Index i, const Point& p) {
      set_score(b, i, p, p.tanh - p.z * p.cosh, -p.w / (p.root * p.root));
      b.log_density[i] = p.log_ratio - p.z * p.z / 2 + p.shape.log_height - b.log_spread[i];
      b.score[b.lanes + i] -= 1;
      b.score[2 * b.lanes + i] += p.shape.log_sd_by_skew;
      b.score[3 * b.lanes + i] += p.shape.log_sd_by_tails - 1;
      hold_at_bounds(b, i);
    });
  }

  void evaluate_tail(const FamilyBatch& b, bool upper) const override {
    for_each_row(b, [&](Index i, const Point& p) {
      b.log_density[i] = special::log_normal_tail(p.z, upper);
      const double ratio = scalar::exp(-(p.z * p.z + scalar::kLogTwoPi) / 2 - b.log_density[i]);
      set_score(b, i, p, (upper ? -ratio : ratio) * p.cosh, 0);
      hold_at_bounds(b, i);
    });
  }

 private:
  // R's family has the same bounds.
  static constexpr double kMostSkew = 4;
  static constexpr double kMostLogTails = 1.3;

  // The mean and the standard deviation of the unscaled noise, and their derivatives by the
  // constants.
  struct Shape {
    Shape(double given_skew, double given_log_tails) {
      const double log_tails = std::clamp(given_log_tails, -kMostLogTails, kMostLogTails);
      skew = std::clamp(given_skew, -kMostSkew, kMostSkew);
      tails = scalar::exp(log_tails);
      const auto [first, first_slope] = mean_cosh(tails);
      const auto [second, second_slope] = mean_cosh(2 * tails);
      mean = sinh(skew) * first;
      mean_by_skew = cosh(skew) * first;
      mean_by_tails = sinh(skew) * first_slope * tails;
      const double variance = (cosh(2 * skew) * second - 1) / 2 - mean * mean;
      sd = std::sqrt(variance);
      log_sd_by_skew = (sinh(2 * skew) * second / 2 - mean * mean_by_skew) / variance;
      log_sd_by_tails =
          (cosh(2 * skew) * second_slope * tails / 2 - mean * mean_by_tails) / variance;
      log_height = scalar::log(sd) - log_tails;
    }

    double skew, tails, log_height;
    double mean, mean_by_skew, mean_by_tails;
    double sd, log_sd_by_skew, log_sd_by_tails;
  };

  // A row's standardised `error`; its unscaled noise `w`; `t`, which is asinh(z); and so on.
  struct Point {
    const Shape& shape;
    double error, w, root, t, z, cosh, tanh, log_ratio;  // the last is log(cosh / root)
  };

  static double sinh(double x) { return (special::expm1(x) - special::expm1(-x)) / 2; }
  static double cosh(double x) { return (scalar::exp(x) + scalar::exp(-x)) / 2; }

  // The mean of cosh(q asinh(Z)), and its derivative by q. In asinh(Z) the integrand falls so fast
  // that the trapezoid rule is exact to rounding.
  static std::pair<double, double> mean_cosh(double q) {
    constexpr double kStep = 0.1;
    constexpr int kSteps = 33;
    double sum = 0;
    double slope = 0;
    for (int step = 0; step <= kSteps; ++step) {
      const double t = kStep * step;
      const double e = scalar::exp(t);
      const double z = (e - 1 / e) / 2;
      const double weight = (step == 0 ? 1 : 2) * kStep * (e + 1 / e) / 2 *
                            scalar::exp(-(z * z + scalar::kLogTwoPi) / 2);
      const double power = scalar::exp(q * t);
      sum += weight * (power + 1 / power) / 2;
      slope += weight * t * (power - 1 / power) / 2;
    }
    return {sum, slope};
  }

  // Calls use(row, its point), for each run of rows that have the same constants.
  template <class Use>
  static void for_each_row(const FamilyBatch& b, Use use) {
    constexpr double kFarthest = 80;  // in t, so that a squared score is finite
    const double* skew = b.constants;
    const double* log_tails = b.constants + b.lanes;
    double* w = b.scratch;
    double* root = w + b.lanes;
    double* t = root + b.lanes;
    double* power = t + b.lanes;
    double* log_ratio = power + b.lanes;
    for (Index first = 0, end = 0; first < b.rows; first = end) {
      do ++end;
      while (end < b.rows && skew[end] == skew[first] && log_tails[end] == log_tails[first]);
      const Shape shape(skew[first], log_tails[first]);
      for (Index i = first; i < end; ++i) {
        w[i] = std::clamp(shape.mean + shape.sd * standard_error(b, i), -1e100, 1e100);
        root[i] = std::sqrt(1 + w[i] * w[i]);
        t[i] = std::abs(w[i]) + root[i];
      }
      b.kernels.log(t + first, t + first, end - first);
      for (Index i = first; i < end; ++i) {
        t[i] = (std::copysign(t[i], w[i]) - shape.skew) / shape.tails;
        t[i] = std::clamp(t[i], -kFarthest, kFarthest);
      }
      b.kernels.exp(t + first, power + first, end - first);
      for (Index i = first; i < end; ++i) log_ratio[i] = (power[i] + 1 / power[i]) / (2 * root[i]);
      b.kernels.log(log_ratio + first, log_ratio + first, end - first);
      for (Index i = first; i < end; ++i) {
        const double z = (power[i] - 1 / power[i]) / 2;
        const double height = (power[i] + 1 / power[i]) / 2;
        use(i, Point{shape, standard_error(b, i), w[i], root[i], t[i], z, height, z / height,
                     log_ratio[i]});
      }
    }
  }

  // The scores of a term, given its derivatives by t and, with t held still, by w.
  static void set_score(const FamilyBatch& b, Index i, const Point& p, double by_t, double by_w) {
    const Shape& s = p.shape;
    by_w += by_t / (s.tails * p.root);
    set_standard_term(b, i, p.error, b.log_density[i], by_w * s.sd);
    const double away = s.sd * p.error;
    b.score[2 * b.lanes + i] = by_w * (s.mean_by_skew + away * s.log_sd_by_skew) - by_t / s.tails;
    b.score[3 * b.lanes + i] = by_w * (s.mean_by_tails + away * s.log_sd_by_tails) - by_t * p.t;
  }

  static void hold_at_bounds(const FamilyBatch& b, Index i) {
    if (std::abs(b.constants[i]) > kMostSkew) b.score[2 * b.lanes + i] = 0;
    if (std::abs(b.constants[b.lanes + i]) > kMostLogTails) b.score[3 * b.lanes + i] = 0;
  }
};

}  // namespace nnmix
