#pragma once

#include <optional>
#include <vector>

#include "core/mixture/design.h"
#include "core/mixture/newton.h"
#include "core/mixture/predictor.h"

namespace nnmix {

// A generalised linear model, fitted without penalty in double precision by Fisher scoring with
// step halving. Of several labels the first is the reference, and its coefficients stay zero.
class LinearPredictor : public Predictor {
 public:
  // A new predictor's intercepts start at `initial_bias`, if that is given.
  LinearPredictor(const Design& design, const Value& state, const Value& initial_bias,
                  Index outputs, const Kernels<double>& kernels);

  void improve(const WeightedResponse& target, Index effort, Host& host) override {
    improve_all({target}, effort, host);
  }
  // Raises the sum of several log-likelihoods: how effects are shared among the classes.
  void improve_all(const std::vector<WeightedResponse>& targets, Index effort, Host& host);

  // Leaves this output alone from now on: improve_line() moves it.
  void hold(Index line) { held_line_ = line; }
  // Gives the predictors one set of coefficients for their held output, which raises the sum of
  // their log-likelihoods. Each has its own target. Returns the slack.
  static double improve_line(const std::vector<LinearPredictor*>& predictors,
                             const std::vector<WeightedResponse>& targets, Host& host);

  double slack() const override { return slack_; }
  void predict(RowSpan rows, Matrix& outputs, Host& host) override;
  Matrix* coefficients() override { return &coefficients_; }
  Value state() const override;

 private:
  struct Derivatives {
    Index first_line;
    Index end_line;
    Index skipped_line;
    std::vector<double> score;
    Matrix information;  // empty if it is not wanted
  };

  const double* apply(RowSpan block);
  double log_likelihood(const std::vector<WeightedResponse>& targets, Derivatives* derivatives,
                        Host& host);
  void add_derivatives(Component& component, const Terms& terms, Index rows,
                       Derivatives& derivatives);
  double climb(const std::vector<WeightedResponse>& targets, const std::vector<double>& step,
               double before, int trials, Host& host);

  const Design& design_;
  const Kernels<double>& kernels_;
  Matrix coefficients_;  // rank by outputs
  std::optional<Curvature> curvature_;
  Index steps_since_fresh_ = 0;
  Index held_line_ = -1;
  double slack_ = 0;
  Buffer<double> x_;
  Buffer<double> eta_;
  Buffer<double> weights_;
  Buffer<double> factor_;
  Buffer<double> weighted_x_;
};

}  // namespace nnmix
