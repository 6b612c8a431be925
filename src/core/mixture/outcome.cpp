#include "core/mixture/outcome.h"

#include <iterator>

namespace nnmix {
namespace {

std::vector<double> weigh_rows(std::vector<double> weights, const RowList& slot,
                               const std::vector<double>& slot_weights) {
  for (Index i = 0; i < length(weights); ++i) weights[i] *= slot_weights[slot[i]];
  return weights;
}

double sum_over(const RowList& rows, const std::vector<double>& values) {
  double sum = 0;
  for (const Row row : rows) sum += values[row];
  return sum;
}

}  // namespace

Outcome::Outcome(const MixtureData& data, const EmJob& job, Index number,
                 const Membership& membership, const Matrix& posterior, Host& host)
    : data_(data.outcomes[number]),
      family_(*job.outcomes[number].family),
      structure_(job.outcomes[number].structure),
      kernels_(data.engines.kernels.for_double),
      membership_(membership),
      posterior_(posterior),
      host_(host),
      observed_(data_.observed_in(job.outcomes[number])),
      row_weights_(weigh_rows(observed_->frequencies, data_.slot, membership.weights())),
      rows_(data_.panel.in_order(with_weight(row_weights_), structure_),
            job.outcomes[number].row_folds, data_.rows, job.members),
      total_rows_(sum_over(rows_.active, row_weights_)),
      scored_rows_(sum_over(rows_.scored, row_weights_)),
      offset_(data_.rows, 1),
      variance_step_(structure_, family_, job.classes(), kernels_, job.tolerance * scored_rows_),
      class_weights_(data_.rows, job.classes()),
      log_densities_(data_.slots, job.classes()) {
  const OutcomeJob& own = job.outcomes[number];
  if (own.shared) shared_.emplace(data_.shared.design(), own.state["shared"], Value(), 1, kernels_);
  for (Index j = 0; j < job.classes(); ++j) {
    const Value& saved = own.saved_class(j);
    Response response{&family_, &observed_->y, &data_.panel, observed_->frequencies.data(),
                      structure_};
    if (shared_ || !data_.offset.empty()) response.offset = offset_.column(0);
    response.spread_output = data_.spread_output;
    response.variance = Variance::read(saved["variance"], structure_);
    if (response.by_quadrature()) {
      const RowList& groups = data_.panel.group;
      const Index count = *std::max_element(groups.begin(), groups.end()) + 1;
      response.modes = modes_.emplace_back(count * structure_.random).data();
    }
    responses_.push_back(response);
    experts_.emplace_back(
        own.experts.at(j), saved["expert"], data_.experts, rows_, data_.rows, response.outputs(),
        Random::from_seed(job.seed, number * job.classes() + j + 1), data.engines);
  }
  for (Index member = 0; member < job.members; ++member) {
    for (LinearPredictor* expert : pooled_experts(member)) expert->hold(family_.common_mean());
  }
  update_offset();
}

WeightedResponse Outcome::target(Index j, RowSpan rows) const {
  return {responses_[j],    rows, class_weights_.column(j), total_rows_, posterior_.column(j),
          data_.slot.data()};
}

// A spread output learns the whole spread; the constant then corrects it out of fold.
WeightedResponse Outcome::expert_target(Index j, RowSpan rows) const {
  WeightedResponse own = target(j, rows);
  if (own.response.spread_output) own.response.variance.log_spread = 0;
  return own;
}

void Outcome::weigh_classes() {
  const std::vector<double>& weights = membership_.weights();
  for (Index j = 0; j < classes(); ++j) {
    for (const Row i : rows_.active) {
      const Row slot = data_.slot[i];
      class_weights_(i, j) = responses_[j].term_count(i) * weights[slot] * posterior_(slot, j);
    }
  }
}

void Outcome::list_learners(std::vector<Learner>& learners) {
  for (Index j = 0; j < classes(); ++j) learners.push_back({&experts_[j], expert_target(j, {})});
}

void Outcome::update_offset() {
  if (shared_) shared_->predict(rows_.active, offset_, host_);
  if (data_.offset.empty()) return;
  for (const Row i : rows_.active) offset_(i, 0) = data_.offset[i] + (shared_ ? offset_(i, 0) : 0);
}

// The experts' outputs become offsets, and all classes pull on one set of coefficients.
void Outcome::improve_shared(Index effort) {
  improve_common_mean();
  if (!shared_) return;
  Matrix offsets(data_.rows, classes());
  std::vector<WeightedResponse> targets;
  for (Index j = 0; j < classes(); ++j) {
    const Matrix& outputs = experts_[j].outputs();
    for (const Row i : rows_.active) {
      offsets(i, j) = outputs(i, 0) + (data_.offset.empty() ? 0 : data_.offset[i]);
    }
    targets.push_back(target(j, rows_.active));
    Response& response = targets.back().response;
    response.offset = offsets.column(j);
    if (response.spread_output) response.spread_offset = outputs.column(family_.means());
    response.later_means = &outputs;
    response.spread_output = false;
  }
  shared_->improve_all(targets, effort, host_);
  update_offset();
}

// One member of each expert, if they share the coefficients of a mean. Otherwise none.
std::vector<LinearPredictor*> Outcome::pooled_experts(Index member) {
  std::vector<LinearPredictor*> linear;
  if (classes() == 1 || family_.common_mean() < 0) return linear;
  for (CrossFit& expert : experts_) {
    linear.push_back(dynamic_cast<LinearPredictor*>(&expert.member(member)));
    if (linear.back() == nullptr) return {};
  }
  return linear;
}

void Outcome::improve_common_mean() {
  for (Index member = 0; member < length(rows_.training); ++member) {
    const std::vector<LinearPredictor*> experts = pooled_experts(member);
    if (experts.empty()) return;
    std::vector<WeightedResponse> targets;
    for (Index j = 0; j < classes(); ++j)
      targets.push_back(expert_target(j, rows_.training[member]));
    common_slack_ = LinearPredictor::improve_line(experts, targets, host_);
    for (CrossFit& expert : experts_) expert.predict(member, host_);
  }
}

// Networks cannot share one output's weights, so the classes take the mean of theirs.
void Outcome::average_common_mean() {
  const Index line = family_.common_mean();
  if (line < 0 || classes() == 1 || !pooled_experts(0).empty()) return;
  const std::vector<double>& shares = membership_.shares();
  for (const Row i : rows_.active) {
    double mean = 0;
    for (Index j = 0; j < classes(); ++j) mean += shares[j] * experts_[j].outputs()(i, line);
    for (CrossFit& expert : experts_) expert.overwrite(line)[i] = mean;
  }
}

double Outcome::slack() const {
  return common_slack_ + variance_step_.slack() + (shared_ ? shared_->slack() : 0);
}

void Outcome::improve_variances(VarianceStep& step, RowSpan rows, Index effort) {
  std::vector<ClassTarget> targets;
  for (Index j = 0; j < classes(); ++j)
    targets.push_back({target(j, rows), &experts_[j].outputs()});
  set_variances(step.improve(std::move(targets), effort, host_));
}

void Outcome::improve_variances(Index effort) {
  improve_variances(variance_step_, rows_.scored, effort);
}

void Outcome::refit_variances(const std::vector<bool>& slots, Index effort) {
  RowList rows;
  std::copy_if(rows_.scored.begin(), rows_.scored.end(), std::back_inserter(rows),
               [&](Row row) { return slots[data_.slot[row]]; });
  VarianceStep step = variance_step_;
  improve_variances(step, rows, effort);
}

std::vector<Variance> Outcome::variances() const {
  std::vector<Variance> variances;
  for (const Response& response : responses_) variances.push_back(response.variance);
  return variances;
}

void Outcome::set_variances(const std::vector<Variance>& variances, double widening) {
  for (Index j = 0; j < classes(); ++j) {
    responses_[j].variance = variances[j];
    if (widening != 0) responses_[j].variance.widen(widening, structure_, family_);
  }
}

void Outcome::list_variances(std::vector<double>& values) const {
  for (const Response& response : responses_) {
    for (const double value : response.variance.flat()) values.push_back(value);
  }
}

void Outcome::set_variances(const double*& next) {
  for (Response& response : responses_) {
    response.variance.set_flat(next, structure_, family_);
    next += structure_.others() + 2;
  }
}

void Outcome::sum_log_densities(Index j) {
  const Response& response = responses_[j];
  double* sums = log_densities_.column(j);
  for (const Row slot : membership_.slots().active) sums[slot] = 0;
  Needs needs;
  needs.keeps_modes = true;
  const std::unique_ptr<Component> component = make_component(response, kernels_, needs);
  for_each_block(response, rows_.active, [&](RowSpan block) {
    const Terms terms = component->evaluate(block, {experts_[j].outputs(), block});
    for (Index i = 0; i < block.count; ++i) {
      sums[data_.slot[block[i]]] += response.term_count(block[i]) * terms.log_density[i];
    }
  });
}

const Matrix& Outcome::find_log_densities() {
  average_common_mean();
  for_each_class(host_, classes(), length(rows_.active), [this](Index j) { sum_log_densities(j); });
  return log_densities_;
}

void Outcome::add_class_sizes(std::vector<double>& sizes) const {
  for (Index j = 0; j < classes(); ++j) {
    for (const Row i : rows_.active) sizes[j] += row_weights_[i] * posterior_(data_.slot[i], j);
  }
}

void Outcome::append_outputs(Value& outputs) const {
  for (const CrossFit& expert : experts_) {
    Value::Numbers values = expert.outputs().values();
    for (Index i = 0; i < data_.rows; ++i) values[i] += offset_(i, 0);
    outputs.append(Value(std::move(values)));
  }
}

Value Outcome::state() const {
  Value records = Value::list();
  for (Index j = 0; j < classes(); ++j) {
    Value record;
    record.add("expert", experts_[j].state());
    records.append(record.add("variance", responses_[j].variance.record(structure_)));
  }
  Value state;
  state.add("classes", std::move(records));
  if (shared_) state.add("shared", shared_->state());
  return state;
}

}  // namespace nnmix
