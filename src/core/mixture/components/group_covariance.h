#pragma once

#include <vector>

#include "core/mixture/component.h"

namespace nnmix {

// The covariance of a block of Gaussian groups, factored in time linear in their length.
//
// A row's residual is  z'b + a u(t) + noise.  The effects b are the group's, and u is its
// stationary Ornstein-Uhlenbeck process with unit variance. A scalar Kalman filter whitens the
// residuals and the columns of z for u and the noise. Woodbury's identity then takes b out (de
// Jong, 1991). A fixed effect is an intercept with a flat prior.
//
// A row that occurs w times has its noise's variance divided by w. With w = 0 it is not observed.
class GroupCovariance {
 public:
  // The filter's run over one column of residuals.
  struct Solution {
    Buffer<double> effects;     // each group's expected b
    Buffer<double> innovation;  // of each row's residual less z'b
    Buffer<double> expected;    // u, given the earlier rows of that
  };

  void factor(const Response& response, RowSpan block, const double* log_spread,
              const Kernels<double>& kernels);

  // Multiplies `residuals` by the inverse of the covariance. Unless `log_density` is null, it also
  // writes terms that sum to each group's log-density, without the Gaussian's constant.
  void solve(const double* residuals, Solution& solution, double* out, double* log_density) const;

  // Writes lines of derivatives of those terms, as Terms::variance_score has them.
  void variance_score(const Response& response, RowSpan block, const Solution& solution,
                      Index lanes, double* scores) const;

  // Writes each row's expected z'b + a u, and the variance of a further residual there.
  void smooth(const Solution& solution, double* mean, double* variance) const;

  // The part of a row's term that no residual changes.
  double constant(Index row) const { return constants_[row]; }
  Index effects() const { return effects_; }
  const std::vector<Index>& starts() const { return starts_; }

 private:
  // What the filter knows at a row, whatever the residuals.
  struct Step {
    double weight;     // w
    double noise;      // the variance of one occurrence
    double amplitude;  // a
    double log_decay;  // of u's correlation with the row before
    double decay;
    double prior;      // u's variance, given the earlier rows
    double precision;  // the inverse of the innovation's variance
    double gain;
  };

  void fill_steps(const Response& response, RowSpan block, const double* log_spread,
                  const Kernels<double>& kernels);
  template <class Count>
  void factor_groups(const Response& response, RowSpan block, Count effects);
  template <class Count>
  void solve_groups(const double* residuals, Solution& solution, double* out, double* log_density,
                    Count effects) const;
  template <class Count>
  void score_groups(const Structure& structure, const Solution& solution, Index lanes,
                    double* scores, Count effects) const;

  Index effects_ = 0;
  bool serial_ = false;
  bool fixed_ = false;
  std::vector<double> root_;  // L, in full and by rows
  std::vector<Index> starts_;
  std::vector<Step> steps_;
  Buffer<double> constants_;  // each row's term, but for the squares
  Buffer<double> scratch_;
  // For each row, `effects_` numbers: z's innovations, and the u that z's earlier rows suggest.
  Buffer<double> z_innovation_;
  Buffer<double> z_expected_;
  // For each group, a square matrix by rows: S, the whitened z's products; T = (I + L'S L)^-1 L';
  // and L T, the covariance of b given the rows.
  Buffer<double> products_;
  Buffer<double> to_standard_;
  Buffer<double> posterior_;
};

}  // namespace nnmix
