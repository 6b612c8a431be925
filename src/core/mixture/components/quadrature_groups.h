#pragma once

#include <vector>

#include "core/mixture/components/independent_rows.h"

namespace nnmix {

// Rows of any family that are independent given a Gaussian intercept for their group.
//
// The intercept is L u, with u standard normal. It is integrated out by Gauss-Hermite quadrature
// that is centred on each group's mode and scaled by its curvature there (Liu and Pierce, 1994).
class QuadratureGroups final : public Component {
 public:
  QuadratureGroups(const Response& response, const Kernels<double>& kernels, Needs needs);

  Terms evaluate(RowSpan block, const Outputs& outputs) override;
  bool choose_information(Index a, Index b, const double* weights) override;
  void apply_information(const double* line, double* out) override;
  Forecast forecast(RowSpan block, const Outputs& outputs) override;

  // A point at which a standard normal is sampled.
  struct Node {
    double place;
    double weight;
  };

 private:
  // For each group of the block.
  struct Group {
    double u = 0;       // where it is being evaluated
    double height = 0;  // the log of the integrand there
    double mode = 0;
    double peak = 0;       // the height at the mode
    double curvature = 1;  // there
  };

  void open_block(RowSpan block, const Outputs& outputs);
  Terms evaluate_at_u();
  void find_modes();
  // Moves each group to a node, and leaves in `masses_` the integrand there over that at the mode.
  Terms visit(const Node& node);
  template <class Use>
  void for_each_group(Use use);

  Response response_;
  const Kernels<double>& kernels_;
  Needs needs_;
  double root_;  // L
  const std::vector<Node>& nodes_;
  IndependentRows rows_;

  RowSpan block_;
  Index lanes_ = 0;
  std::vector<Index> starts_;
  std::vector<Group> groups_;
  Buffer<double> frequencies_;
  Buffer<double> outputs_;
  Buffer<double> shifted_;
  Buffer<double> ones_;
  Buffer<double> information_;  // of each row about its mean, at the mode
  Buffer<double> masses_;
  Buffer<double> sums_;
  Index informed_line_ = 0;
  const double* weights_ = nullptr;
};

}  // namespace nnmix
