#include "core/mixture/cross_fit.h"

#include "core/mixture/linear_predictor.h"
#include "core/mixture/network_predictor.h"

namespace nnmix {

FoldPlan::FoldPlan(const std::vector<Index>& fold, const std::vector<double>& weights,
                   Index members)
    : training(members), predicted(members) {
  for (Row row = 0; row < length(fold); ++row) {
    if (!(weights[row] > 0)) continue;
    active.push_back(row);
    if (fold[row] > 0) scored.push_back(row);
    predicted[std::max<Index>(fold[row] - 1, 0)].push_back(row);
    for (Index member = 0; member < members; ++member) {
      if (fold[row] != member + 1) training[member].push_back(row);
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

Value CrossFit::state() const {
  Value states = Value::list();
  for (const std::unique_ptr<Predictor>& member : members_) states.append(member->state());
  return states;
}

}  // namespace nnmix
