#pragma once

#include <vector>

#include "core/mixture/predictor.h"

namespace nnmix {

struct ClassTarget {
  WeightedResponse weighted;
  const Matrix* outputs;  // the expert's
};

// The M-step of all the classes' variances, given their experts' outputs.
//
// A plain structure has closed forms, or nearly. Any other takes a few steps of BFGS, on one vector
// in which a parameter that is common to the classes has one place. The curvature starts as the sum
// of the squares of the rows' scores, and is kept from one M-step to the next.
class VarianceStep {
 public:
  // `tolerance` is the gain in log-likelihood that EM counts as none.
  VarianceStep(const Structure& structure, const Family& family, Index classes,
               const Kernels<double>& kernels, double tolerance);

  std::vector<Variance> improve(std::vector<ClassTarget> targets, Index effort, Host& host);
  // For each class, the place of each of Variance::flat() in the vector, or -1 if it has none.
  const std::vector<std::vector<Index>>& places() const { return places_; }
  Index size() const { return size_; }

 private:
  struct Point {
    std::vector<double> position;
    double value = 0;
    std::vector<double> slope{};
  };

  bool is_common(Index parameter) const;
  void choose_prior(const std::vector<ClassTarget>& targets);
  Variance variance_at(const std::vector<double>& position, Index j, Variance variance) const;
  std::vector<double> units_at(const std::vector<double>& position) const;
  Point evaluate(std::vector<double> position, std::vector<ClassTarget>& targets, Host& host);
  void shrink_effects(Point& point, Matrix* curvature) const;
  void add_prior(Point& point, Matrix* curvature) const;
  std::vector<double> direction(const Point& point, const Variance& example) const;
  bool search_line(Point& point, std::vector<ClassTarget>& targets, Host& host);
  void learn_curvature(const Point& from, const Point& to);

  Structure structure_;
  const Family& family_;
  const Kernels<double>& kernels_;
  double tolerance_;
  std::vector<std::vector<Index>> places_;
  Index size_ = 0;
  std::vector<double> prior_precision_;  // for each of Variance::flat()
  Matrix curvature_;                     // empty until it is known
};

}  // namespace nnmix
