#pragma once

#include <optional>
#include <vector>

#include "core/mixture/linear_predictor.h"
#include "core/mixture/quasi_newton.h"
#include "core/mixture/variance_step.h"

namespace nnmix {

// The slopes of an outcome with linear experts, from the scores that its E-step leaves behind, and
// their steps by Fisher scoring. Each expert, the shared effects and the variances have an
// information of their own. That of the variances is the sum of the squares of their scores.
//
// The parameters are each class's coefficients and Variance::flat(), then any shared effects. All
// classes take the same step in a parameter that they have in common.
class Scoring {
 public:
  // `shared` may be null. `response` is any class's, and `rows` is how many the E-step visits.
  Scoring(std::vector<LinearPredictor*> experts, LinearPredictor* shared,
          const VarianceStep& variances, const Response& response, Index rows,
          const Kernels<double>& kernels);

  // Whether the E-step's terms must have their `variance_score`.
  bool has_variances() const { return !free_.empty(); }
  // Takes the scores of class j's `count` rows from `start` on.
  void keep(Index j, Index start, Index count, const Terms& terms);

  // Both take a target for each class. The second needs the first to have been called at some time.
  void measure(const std::vector<WeightedResponse>& targets,
               const std::vector<WeightedResponse>& shared_targets, Host& host);
  void add_slopes(const std::vector<WeightedResponse>& targets, Slopes& slopes);

 private:
  Index classes() const { return length(experts_); }
  void add_squares(Index j, const WeightedResponse& target);
  std::vector<bool> pressed(const std::vector<WeightedResponse>& targets,
                            const std::vector<double>& slope) const;
  std::vector<double> variance_step(const std::vector<WeightedResponse>& targets,
                                    std::vector<double> slope);

  std::vector<LinearPredictor*> experts_;
  LinearPredictor* shared_;
  const Kernels<double>& kernels_;
  const std::vector<std::vector<Index>>& places_;  // see VarianceStep
  Index outputs_;
  Index common_line_;           // the output whose coefficients the classes share, or -1
  std::vector<Index> free_;     // those of Variance::flat() that move
  std::vector<Matrix> scores_;  // each class's: rows by outputs, then by free parameters
  Matrix weighted_;             // one class's, times the rows' weights

  std::optional<Curvature> common_curvature_;
  std::vector<double> units_;  // of each place: how far it moves in a long step
  std::vector<double> own_squares_;
  Matrix squares_;  // their products, unless the places are too many
};

}  // namespace nnmix
