#include "core/mixture/membership.h"

#include <numeric>

#include "core/kernels/scalar.h"

namespace nnmix {

void add_share_slopes(const std::vector<double>& shares, const std::vector<double>& sizes,
                      Slopes& slopes) {
  const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  for (Index j = 0; j < length(shares); ++j) {
    slopes.slope.push_back(sizes[j] - total * shares[j]);
    slopes.step.push_back(scalar::log(sizes[j] / (total * shares[j])));
  }
}

Membership::Membership(const MixtureData& data, const EmJob& job)
    : kernels_(data.engines.kernels.for_double),
      weights_(job.unit_weights.numbers(data.units)),
      slots_(with_weight(weights_), job.unit_folds, data.units, job.members),
      shares_(job.saved_shares()),
      log_shares_(data.units, job.classes()) {
  if (job.gate.is_null()) return;
  labels_ = make_family(Value(std::string("multinomial")), job.classes());
  gate_.emplace(job.gate, job.state["gate"], data.gate, slots_, data.units, job.classes(),
                Random::from_seed(job.seed, 0), data.engines);
}

void Membership::infer(const Matrix& log_densities, Matrix& posterior, double* unit_log_lik) {
  const Index k = length(shares_);
  if (gate_) {
    const Matrix& logits = gate_->outputs();
    sum_over_classes(
        slots_.active, k, kernels_, [&](Row slot, Index j) { return logits(slot, j); },
        [&](Row slot, double total, const double* /*shares*/, Index /*stride*/) {
          for (Index j = 0; j < k; ++j) log_shares_(slot, j) = logits(slot, j) - total;
        });
  }
  for (Index j = 0; !gate_ && j < k; ++j) {
    const double log_share = scalar::log(shares_[j]);
    for (const Row slot : slots_.active) log_shares_(slot, j) = log_share;
  }
  sum_over_classes(
      slots_.active, k, kernels_,
      [&](Row slot, Index j) { return log_shares_(slot, j) + log_densities(slot, j); },
      [&](Row slot, double total, const double* shares, Index stride) {
        unit_log_lik[slot] = total;
        for (Index j = 0; j < k; ++j) posterior(slot, j) = shares[j * stride];
      });
}

std::vector<double> Membership::sizes(const Matrix& posterior) const {
  std::vector<double> sums(shares_.size());
  for (Index j = 0; j < length(shares_); ++j) {
    double sum = 0;
    for (const Row slot : slots_.active) sum += weights_[slot] * posterior(slot, j);
    sums[j] = sum;
  }
  return sums;
}

void Membership::count_shares(const Matrix& posterior) {
  shares_ = sizes(posterior);
  normalize_shares();
}

void Membership::normalize_shares() {
  const double total = std::accumulate(shares_.begin(), shares_.end(), 0.0);
  for (double& share : shares_) share /= total;
}

void Membership::list_learners(const Matrix& posterior, double total_rows,
                               std::vector<Learner>& learners) {
  if (!gate_) return;
  learners.push_back({&*gate_, {{labels_.get(), &posterior}, {}, weights_.data(), total_rows}});
}

void Membership::list_parameters(std::vector<double>& values) {
  if (gate_) return gate_->linear().list_coefficients(values);
  for (const double share : shares_) values.push_back(scalar::log(share));
}

void Membership::set_parameters(const double*& next) {
  if (gate_) return gate_->linear().set_coefficients(next);
  for (double& share : shares_) share = scalar::exp(*next++);
  normalize_shares();
}

void Membership::add_slopes(const Matrix& posterior, bool measure, Slopes& slopes, Host& host) {
  if (!gate_) return add_share_slopes(shares_, sizes(posterior), slopes);
  count_shares(posterior);
  LinearPredictor& gate = gate_->linear();
  const WeightedResponse target{{labels_.get(), &posterior}, slots_.active, weights_.data(), 1};
  const Index first = length(slopes.slope);
  slopes.slope.resize(first + gate.coefficients().values().size());
  slopes.step.resize(slopes.slope.size());
  if (measure) gate.measure({target}, host);
  gate.add_slope(target, slopes.slope.data() + first, host);
  gate.scoring_step(slopes.slope.data() + first, slopes.step.data() + first);
}

Value Membership::state() const {
  Value state;
  state.add("shares", Value(shares_));
  if (gate_) state.add("gate", gate_->state());
  return state;
}

}  // namespace nnmix
