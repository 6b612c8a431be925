#include "core/mixture/spread.h"

#include <cmath>
#include <functional>

#include "core/kernels/scalar.h"
#include "core/mixture/components/independent_rows.h"

namespace nnmix {
namespace {

// A weighted log-likelihood, with the sums of its rows' scores and of their squares.
struct Height {
  double value = 0;
  double slope = 0;
  double squares = 0;
};

// The secant method on the slope, with steps of at most one, halved until they gain. The squares
// stand in for the first curvature.
double climb(const std::function<Height(double)>& objective, double x, double lowest,
             double highest) {
  constexpr double kSettled = 1e-3;  // the error left by such a step is far smaller
  constexpr double kShortest = 1e-4;
  constexpr int kMostSteps = 10;
  Height here = objective(x);
  double bend = here.squares;
  for (int taken = 0; taken < kMostSteps; ++taken) {
    const double wanted = bend > 0 ? here.slope / bend : (here.slope > 0 ? 1 : -1);
    double step = std::clamp(x + std::clamp(wanted, -1.0, 1.0), lowest, highest) - x;
    if (!std::isfinite(step)) return x;
    if (taken > 0 && std::abs(step) <= kSettled) return x + step;
    if (step == 0) return x;
    // Far from the optimum the squares are far too large, and this still measures the curvature.
    if (std::abs(step) < kShortest)
      step = std::clamp(x + std::copysign(kShortest, step), lowest, highest) - x;
    Height reached = objective(x + step);
    while (!(reached.value >= here.value) && std::abs(step) > kSettled) {
      step /= 2;
      reached = objective(x + step);
    }
    if (!std::isfinite(reached.value)) return x;
    bend = (here.slope - reached.slope) / step;
    if (!(bend > 0) && reached.value <= here.value) return x;
    x += step;
    here = reached;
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
  const auto height = [&](bool of_shape) {
    Height sums;
    Buffer<double> memory(2 * kLikelihoodBlock);
    double* weights = memory.data();
    double* scores = weights + kLikelihoodBlock;
    for (Index start = 0; start < target.rows.count; start += kLikelihoodBlock) {
      const RowSpan block = target.rows.part(start, kLikelihoodBlock);
      const FamilyBatch& batch = rows.evaluate_family(block, {outputs, block});
      if (of_shape) {
        family.shape_score(batch, scores);
      } else {
        std::copy_n(batch.score + family.means() * batch.lanes, block.count, scores);
      }
      for (Index i = 0; i < block.count; ++i) {
        weights[i] = target.weights[block[i]];
        if (!(weights[i] > 0)) batch.log_density[i] = scores[i] = 0;
      }
      sums.value += kernels.dot(weights, batch.log_density, block.count);
      sums.slope += kernels.dot(weights, scores, block.count);
      kernels.multiply(weights, scores, weights, block.count);
      sums.squares += kernels.dot(weights, scores, block.count);
    }
    return sums;
  };
  double weight = 0;
  for (Index i = 0; i < target.rows.count; ++i) weight += target.weights[target.rows[i]];
  if (!(weight > 0)) return variance;

  const double lowest = family.lowest_log_spread();
  if (family.is_gaussian()) {
    double squares = 0;
    for (Index start = 0; start < target.rows.count; start += kLikelihoodBlock) {
      const RowSpan block = target.rows.part(start, kLikelihoodBlock);
      const FamilyBatch& b = rows.evaluate_family(block, {outputs, block});
      for (Index i = 0; i < block.count; ++i) {
        const double own = target.weights[block[i]];
        if (own > 0) squares += own * (b.score[i] * (b.y[i] - b.eta[i]));
      }
    }
    const double best = variance.log_spread + scalar::log(squares / weight) / 2;
    variance.log_spread = std::clamp(best, lowest, kHighestLogSpread);
    return variance;
  }
  const auto at_spread = [&](double log_spread) {
    variance.log_spread = log_spread;
    return height(false);
  };
  const auto at_shape = [&](double log_shape) {
    variance.shape = scalar::exp(log_shape);
    return height(true);
  };
  variance.log_spread = climb(at_spread, variance.log_spread, lowest, kHighestLogSpread);
  if (family.has_shape()) {
    variance.shape = scalar::exp(climb(at_shape, scalar::log(variance.shape),
                                       scalar::log(kLowestShape), scalar::log(kHighestShape)));
  }
  return variance;
}

}  // namespace nnmix
