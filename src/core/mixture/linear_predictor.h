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

  // From now on an M-step ends once it is near its optimum, since other steps will follow.
  void be_brief() { brief_ = true; }

  // Leaves this output alone from now on: improve_line() moves it.
  void hold(Index line) { held_line_ = line; }
  // Gives the predictors one set of coefficients for their held output, which raises the sum of
  // their log-likelihoods. Each has its own target.
  static void improve_line(const std::vector<LinearPredictor*>& predictors,
                           const std::vector<WeightedResponse>& targets, Host& host);

  // These two add to a `slope`, which is laid out as the coefficients are. The first takes the
  // weighted scores of each output, in the order of `rows` and padded with zeros.
  void add_slope(RowSpan rows, const Matrix& scores, double* slope);
  void add_slope(const WeightedResponse& target, double* slope, Host& host);
  // Finds the information, from which scoring_step() then makes steps. Those leave out the held
  // output, whose information measure_line() gives.
  void measure(const std::vector<WeightedResponse>& targets, Host& host);
  void scoring_step(const double* slope, double* step) const;
  static Curvature measure_line(const std::vector<LinearPredictor*>& predictors,
                                const std::vector<WeightedResponse>& targets, Host& host);

  void predict(RowSpan rows, Matrix& outputs, Host& host) override;
  const Matrix& coefficients() const { return coefficients_; }
  void list_coefficients(std::vector<double>& values) const {
    values.insert(values.end(), coefficients_.values().begin(), coefficients_.values().end());
  }
  // Moves `next` past what it reads.
  void set_coefficients(const double*& next) {
    std::copy_n(next, coefficients_.values().size(), coefficients_.column(0));
    next += coefficients_.values().size();
  }
  Value state() const override;

 private:
  struct Derivatives {
    Index first_line;
    Index end_line;
    Index skipped_line;
    std::vector<double> score;
    // A block for each run of related outputs. There are none if it is not wanted.
    std::vector<Matrix> information;
  };

  Derivatives no_derivatives(const Family& family, bool with_information) const;
  Derivatives no_line_derivatives() const;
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
  bool brief_ = false;
  Index first_line_ = 0;  // the first that is no reference, as measure() found
  Buffer<double> x_;
  Buffer<double> eta_;
  Buffer<double> weights_;
  Buffer<double> factor_;
  Buffer<double> weighted_x_;
};

}  // namespace nnmix
