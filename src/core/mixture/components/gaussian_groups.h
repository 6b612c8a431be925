#pragma once

#include <unordered_map>
#include <utility>

#include "core/mixture/components/group_covariance.h"

namespace nnmix {

// Gaussian rows with random or fixed effects, a serial process, or both. The likelihood is exact.
class GaussianGroups final : public Component {
 public:
  GaussianGroups(Response response, const Kernels<double>& kernels, Needs needs)
      : response_(std::move(response)), kernels_(kernels), needs_(needs) {}

  Terms evaluate(RowSpan block, const Outputs& outputs) override;
  bool choose_information(Index a, Index b, const double* weights) override;
  void apply_information(const double* line, double* out) override;
  Forecast forecast(RowSpan block, const Outputs& outputs) override;

 private:
  Response response_;
  const Kernels<double>& kernels_;
  Needs needs_;
  // By the block's first row, if blocks come again. Otherwise there is one.
  std::unordered_map<Row, GroupCovariance> covariances_;
  const GroupCovariance* covariance_ = nullptr;
  GroupCovariance::Solution solution_;
  RowSpan block_;
  Index informed_line_ = 0;
  const double* weights_ = nullptr;
  Buffer<double> memory_;
};

}  // namespace nnmix
