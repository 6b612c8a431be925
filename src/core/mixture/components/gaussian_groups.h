#pragma once

#include <unordered_map>
#include <utility>

#include "core/mixture/components/group_covariance.h"

namespace nnmix {

// Gaussian rows with random or fixed effects, a serial process, or both. The likelihood is exact.
//
// Under volatility a group's whole covariance is divided by a gamma variable, so that its rows are
// multivariate Student (Pinheiro, Liu and Wu, 2001).
class GaussianGroups final : public Component {
 public:
  GaussianGroups(Response response, const Kernels<double>& kernels, Needs needs)
      : response_(std::move(response)), kernels_(kernels), needs_(needs) {}

  Terms evaluate(RowSpan block, const Outputs& outputs) override;
  bool choose_information(Index a, Index b, const double* weights) override;
  void apply_information(const double* line, double* out) override;
  Forecast forecast(RowSpan block, const Outputs& outputs) override;

 private:
  // What a group's rows say of its own scale.
  struct Scale {
    double rows;       // how many inform it
    double square;     // their residuals' quadratic form
    double precision;  // the gamma variable's expected value
  };
  // Student's constant for a number of rows, and its derivative by the degrees of freedom.
  struct Height {
    double value;
    double slope;
  };

  double degrees() const;
  const Height& height(double rows);
  void add_volatility(double* log_density, double* score);
  void score_volatility(double* line);

  Response response_;
  const Kernels<double>& kernels_;
  Needs needs_;
  // By the block's first row, if blocks come again. Otherwise there is one.
  std::unordered_map<Row, GroupCovariance> covariances_;
  const GroupCovariance* covariance_ = nullptr;
  GroupCovariance::Solution solution_;
  std::vector<Scale> scales_;
  std::unordered_map<double, Height> heights_;
  Buffer<double> logs_;  // of 1 + square / degrees
  RowSpan block_;
  Index informed_line_ = 0;
  const double* weights_ = nullptr;
  Buffer<double> memory_;
};

}  // namespace nnmix
