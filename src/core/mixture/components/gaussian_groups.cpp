#include "core/mixture/components/gaussian_groups.h"

#include <algorithm>
#include <cmath>

#include "core/kernels/scalar.h"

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
  const bool is_volatile = response_.structure.volatility;
  if (is_volatile) add_volatility(log_density, score);
  if (needs_.variance_score || response_.spread_output) {
    // Student's derivatives are the Gaussian's, at residuals that are scaled by their group's.
    const std::vector<Index>& starts = covariance_->starts();
    GroupCovariance::Solution scaled;
    if (is_volatile) scaled = solution_;
    for (Index g = 0; is_volatile && g < length(scales_); ++g) {
      const double factor = std::sqrt(scales_[g].precision);
      for (Index i = starts[g]; i < starts[g + 1]; ++i) {
        scaled.innovation[i] *= factor;
        scaled.expected[i] *= factor;
      }
    }
    covariance_->variance_score(response_, block, is_volatile ? scaled : solution_, lanes,
                                variance_score);
    if (is_volatile)
      score_volatility(variance_score + (1 + response_.structure.volatility_at()) * lanes);
  }
  return {lanes, log_density, score, variance_score};
}

double GaussianGroups::degrees() const {
  return scalar::exp(response_.variance.others[response_.structure.volatility_at()]);
}

const GaussianGroups::Height& GaussianGroups::height(double rows) {
  const auto [place, is_new] = heights_.try_emplace(rows);
  if (is_new) {
    const double half = degrees() / 2;
    place->second = {
        scalar::log_gamma(half + rows / 2) - scalar::log_gamma(half) - rows * scalar::log(half) / 2,
        (scalar::digamma(half + rows / 2) - scalar::digamma(half) - rows / (2 * half)) / 2};
  }
  return place->second;
}

// Turns the Gaussian's terms and scores into Student's.
void GaussianGroups::add_volatility(double* log_density, double* score) {
  const std::vector<Index>& starts = covariance_->starts();
  const double df = degrees();
  scales_.resize(starts.size() - 1);
  double* logs = workspace(logs_, length(scales_));
  for (Index g = 0; g < length(scales_); ++g) {
    double rows = response_.structure.fixed_effects ? -1 : 0;
    double square = 0;
    for (Index i = starts[g]; i < starts[g + 1]; ++i) {
      rows += response_.frequencies[block_[i]];
      square += 2 * (covariance_->constant(i) - log_density[i]);
      log_density[i] = covariance_->constant(i);
    }
    rows = std::max(rows, 0.0);
    scales_[g] = {rows, square, (df + rows) / (df + square)};
    logs[g] = 1 + square / df;
  }
  kernels_.log(logs, logs, length(scales_));
  for (Index g = 0; g < length(scales_); ++g) {
    const Scale& scale = scales_[g];
    log_density[starts[g]] += height(scale.rows).value - (df + scale.rows) * logs[g] / 2;
    for (Index i = starts[g]; i < starts[g + 1]; ++i) score[i] *= scale.precision;
  }
}

void GaussianGroups::score_volatility(double* line) {
  const double df = degrees();
  for (Index g = 0; g < length(scales_); ++g) {
    const Scale& scale = scales_[g];
    line[covariance_->starts()[g]] =
        df * (height(scale.rows).slope - logs_[g] / 2) + scale.precision * scale.square / 2;
  }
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
    const std::vector<Index>& starts = covariance_->starts();
    for (Index g = 0; g < length(scales_); ++g) {
      for (Index i = starts[g]; i < starts[g + 1]; ++i) out[i] *= scales_[g].precision;
    }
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
    for (Index i = starts[g]; !scales_.empty() && i < starts[g + 1]; ++i) {
      forecast.degrees(i, 0) = degrees() + scales_[g].rows;
      forecast.log_scale(i, 0) = -scalar::log(scales_[g].precision) / 2;
      log_spread[i] += forecast.log_scale(i, 0);
    }
  }
  return forecast;
}

}  // namespace nnmix
