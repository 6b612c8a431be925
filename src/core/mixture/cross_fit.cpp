#include "core/mixture/cross_fit.h"

#include "core/mixture/linear_predictor.h"
#include "core/mixture/network_predictor.h"

namespace nnmix {

RowList with_weight(const std::vector<double>& weights) {
  RowList rows;
  for (Row row = 0; row < length(weights); ++row) {
    if (weights[row] > 0) rows.push_back(row);
  }
  return rows;
}

FoldPlan::FoldPlan(RowList used, const Value& folds, Index rows, Index members)
    : active(std::move(used)), training(members), predicted(members) {
  const double* given = folds.is_null() ? nullptr : folds.numbers(rows).data();
  for (const Row row : active) {
    const double number = given == nullptr ? 0 : given[row];
    if (!(number >= 0 && number <= static_cast<double>(members))) damaged("a fold is out of range");
    const auto fold = static_cast<Index>(number);
    if (fold > 0) scored.push_back(row);
    predicted[std::max<Index>(fold - 1, 0)].push_back(row);
    for (Index member = 0; member < members; ++member) {
      if (fold != member + 1) training[member].push_back(row);
    }
  }
  if (scored.empty()) scored = active;
}

CrossFit::CrossFit(const Value& specification, const Value& states, const Predictors& predictors,
                   const FoldPlan& plan, Index rows, Index outputs, Random seeds,
                   const Engines& engines)
    : plan_(plan), outputs_(rows, outputs) {
  for (Index member = 0; member < length(plan.training); ++member) {
    Value state = member < length(states.items()) ? states.at(member) : Value();
    state.add("seed", static_cast<double>(seeds.next_seed()));
    if (specification["linear"].flag()) {
      members_.push_back(std::make_unique<LinearPredictor>(predictors.design(), state,
                                                           specification["initial_bias"], outputs,
                                                           engines.kernels.for_double));
    } else {
      members_.push_back(std::make_unique<NetworkPredictor>(specification, state,
                                                            predictors.inputs(), outputs, engines));
    }
  }
}

void CrossFit::improve(Index member, WeightedResponse target, Index effort, Host& host) {
  target.rows = plan_.training[member];
  members_[member]->improve(target, effort, host);
}

void CrossFit::predict(Index member, Host& host) {
  members_[member]->predict(plan_.predicted[member], outputs_, host);
}

void CrossFit::predict_mean(Host& host) {
  const auto count = static_cast<double>(members_.size());
  Matrix own(outputs_.rows(), outputs_.columns());
  outputs_ = own;
  for (const std::unique_ptr<Predictor>& member : members_) {
    member->predict(plan_.active, own, host);
    for (Index line = 0; line < own.columns(); ++line) {
      for (const Row row : plan_.active) outputs_(row, line) += own(row, line) / count;
    }
  }
}

LinearPredictor& CrossFit::linear() {
  auto* only = dynamic_cast<LinearPredictor*>(members_.front().get());
  if (only == nullptr || members_.size() > 1) {
    damaged("only linear parts without folds can be accelerated");
  }
  return *only;
}

Value CrossFit::state() const {
  Value states = Value::list();
  for (const std::unique_ptr<Predictor>& member : members_) states.append(member->state());
  return states;
}

}  // namespace nnmix
