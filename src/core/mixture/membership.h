#pragma once

#include <optional>
#include <vector>

#include "core/mixture/cross_fit.h"
#include "core/mixture/linear_predictor.h"
#include "core/mixture/quasi_newton.h"

namespace nnmix {

// The mixture's likelihood, for slots that take their classes independently. `joint(slot, j)` is
// the log of class j's share times its density. Calls keep(slot, log_total, posterior, stride).
template <class Joint, class Keep>
void sum_over_classes(RowSpan slots, Index classes, const Kernels<double>& kernels, Joint joint,
                      Keep keep) {
  Buffer<double> lines((classes + 1) * kLikelihoodBlock);
  double* totals = &lines[classes * kLikelihoodBlock];
  for (Index start = 0; start < slots.count; start += kLikelihoodBlock) {
    const RowSpan block = slots.part(start, kLikelihoodBlock);
    for (Index j = 0; j < classes; ++j) {
      for (Index i = 0; i < block.count; ++i) lines[j * kLikelihoodBlock + i] = joint(block[i], j);
    }
    kernels.softmax(lines.data(), classes, kLikelihoodBlock, lines.data(), totals);
    for (Index i = 0; i < block.count; ++i) keep(block[i], totals[i], &lines[i], kLikelihoodBlock);
  }
}

// Appends those of the logs of constant shares, given the weight of each class's slots.
void add_share_slopes(const std::vector<double>& shares, const std::vector<double>& sizes,
                      Slopes& slopes);

// How classes are dealt. A unit is what has a weight and a fold, and a slot is what has one class.
// Outcomes know only slots. Here each unit is one slot, whose class is drawn by constant shares or
// by a gate.
class Membership {
 public:
  // `data` and `job` must outlive it.
  Membership(const MixtureData& data, const EmJob& job);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

  const FoldPlan& slots() const { return slots_; }
  const std::vector<double>& weights() const { return weights_; }  // by slot
  const std::vector<double>& shares() const { return shares_; }

  // Turns the slots' log-densities into their posterior, and each unit's log-likelihood.
  void infer(const Matrix& log_densities, Matrix& posterior, double* unit_log_lik);
  const Matrix& log_shares() const { return log_shares_; }  // those that infer() last used

  // The M-step has two parts: this one, and the learning of any gate.
  void count_shares(const Matrix& posterior);
  void list_learners(const Matrix& posterior, double total_rows, std::vector<Learner>& learners);

  // The logs of the shares, or else the coefficients of a gate, which must be linear. The second
  // moves `next` past what it reads.
  void list_parameters(std::vector<double>& values);
  void set_parameters(const double*& next);
  // With `measure`, a gate's information is found anew.
  void add_slopes(const Matrix& posterior, bool measure, Slopes& slopes, Host& host);
  Value state() const;

 private:
  void normalize_shares();
  std::vector<double> sizes(const Matrix& posterior) const;

  const Kernels<double>& kernels_;
  std::vector<double> weights_;
  FoldPlan slots_;
  std::vector<double> shares_;
  std::unique_ptr<Family> labels_;
  std::optional<CrossFit> gate_;
  Matrix log_shares_;  // slots by classes
};

}  // namespace nnmix
