#pragma once

#include <optional>
#include <vector>

#include "core/mixture/cross_fit.h"
#include "core/mixture/job.h"
#include "core/mixture/linear_predictor.h"
#include "core/mixture/variance_step.h"

namespace nnmix {

// A mixture's parameters, with its E-step and M-step.
//
// The objective is  -log-likelihood / N + the networks' penalties,  where N counts all rows, so a
// penalty weighs the same on a small class as on a large one. With folds, the responsibilities,
// the spreads and the score all come from out-of-fold predictions.
class Mixture {
 public:
  // `data` and `job` must outlive it.
  Mixture(const MixtureData& data, const EmJob& job, Host& host);

  Index classes() const { return length(experts_); }
  Matrix& responsibilities() { return responsibilities_; }  // groups by classes
  const RowList& active_groups() const { return group_plan_.active; }

  // Brings the outputs up to date without learning. For a mixture made from a saved state.
  void predict();
  // The same, but that some parts take the mean of their members: see Trial.
  void predict(const Value& averaged);
  void m_step(Index effort);
  // The scored groups' log-likelihood; `reassign` also updates the responsibilities.
  double e_step(bool reassign);

  // What the last M-step's slopes still promised: see Predictor::slack().
  double slack();

  double scored_rows() const { return scored_rows_; }
  std::vector<double> class_sizes() const;  // in rows
  // The last E-step's log-density of each expert, then of the gate, summed over the scored groups
  // with the responsibilities that it found in place.
  const std::vector<double>& part_scores() const { return part_scores_; }
  Value outputs() const;  // each expert's, with the offset and the shared effects
  Value state() const;

  // Each scored group's weighted log-likelihood, under variances that were fitted without it.
  std::vector<double> held_out_scores();

  // The scored groups' log-likelihood, with each of these added in turn to all log spreads.
  std::vector<double> widened_scores(const std::vector<double>& shifts);

  // All the parameters of a mixture of linear parts, on scales without bounds.
  std::vector<double> parameters();
  void set_parameters(const std::vector<double>& values);

 private:
  WeightedResponse expert_target(Index j, RowSpan rows) const;
  Index parts() const { return classes() + (gate_ ? 1 : 0); }
  CrossFit& part(Index j) { return j < classes() ? experts_[j] : *gate_; }
  template <class Visit>
  void for_each_member(Visit visit);
  void update_offset();
  void improve_shared(Index effort);
  std::vector<LinearPredictor*> pooled_experts(Index member);
  void improve_common_mean();
  void average_common_mean();
  void weigh_classes();
  void improve_means(Index effort);
  void improve_variances(VarianceStep& step, RowSpan rows, Index effort);
  std::vector<Matrix*> linear_coefficients();
  void sum_log_densities(Index j);
  void fill_log_shares();
  void take_posterior();

  const MixtureData& data_;
  const EmJob& job_;
  Host& host_;
  std::shared_ptr<const Outcome> outcome_;
  std::vector<double> group_weights_;
  std::vector<double> row_weights_;  // the group's weight times the row's frequency
  FoldPlan group_plan_;
  FoldPlan row_plan_;
  double total_rows_ = 0;
  double scored_rows_ = 0;
  Index m_steps_ = 0;
  double common_slack_ = 0;  // of the family's common mean

  std::vector<CrossFit> experts_;
  std::vector<Response> responses_;
  std::optional<CrossFit> gate_;
  std::unique_ptr<Family> gate_family_;
  std::vector<double> shares_;
  std::optional<LinearPredictor> shared_;
  Matrix offset_;  // the user's offset plus the shared effects
  VarianceStep variance_step_;

  Matrix responsibilities_;
  Matrix posterior_;      // the next responsibilities
  Matrix class_weights_;  // of the rows' terms, by classes
  Matrix log_densities_;  // groups by classes
  Matrix log_shares_;     // groups by classes
  std::vector<double> part_scores_;
  std::vector<double> group_scores_;
};

}  // namespace nnmix
