#include "core/mixture/network_predictor.h"

#include <algorithm>

#include "core/mixture/components/quadrature_groups.h"
#include "core/mixture/network_objectives.h"

namespace nnmix {
namespace {

// The output layer starts small and at the response's level, so that the first steps are calm
// whatever the link.
void calm_output_layer(Network<float>& network, const Value::Numbers& bias) {
  constexpr float kShrink = 0.1F;
  const std::vector<float> level(bias.begin(), bias.end());
  const std::vector<WeightBlock>& blocks = network.layout().blocks();
  for (auto block = blocks.rbegin(); block != blocks.rend() && !block->given; ++block) {
    float* weights = network.weights().data() + block->offset;
    if (block->role == WeightBlock::Role::other) {
      if (block->size == length(bias)) network.space().write(level.data(), weights, block->size);
      continue;
    }
    network.space().scale(kShrink, weights, block->size);
    if (block->role == WeightBlock::Role::kernel) return;
  }
}

// Rows that barely belong to the class cost as much as any other and change next to nothing. A row
// that is merely light stays, since it may be all that is known of its region.
RowList rows_of_class(const WeightedResponse& target) {
  constexpr double kNegligible = 3e-2;
  RowList rows(target.rows.rows, target.rows.rows + target.rows.count);
  if (target.responsibilities == nullptr) return rows;
  double total = 0;
  for (const Row row : rows) total += target.responsibilities[target.slot[row]];
  const double least = kNegligible * total / static_cast<double>(target.rows.count);
  Index kept = 0;
  for (const Row row : rows) {
    rows[kept] = row;
    kept += target.responsibilities[target.slot[row]] > least ? 1 : 0;
  }
  rows.resize(kept);
  return rows;
}

}  // namespace

NetworkPredictor::NetworkPredictor(const Value& specification, const Value& state,
                                   const Inputs<float>& inputs, Index outputs,
                                   const Engines& engines)
    : inputs_(inputs),
      kernels_(engines.kernels),
      steps_(specification["m_steps"].count(1)),
      batch_size_(specification["batch_size"].count(1)),
      trainer_(specification, state, engines) {
  if (trainer_.network().outputs() != outputs) damaged("a network has the wrong number of outputs");
  if (state["weights"].is_null() && !specification["initial_bias"].is_null()) {
    calm_output_layer(trainer_.network(), specification["initial_bias"].numbers());
  }
  if (trainer_.network().anchored()) {
    anchor_ = state[state["anchor"].is_null() ? "weights" : "anchor"];
    trainer_.network().set_anchor(anchor_);
  }
}

Value NetworkPredictor::state() const {
  Value state = trainer_.state(Detail::without_curvature);
  if (!anchor_.is_null()) state.add("anchor", anchor_);
  return state;
}

// Mini-batch optimisers run whole epochs until they have taken enough steps.
void NetworkPredictor::improve(const WeightedResponse& target, Index effort, Host& host) {
  const RowList rows = rows_of_class(target);
  if (rows.empty()) return;
  const bool local = trainer_.full_batch() && learns_locally(target.response);
  const auto taken = [this] { return trainer_.progress().steps; };
  for (const Index end = taken() + steps_ * effort; taken() < end;) {
    const auto objective = make_objective(target, rows, kernels_, trainer_.full_batch());
    Task<float> task{inputs_, *objective, rows, target.total_rows, batch_size_, true};
    task.units = target.response.blocks();
    task.most_block_rows = kLikelihoodBlock;
    // A young network moves far, so a local objective is made anew whenever its age has doubled.
    const Index last = local ? std::min(taken() + std::max(taken(), steps_), end) : end;
    while (taken() < last) {
      trainer_.advance(task, trainer_.full_batch() ? last - taken() : Value::kLargestCount, host);
    }
  }
}

void NetworkPredictor::predict(RowSpan rows, Matrix& outputs, Host& host) {
  trainer_.predict(
      inputs_, rows, true, host,
      [&](const float* output, RowSpan block, Index /*start*/, const Pass<float>& pass) {
        for (Index line = 0; line < outputs.columns(); ++line) {
          for (Index i = 0; i < block.count; ++i) {
            outputs(block[i], line) = output[line * pass.lanes + i];
          }
        }
      });
}

}  // namespace nnmix
