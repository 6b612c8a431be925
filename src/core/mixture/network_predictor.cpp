#include "core/mixture/network_predictor.h"

#include <algorithm>

#include "core/mixture/components/independent_rows.h"

namespace nnmix {
namespace {

class ComponentObjective : public Objective<float> {
 public:
  ComponentObjective(const WeightedResponse& target, const KernelSet& kernels, bool full_batch)
      : component_(make_component(target.response, kernels.for_double, {false, full_batch, true})),
        kernels_(kernels),
        weights_(target.weights),
        outputs_(target.response.outputs()) {}

  bool on_link_scale() const override { return true; }

  double evaluate(const float* output, RowSpan rows, const Pass<float>& pass, double scale,
                  float* gradient) override {
    const Index lanes = pass.lanes;
    const Terms terms = component_->evaluate(rows, {output, lanes});
    double* weights = workspace(memory_, 2 * lanes);
    double* weighted = weights + lanes;
    for (Index i = 0; i < rows.count; ++i) weights[i] = weights_[rows[i]];
    for (Index at = 0; at < outputs_ * lanes; at += lanes) {
      kernels_.for_double.multiply(weights, terms.score + at, weighted, rows.count);
      kernels_.for_float.convert(weighted, 0, -scale, gradient + at, rows.count);
      std::fill(gradient + at + rows.count, gradient + at + lanes, 0.0F);
    }
    return -kernels_.for_double.dot(weights, terms.log_density, rows.count);
  }

 private:
  std::unique_ptr<Component> component_;
  const KernelSet& kernels_;
  const double* weights_;
  Index outputs_;
  Buffer<double> memory_;
};

// The same but for a constant, where it is a weighted sum of squares: for the mean of independent
// Gaussian rows. Its blocks must be stretches of `rows`, as a full batch's are.
class SquaresObjective : public Objective<float> {
 public:
  static bool suits(const Response& response) {
    return response.family->is_gaussian() && !response.spread_output &&
           !response.structure.ties_rows();
  }

  SquaresObjective(const WeightedResponse& target, RowSpan rows, const KernelSet& kernels)
      : kernels_(kernels.for_float),
        first_(rows.rows),
        total_rows_(target.total_rows),
        targets_(rows.count),
        weights_(rows.count) {
    IndependentRows component(target.response, kernels.for_double);
    const Buffer<double> zeros(kLikelihoodBlock);
    for_each_block(target.response, rows, [&](RowSpan block) {
      const FamilyBatch& batch = component.evaluate_family(block, {zeros.data(), kLikelihoodBlock});
      for (Index i = 0, at = block.rows - first_; i < block.count; ++i, ++at) {
        targets_[at] = static_cast<float>(batch.y[i] - batch.eta[i]);
        weights_[at] =
            static_cast<float>(target.weights[block[i]] * batch.precision[i] / target.total_rows);
      }
    });
  }

  bool on_link_scale() const override { return true; }

  double evaluate(const float* output, RowSpan rows, const Pass<float>& pass, double /*scale*/,
                  float* gradient) override {
    const Index at = rows.rows - first_;
    float* errors = workspace(errors_, pass.lanes);
    std::copy_n(output, rows.count, errors);
    kernels_.add_scaled(-1, &targets_[at], errors, rows.count);
    kernels_.multiply(errors, &weights_[at], gradient, rows.count);
    std::fill(gradient + rows.count, gradient + pass.lanes, 0.0F);
    return total_rows_ * kernels_.dot(errors, gradient, rows.count) / 2;
  }

 private:
  const Kernels<float>& kernels_;
  const Row* first_;
  double total_rows_;
  Buffer<float> targets_;
  Buffer<float> weights_;  // with the precision, and over `total_rows_`: a full batch's scale
  Buffer<float> errors_;
};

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
  // Rows that barely belong to the class cost as much as any other and change next to nothing.
  constexpr double kNegligible = 1e-3;
  double total = 0;
  for (Index i = 0; i < target.rows.count; ++i) total += target.weights[target.rows[i]];
  RowList rows;
  rows.reserve(target.rows.count);
  for (Index i = 0; i < target.rows.count; ++i) {
    const double weight = target.weights[target.rows[i]];
    if (weight * static_cast<double>(target.rows.count) > kNegligible * total) {
      rows.push_back(target.rows[i]);
    }
  }
  if (rows.empty()) return;
  std::unique_ptr<Objective<float>> objective;
  if (trainer_.full_batch() && SquaresObjective::suits(target.response)) {
    objective = std::make_unique<SquaresObjective>(target, rows, kernels_);
  } else {
    objective = std::make_unique<ComponentObjective>(target, kernels_, trainer_.full_batch());
  }
  Task<float> task{inputs_, *objective, rows, target.total_rows, batch_size_, true};
  task.units = target.response.units();
  const Index last = trainer_.progress().steps + steps_ * effort;
  while (trainer_.progress().steps < last) {
    const Index left = last - trainer_.progress().steps;
    trainer_.advance(task, trainer_.full_batch() ? left : Value::kLargestCount, host);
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
