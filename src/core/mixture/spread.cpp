#include "core/mixture/spread.h"

#include <cmath>
#include <functional>

#include "core/kernels/scalar.h"
#include "core/mixture/components/independent_rows.h"

namespace nnmix {
namespace {

// Newton's method on central differences, with steps of at most one, halved until they gain.
double climb(const std::function<double(double)>& objective, double x, double lowest,
             double highest) {
  constexpr double kGap = 1e-4;
  constexpr double kSettled = 1e-3;  // the error left by a Newton step is about its square
  constexpr int kMostSteps = 8;
  double value = objective(x);
  for (int taken = 0; taken < kMostSteps; ++taken) {
    const double above = objective(x + kGap);
    const double below = objective(x - kGap);
    const double bend = above - 2 * value + below;
    const double wanted = bend < 0 ? (below - above) * kGap / (2 * bend) : (above > below ? 1 : -1);
    double step = std::clamp(x + std::clamp(wanted, -1.0, 1.0), lowest, highest) - x;
    if (!(std::abs(step) > kSettled)) return std::isfinite(step) ? x + step : x;
    double reached = objective(x + step);
    while (!(reached >= value)) {
      step /= 2;
      if (std::abs(step) < kSettled) return x;
      reached = objective(x + step);
    }
    x += step;
    value = reached;
  }
  return x;
}

}  // namespace

Variance fit_spread(const WeightedResponse& target, const Matrix& outputs,
                    const Kernels<double>& kernels) {
  const Family& family = *target.response.family;
  IndependentRows rows(target.response, kernels);
  Variance& variance = rows.variance();
  if (!family.has_spread()) return variance;
  const auto weighted_sum = [&](auto term) {
    double sum = 0;
    for (Index start = 0; start < target.rows.count; start += kLikelihoodBlock) {
      const RowSpan block = target.rows.part(start, kLikelihoodBlock);
      const FamilyBatch& batch = rows.evaluate_family(block, {outputs, block});
      for (Index i = 0; i < block.count; ++i) {
        const double weight = target.weights[block[i]];
        if (weight > 0) sum += weight * term(batch, i);
      }
    }
    return sum;
  };
  const auto log_likelihood = [&] {
    return weighted_sum([](const FamilyBatch& batch, Index i) { return batch.log_density[i]; });
  };
  double weight = 0;
  for (Index i = 0; i < target.rows.count; ++i) weight += target.weights[target.rows[i]];
  if (!(weight > 0)) return variance;

  const double lowest = family.lowest_log_spread();
  if (family.is_gaussian()) {
    const double squares = weighted_sum(
        [](const FamilyBatch& b, Index i) { return b.score[i] * (b.y[i] - b.eta[i]); });
    const double best = variance.log_spread + scalar::log(squares / weight) / 2;
    variance.log_spread = std::clamp(best, lowest, kHighestLogSpread);
    return variance;
  }
  const auto at_spread = [&](double log_spread) {
    variance.log_spread = log_spread;
    return log_likelihood();
  };
  const auto at_shape = [&](double log_shape) {
    variance.shape = scalar::exp(log_shape);
    return log_likelihood();
  };
  variance.log_spread = climb(at_spread, variance.log_spread, lowest, kHighestLogSpread);
  if (family.has_shape()) {
    variance.shape = scalar::exp(climb(at_shape, scalar::log(variance.shape),
                                       scalar::log(kLowestShape), scalar::log(kHighestShape)));
  }
  return variance;
}

}  // namespace nnmix
