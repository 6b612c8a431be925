#include "core/mixture/components/gaussian_groups.h"

#include <algorithm>

namespace nnmix {

Terms GaussianGroups::evaluate(RowSpan block, const Outputs& outputs) {
  const Index lanes = padded(block.count);
  double* residuals = workspace(memory_, (response_.structure.others() + 6) * lanes);
  double* log_spread = residuals + lanes;
  double* log_density = log_spread + lanes;
  double* score = log_density + lanes;
  double* variance_score = score + lanes;  // its first line is the score's second

  const bool kept = needs_.same_blocks && !response_.spread_output;
  const auto [place, is_new] = covariances_.try_emplace(kept ? block[0] : 0);
  if (is_new || !kept) {
    fill_log_spreads(response_, block, outputs, log_spread, residuals);
    place->second.factor(response_, block, log_spread, kernels_);
  }
  covariance_ = &place->second;
  block_ = block;

  outputs.read(0, block.count, residuals);
  const double* y = response_.y->column(0);
  for (Index i = 0; i < block.count; ++i) {
    const Row row = block[i];
    const double offset = response_.offset == nullptr ? 0 : response_.offset[row];
    residuals[i] = response_.frequencies[row] > 0 ? y[row] - offset - residuals[i] : 0;
  }
  covariance_->solve(residuals, solution_, score, log_density);
  if (needs_.variance_score || response_.spread_output) {
    covariance_->variance_score(response_, block, solution_, lanes, variance_score);
  }
  return {lanes, log_density, score, variance_score};
}

bool GaussianGroups::choose_information(Index a, Index b, const double* weights) {
  informed_line_ = a;
  weights_ = weights;
  return a == b;
}

// For the log spread, the information of independent rows stands in.
void GaussianGroups::apply_information(const double* line, double* out) {
  if (informed_line_ == 0) {
    covariance_->solve(line, solution_, out, nullptr);
  } else {
    for (Index i = 0; i < block_.count; ++i)
      out[i] = 2 * response_.frequencies[block_[i]] * line[i];
  }
  kernels_.multiply(out, weights_, out, block_.count);
  std::fill(out + block_.count, out + padded(block_.count), 0);
}

Forecast GaussianGroups::forecast(RowSpan block, const Outputs& outputs) {
  evaluate(block, outputs);
  const Index effects = covariance_->effects();
  Forecast forecast(block.count, 1, effects);
  double* log_spread = forecast.log_spread.column(0);
  covariance_->smooth(solution_, forecast.shift.column(0), log_spread);
  kernels_.log(log_spread, log_spread, block.count);
  kernels_.affine(0.5, 0, log_spread, log_spread, block.count);
  const std::vector<Index>& starts = covariance_->starts();
  for (Index g = 0; g + 1 < length(starts); ++g) {
    for (Index c = 0; c < effects; ++c) {
      double* column = forecast.effects.column(c);
      std::fill(column + starts[g], column + starts[g + 1], solution_.effects[g * effects + c]);
    }
  }
  return forecast;
}

}  // namespace nnmix
