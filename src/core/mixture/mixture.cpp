#include "core/mixture/mixture.h"

#include <iterator>
#include <numeric>

#include "core/base/float_mode.h"
#include "core/kernels/scalar.h"

namespace nnmix {
namespace {

RowList with_weight(const std::vector<double>& weights) {
  RowList rows;
  for (Row row = 0; row < length(weights); ++row) {
    if (weights[row] > 0) rows.push_back(row);
  }
  return rows;
}

RowList in_order(RowList rows, const Panel& panel, const Structure& structure) {
  if (structure.ties_rows() || !panel.set.empty()) panel.sort(rows);
  return rows;
}

std::vector<double> weigh_rows(const std::vector<double>& group_weights, const Outcome& outcome,
                               const Panel& panel) {
  std::vector<double> weights = outcome.frequencies;
  for (Index i = 0; i < length(weights); ++i) weights[i] *= group_weights[panel.group[i]];
  return weights;
}

double sum_over(const RowList& rows, const double* values) {
  double sum = 0;
  for (const Row row : rows) sum += values[row];
  return sum;
}

}  // namespace

Mixture::Mixture(const MixtureData& data, const EmJob& job, Host& host)
    : data_(data),
      job_(job),
      host_(host),
      outcome_(data.outcome_of(job)),
      group_weights_(job.group_weights.numbers(data.groups)),
      row_weights_(weigh_rows(group_weights_, *outcome_, data.panel)),
      group_plan_(with_weight(group_weights_), job.group_folds, data.groups, job.members),
      row_plan_(in_order(with_weight(row_weights_), data.panel, job.structure), job.row_folds,
                data.rows, job.members),
      total_rows_(sum_over(row_plan_.active, row_weights_.data())),
      scored_rows_(sum_over(row_plan_.scored, row_weights_.data())),
      offset_(data.rows, 1),
      variance_step_(job.structure, *data.family, job.classes(), data.kernels.for_double,
                     job.tolerance * scored_rows_) {
  const Index k = job.classes();
  if (job.shared) {
    shared_.emplace(data.shared.design(), job.state["shared"], Value(), 1, data.kernels.for_double);
  }
  for (Index j = 0; j < k; ++j) {
    const Value& saved = job.saved_class(j);
    Response response{data.family.get(), &outcome_->y, &data.panel, outcome_->frequencies.data(),
                      job.structure};
    if (shared_ || !data.offset.empty()) response.offset = offset_.column(0);
    response.spread_output = data.spread_output;
    response.variance = Variance::read(saved["variance"], job.structure);
    responses_.push_back(response);
    shares_.push_back(saved["share"].number_or(1 / static_cast<double>(k)));
    experts_.emplace_back(job.experts.at(j), saved["expert"], data.experts, row_plan_, data.rows,
                          response.outputs(), Random::from_seed(job.seed, j + 1), data.engines);
  }
  for (Index member = 0; member < job.members; ++member) {
    for (LinearPredictor* expert : pooled_experts(member)) expert->hold(data.family->common_mean());
  }
  if (!job.gate.is_null()) {
    gate_family_ = make_family(Value(std::string("multinomial")), k);
    gate_.emplace(job.gate, job.state["gate"], data.gate, group_plan_, data.groups, k,
                  Random::from_seed(job.seed, 0), data.engines);
  }
  responsibilities_ = posterior_ = log_densities_ = log_shares_ = Matrix(data.groups, k);
  class_weights_ = Matrix(data.rows, k);
  group_scores_.resize(data.groups);
  update_offset();
}

WeightedResponse Mixture::expert_target(Index j, RowSpan rows) const {
  return {responses_[j], rows, class_weights_.column(j), total_rows_, responsibilities_.column(j)};
}

// Calls visit(part, j, member) side by side, where j == classes() is the gate.
template <class Visit>
void Mixture::for_each_member(Visit visit) {
  const Index members = length(row_plan_.training);
  host_.for_each(parts() * members, [&](Index task) {
    const FloatMode mode;
    const Index j = task / members;
    visit(part(j), j, task % members);
  });
}

void Mixture::predict() {
  for_each_member(
      [this](CrossFit& part, Index /*j*/, Index member) { part.predict(member, host_); });
}

void Mixture::predict(const Value& averaged) {
  const Value::Numbers& flags = averaged.numbers(parts());
  host_.for_each(parts(), [&](Index j) {
    const FloatMode mode;
    if (flags[j] != 0) return part(j).predict_mean(host_);
    for (Index member = 0; member < job_.members; ++member) part(j).predict(member, host_);
  });
}

void Mixture::update_offset() {
  if (shared_) shared_->predict(row_plan_.active, offset_, host_);
  if (data_.offset.empty()) return;
  for (const Row i : row_plan_.active)
    offset_(i, 0) = data_.offset[i] + (shared_ ? offset_(i, 0) : 0);
}

// The experts' outputs become offsets, and all classes pull on one set of coefficients.
void Mixture::improve_shared(Index effort) {
  Matrix offsets(data_.rows, classes());
  std::vector<WeightedResponse> targets;
  for (Index j = 0; j < classes(); ++j) {
    const Matrix& outputs = experts_[j].outputs();
    for (const Row i : row_plan_.active) {
      offsets(i, j) = outputs(i, 0) + (data_.offset.empty() ? 0 : data_.offset[i]);
    }
    targets.push_back(expert_target(j, row_plan_.active));
    Response& response = targets.back().response;
    response.offset = offsets.column(j);
    if (response.spread_output) response.spread_offset = outputs.column(data_.family->means());
    response.later_means = &outputs;
    response.spread_output = false;
  }
  shared_->improve_all(targets, effort, host_);
  update_offset();
}

// One member of each expert, if they share the coefficients of a mean. Otherwise none.
std::vector<LinearPredictor*> Mixture::pooled_experts(Index member) {
  std::vector<LinearPredictor*> linear;
  if (classes() == 1 || data_.family->common_mean() < 0) return linear;
  for (CrossFit& expert : experts_) {
    linear.push_back(dynamic_cast<LinearPredictor*>(&expert.member(member)));
    if (linear.back() == nullptr) return {};
  }
  return linear;
}

void Mixture::improve_common_mean() {
  for (Index member = 0; member < job_.members; ++member) {
    const std::vector<LinearPredictor*> experts = pooled_experts(member);
    if (experts.empty()) return;
    std::vector<WeightedResponse> targets;
    for (Index j = 0; j < classes(); ++j) {
      targets.push_back(expert_target(j, row_plan_.training[member]));
      if (targets[j].response.spread_output) targets[j].response.variance.log_spread = 0;
    }
    common_slack_ = LinearPredictor::improve_line(experts, targets, host_);
    for (CrossFit& expert : experts_) expert.predict(member, host_);
  }
}

// Networks cannot share one output's weights, so the classes take the mean of theirs.
void Mixture::average_common_mean() {
  const Index line = data_.family->common_mean();
  if (line < 0 || classes() == 1 || !pooled_experts(0).empty()) return;
  for (const Row i : row_plan_.active) {
    double mean = 0;
    for (Index j = 0; j < classes(); ++j) mean += shares_[j] * experts_[j].outputs()(i, line);
    for (CrossFit& expert : experts_) expert.overwrite(line)[i] = mean;
  }
}

double Mixture::slack() {
  double sum = common_slack_ + variance_step_.slack() + (shared_ ? shared_->slack() : 0);
  for (Index j = 0; j < parts(); ++j) sum += part(j).member(0).slack();
  return sum;
}

void Mixture::weigh_classes() {
  const bool tied = job_.structure.ties_rows();
  for (Index j = 0; j < classes(); ++j) {
    for (const Row i : row_plan_.active) {
      const Row g = data_.panel.group[i];
      class_weights_(i, j) = (tied ? group_weights_[g] : row_weights_[i]) * responsibilities_(g, j);
    }
    shares_[j] = 0;
    for (const Row g : group_plan_.active)
      shares_[j] += group_weights_[g] * responsibilities_(g, j);
  }
  const double total = std::accumulate(shares_.begin(), shares_.end(), 0.0);
  for (double& share : shares_) share /= total;
}

void Mixture::improve_variances(VarianceStep& step, RowSpan rows, Index effort) {
  std::vector<ClassTarget> targets;
  for (Index j = 0; j < classes(); ++j) {
    targets.push_back({expert_target(j, rows), &experts_[j].outputs()});
  }
  const std::vector<Variance> variances = step.improve(std::move(targets), effort, host_);
  for (Index j = 0; j < classes(); ++j) responses_[j].variance = variances[j];
}

void Mixture::m_step(Index effort) {
  ++m_steps_;
  weigh_classes();
  if (!job_.keep_means) improve_means(effort);
  if (!job_.keep_spreads) improve_variances(variance_step_, row_plan_.scored, effort);
}

void Mixture::improve_means(Index effort) {
  for_each_member([&](CrossFit& part, Index j, Index member) {
    WeightedResponse target{
        {gate_family_.get(), &responsibilities_}, {nullptr, 0}, group_weights_.data(), total_rows_};
    if (j < classes()) target = expert_target(j, {nullptr, 0});
    // A spread output learns the whole spread; the constant then corrects it out of fold.
    if (target.response.spread_output) target.response.variance.log_spread = 0;
    part.improve(member, target, effort, host_);
    part.predict(member, host_);
  });
  improve_common_mean();
  if (shared_) improve_shared(effort);
}

void Mixture::sum_log_densities(Index j) {
  double* sums = log_densities_.column(j);
  for (const Row g : group_plan_.active) sums[g] = 0;
  const bool tied = job_.structure.ties_rows();
  const std::unique_ptr<Component> component =
      make_component(responses_[j], data_.kernels.for_double);
  for_each_block(responses_[j], row_plan_.active, [&](RowSpan block) {
    const Terms terms = component->evaluate(block, {experts_[j].outputs(), block});
    for (Index i = 0; i < block.count; ++i) {
      const Row row = block[i];
      sums[data_.panel.group[row]] +=
          (tied ? 1 : outcome_->frequencies[row]) * terms.log_density[i];
    }
  });
}

void Mixture::fill_log_shares() {
  for (Index j = 0; j < classes(); ++j) {
    const double constant = scalar::log(shares_[j]);
    for (const Row g : group_plan_.active) {
      log_shares_(g, j) = gate_ ? gate_->outputs()(g, j) : constant;
    }
  }
}

double Mixture::e_step(bool reassign) {
  const Kernels<double>& kernels = data_.kernels.for_double;
  const Index k = classes();
  average_common_mean();
  for_each_class(host_, k, length(row_plan_.active), [this](Index j) { sum_log_densities(j); });
  fill_log_shares();

  Buffer<double> joint(k * kLikelihoodBlock);
  Buffer<double> log_total(kLikelihoodBlock);
  const auto normalize = [&](RowSpan groups, auto term) {
    for (Index j = 0; j < k; ++j) {
      for (Index i = 0; i < groups.count; ++i) joint[j * kLikelihoodBlock + i] = term(groups[i], j);
    }
    kernels.softmax(joint.data(), k, kLikelihoodBlock, joint.data(), log_total.data());
  };
  for (Index start = 0; start < length(group_plan_.active); start += kLikelihoodBlock) {
    const RowSpan groups = RowSpan(group_plan_.active).part(start, kLikelihoodBlock);
    if (gate_) {
      normalize(groups, [&](Row g, Index j) { return log_shares_(g, j); });
      for (Index j = 0; j < k; ++j) {
        for (Index i = 0; i < groups.count; ++i) log_shares_(groups[i], j) -= log_total[i];
      }
    }
    normalize(groups, [&](Row g, Index j) { return log_shares_(g, j) + log_densities_(g, j); });
    for (Index i = 0; i < groups.count; ++i) {
      group_scores_[groups[i]] = log_total[i] + outcome_->constants[groups[i]];
      for (Index j = 0; j < k; ++j) posterior_(groups[i], j) = joint[j * kLikelihoodBlock + i];
    }
  }

  double score = 0;
  part_scores_.assign(k + 1, 0);
  for (const Row g : group_plan_.scored) {
    score += group_weights_[g] * group_scores_[g];
    for (Index j = 0; j < k; ++j) {
      const double weight = group_weights_[g] * responsibilities_(g, j);
      if (weight == 0) continue;
      part_scores_[j] += weight * log_densities_(g, j);
      part_scores_[k] += weight * log_shares_(g, j);
    }
  }
  if (reassign) take_posterior();
  return score;
}

// Of two folds, each is classed by what was learnt from the other. If both moved at once they could
// number the classes differently, and swap for ever, so they take turns.
void Mixture::take_posterior() {
  std::swap(responsibilities_, posterior_);
  if (job_.members != 2 || job_.group_folds.is_null() || job_.keep_means || m_steps_ == 0) return;
  for (const Row g : group_plan_.predicted[m_steps_ % 2]) {
    for (Index j = 0; j < classes(); ++j) responsibilities_(g, j) = posterior_(g, j);
  }
}

std::vector<double> Mixture::class_sizes() const {
  std::vector<double> sizes(classes(), 0);
  for (Index j = 0; j < classes(); ++j) {
    for (const Row i : row_plan_.active) {
      sizes[j] += row_weights_[i] * responsibilities_(data_.panel.group[i], j);
    }
  }
  return sizes;
}

std::vector<double> Mixture::held_out_scores() {
  constexpr Index kFolds = 5;
  constexpr Index kEffort = 4;
  const RowList& scored = group_plan_.scored;
  std::vector<Index> fold(data_.groups);
  for (Index i = 0; i < length(scored); ++i) fold[scored[i]] = i % kFolds;
  weigh_classes();
  const std::vector<Response> fitted = responses_;
  std::vector<double> scores(scored.size());
  for (Index held = 0; held < std::min(kFolds, length(scored)); ++held) {
    RowList rows;
    std::copy_if(row_plan_.scored.begin(), row_plan_.scored.end(), std::back_inserter(rows),
                 [&](Row row) { return fold[data_.panel.group[row]] != held; });
    VarianceStep step = variance_step_;
    improve_variances(step, rows, kEffort);
    e_step(false);
    for (Index i = held; i < length(scored); i += kFolds) {
      scores[i] = group_weights_[scored[i]] * group_scores_[scored[i]];
    }
    responses_ = fitted;
  }
  return scores;
}

std::vector<double> Mixture::widened_scores(const std::vector<double>& shifts) {
  const std::vector<Response> fitted = responses_;
  std::vector<double> scores;
  for (const double shift : shifts) {
    for (Response& response : responses_)
      response.variance.widen(shift, job_.structure, *data_.family);
    scores.push_back(e_step(false));
    responses_ = fitted;
  }
  return scores;
}

std::vector<Matrix*> Mixture::linear_coefficients() {
  std::vector<Matrix*> all;
  for (CrossFit& expert : experts_) all.push_back(expert.member(0).coefficients());
  if (gate_) all.push_back(gate_->member(0).coefficients());
  if (shared_) all.push_back(shared_->coefficients());
  if (job_.members > 1 || std::count(all.begin(), all.end(), nullptr) > 0) {
    damaged("only linear parts without folds can be accelerated");
  }
  return all;
}

std::vector<double> Mixture::parameters() {
  std::vector<double> values;
  const auto append = [&](const std::vector<double>& more) {
    values.insert(values.end(), more.begin(), more.end());
  };
  for (const Matrix* coefficients : linear_coefficients()) append(coefficients->values());
  for (const Response& response : responses_) append(response.variance.flat());
  for (const double share : shares_) values.push_back(scalar::log(share));
  return values;
}

void Mixture::set_parameters(const std::vector<double>& values) {
  const double* next = values.data();
  for (Matrix* coefficients : linear_coefficients()) {
    std::copy_n(next, coefficients->values().size(), coefficients->column(0));
    next += coefficients->values().size();
  }
  for (Response& response : responses_) {
    response.variance.set_flat(next, job_.structure, *data_.family);
    next += job_.structure.others() + 2;
  }
  for (double& share : shares_) share = scalar::exp(*next++);
  const double total = std::accumulate(shares_.begin(), shares_.end(), 0.0);
  for (double& share : shares_) share /= total;
  predict();
  update_offset();
}

Value Mixture::outputs() const {
  Value outputs = Value::list();
  for (const CrossFit& expert : experts_) {
    Value::Numbers values = expert.outputs().values();
    for (Index i = 0; i < data_.rows; ++i) values[i] += offset_(i, 0);
    outputs.append(Value(std::move(values)));
  }
  return outputs;
}

Value Mixture::state() const {
  Value records = Value::list();
  for (Index j = 0; j < classes(); ++j) {
    Value record;
    record.add("expert", experts_[j].state()).add("share", shares_[j]);
    records.append(record.add("variance", responses_[j].variance.record(job_.structure)));
  }
  Value state;
  state.add("classes", std::move(records));
  if (gate_) state.add("gate", gate_->state());
  if (shared_) state.add("shared", shared_->state());
  return state;
}

}  // namespace nnmix
