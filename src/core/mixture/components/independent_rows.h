#pragma once

#include <optional>
#include <utility>

#include "core/mixture/component.h"

namespace nnmix {

// Rows that are independent within their class. Each row's term is its own log-density.
class IndependentRows final : public Component {
 public:
  IndependentRows(Response response, const Kernels<double>& kernels, Needs needs = {})
      : response_(std::move(response)), kernels_(kernels), needs_(needs) {}

  Variance& variance() { return response_.variance; }

  // Lays a block out for its family, and evaluates it. The result lives until the next call.
  const FamilyBatch& evaluate_family(RowSpan block, const Outputs& outputs);
  const FamilyBatch& batch() const { return *batch_; }  // the last of those

  Terms evaluate(RowSpan block, const Outputs& outputs) override;
  bool choose_information(Index a, Index b, const double* weights) override;
  void apply_information(const double* line, double* out) override;
  Forecast forecast(RowSpan block, const Outputs& outputs) override;

 private:
  const double* variance_score(RowSpan block);
  bool fill_spreads(RowSpan block, const Outputs& outputs, double* log_spread, double* precision);

  Response response_;
  const Kernels<double>& kernels_;
  Needs needs_;
  std::optional<FamilyBatch> batch_;
  RowList sets_;
  Buffer<double> memory_;
  Buffer<double> information_;
  Buffer<double> variance_score_;
};

}  // namespace nnmix
