#include "core/mixture/spread.h"

#include <cmath>
#include <functional>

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

Response fit_spread(const WeightedResponse& target, const Matrix& outputs,
                    const Kernels<double>& kernels) {
  const Family& family = *target.response.family;
  Likelihood likelihood(target.response, kernels);
  Response& response = likelihood.response();
  if (!family.has_spread()) return response;
  const auto weighted_sum = [&](auto term) {
    double sum = 0;
    likelihood.for_each_block(target.rows, outputs, [&](const FamilyBatch& batch, RowSpan block) {
      for (Index i = 0; i < block.count; ++i) {
        const double weight = target.weights[block[i]];
        if (weight > 0) sum += weight * term(batch, i);
      }
    });
    return sum;
  };
  const auto log_likelihood = [&] {
    return weighted_sum([](const FamilyBatch& batch, Index i) { return batch.log_density[i]; });
  };
  double weight = 0;
  for (Index i = 0; i < target.rows.count; ++i) weight += target.weights[target.rows[i]];
  if (!(weight > 0)) return response;

  const double lowest = family.lowest_log_spread();
  if (family.is_gaussian()) {
    const double squares = weighted_sum(
        [](const FamilyBatch& b, Index i) { return b.score[i] * (b.y[i] - b.eta[i]); });
    const double best = response.log_spread + scalar::log(squares / weight) / 2;
    response.log_spread = std::clamp(best, lowest, kHighestLogSpread);
    return response;
  }
  const auto at_spread = [&](double log_spread) {
    response.log_spread = log_spread;
    return log_likelihood();
  };
  const auto at_shape = [&](double log_shape) {
    response.shape = scalar::exp(log_shape);
    return log_likelihood();
  };
  response.log_spread = climb(at_spread, response.log_spread, lowest, kHighestLogSpread);
  if (family.has_shape()) {
    response.shape = scalar::exp(climb(at_shape, scalar::log(response.shape),
                                       scalar::log(kLowestShape), scalar::log(kHighestShape)));
  }
  return response;
}

}  // namespace nnmix
