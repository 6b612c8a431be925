#pragma once

#include <vector>

#include "core/mixture/closed_form.h"

namespace nnmix {

// A regression of one or more numbers with a full covariance: see MultivariateNormal for its
// parameters. The M-step is least squares, and the covariance of what that leaves.
class NormalResponses final : public ClosedForm {
 public:
  NormalResponses(SolvablePart part, const Response& response, const Design& design, RowSpan rows,
                  const Kernels<double>& kernels);

  void add_log_densities(const Matrix& parameters, double* lines) override;
  void solve(const Matrix& parameters, const double* weights, Solution& solution) override;

 private:
  // A covariance, as what makes the errors independent, and the log spreads that they then have.
  struct Factors {
    Matrix triangle;  // column j is row j of T
    std::vector<double> log_spreads;
  };
  // A class's weighted sums of products, of the design's lines and then its errors.
  struct Sums {
    Matrix products;
    double weight = 0;
  };

  // Where the log spread lies among a class's parameters, and an entry of T.
  Index spread_at() const { return design_.rank() * outputs_ + part_.spread; }
  Index entry_at(Index row, Index column) const {
    return spread_at() + size_ + row * (row - 1) / 2 + column;
  }
  Index coefficients_at(Index response) const {
    return design_.rank() * (part_.first_mean + response);
  }

  Factors read_factors(const double* parameters) const;
  void write_factors(const Matrix& squares, double weight, double* parameters) const;
  template <class Use>
  void for_each_error(const Matrix& parameters, Use use);
  std::vector<Sums> sum_products(const Matrix& parameters, const double* weights);
  void find_slope(const Sums& sums, const double* parameters, double* slope) const;
  Matrix regress(const Sums& sums, double* parameters) const;

  SolvablePart part_;
  Index size_;
  Index outputs_;
  bool pooled_;  // whether the classes have one covariance
  const Design& design_;
  RowSpan rows_;
  const Kernels<double>& kernels_;
  std::vector<double> factors_;  // what each error falls by for a unit of its output
  Buffer<double> y_;             // in the errors' units
  Buffer<double> seen_;          // one where a row has these responses, else zero
  Buffer<double> x_;
  Buffer<double> errors_;
  Buffer<double> scratch_;
};

}  // namespace nnmix
