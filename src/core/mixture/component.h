#pragma once

#include <memory>

#include "core/base/host.h"
#include "core/base/matrix.h"
#include "core/kernels/kernels.h"
#include "core/mixture/response.h"

namespace nnmix {

constexpr Index kLikelihoodBlock = 256;

// A predictor's outputs for a block of rows, wherever they lie.
class Outputs {
 public:
  // In lines of `lanes` numbers.
  Outputs(const float* lines, Index lanes) : floats_(lines), stride_(lanes) {}
  Outputs(const double* lines, Index lanes) : doubles_(lines), stride_(lanes) {}
  // In the rows `block` of a matrix.
  Outputs(const Matrix& all, RowSpan block)
      : doubles_(all.column(0)), stride_(all.rows()), rows_(block.rows) {}

  // Writes the first `count` numbers of a line.
  void read(Index line, Index count, double* out) const {
    if (floats_ != nullptr) {
      widen(floats_ + line * stride_, count, out);
    } else if (rows_ == nullptr) {
      std::copy_n(doubles_ + line * stride_, count, out);
    } else {
      for (Index i = 0; i < count; ++i) out[i] = doubles_[line * stride_ + rows_[i]];
    }
  }

 private:
  // Runs of a fixed length are vectorised at any level of optimisation.
  static void widen(const float* in, Index count, double* out) {
    Index done = 0;
    for (; done + kLaneGroup <= count; done += kLaneGroup) {
      for (Index i = 0; i < kLaneGroup; ++i) out[done + i] = in[done + i];
    }
    std::copy(in + done, in + count, out + done);
  }

  const float* floats_ = nullptr;
  const double* doubles_ = nullptr;
  Index stride_;
  const Row* rows_ = nullptr;
};

// A block's log-likelihood, as a term for each row. Each array has lines of `lanes` numbers.
//
// An independent row's term is its own, and counts as often as the row occurs. Where rows are tied,
// only their sum over a group has a meaning, and it already counts each row as often as it occurs.
struct Terms {
  Index lanes;
  double* log_density;  // without the family's constant
  double* score;        // derivatives by each mean, then by the log spread
  // If asked for, the derivatives by each of Variance::flat().
  const double* variance_score = nullptr;
};

// The distribution of a further response at each row of a block, given the group's rows that have
// weight. It is a mixture of `atoms` of the family, whose first outputs are shifted.
struct Forecast {
  Forecast(Index rows, Index atoms, Index effect_count)
      : shift(rows, atoms),
        weight(rows, atoms, 1),
        log_spread(rows, 1),
        degrees(rows, 1),
        log_scale(rows, 1),
        effects(rows, effect_count) {}

  Matrix shift;
  Matrix weight;
  Matrix log_spread;
  // Under volatility an atom is Student, and this much of its log spread is its group's own.
  Matrix degrees;
  Matrix log_scale;
  Matrix effects;  // the expected effects of the row's group
};

// What a component will be asked for, so that it can spare itself the rest.
struct Needs {
  bool variance_score = false;
  bool same_blocks = false;  // each block will come again, with other outputs
  // A network is learning, so six digits will do, and only the scores of its outputs are read.
  bool learning = false;
  bool keeps_modes = false;  // it may write Response::modes, since nothing else is reading them
};

// A class's model of whole groups: the likelihood of their rows, given the expert's outputs.
// Fitting and prediction use the same one. It owns its workspace, so each thread needs its own.
// Where rows are tied, a block holds whole groups, in the order of Panel::in_order().
class Component {
 public:
  virtual ~Component() = default;

  // The result lives until the next call.
  virtual Terms evaluate(RowSpan block, const Outputs& outputs) = 0;

  // After evaluate(), these two multiply a line by the Fisher information between two outputs, or
  // by a positive stand-in. The first takes the rows' weights, and says whether it is not zero.
  virtual bool choose_information(Index a, Index b, const double* weights) = 0;
  virtual void apply_information(const double* line, double* out) = 0;

  virtual Forecast forecast(RowSpan block, const Outputs& outputs) = 0;
};

std::unique_ptr<Component> make_component(const Response& response, const Kernels<double>& kernels,
                                          Needs needs = {});

// Calls use(block) for successive blocks of `rows`, each of a size that suits a component.
template <class Use>
void for_each_block(const Response& response, RowSpan rows, Use use) {
  for (Index start = 0; start < rows.count;) {
    const RowSpan block = rows.whole_units(start, kLikelihoodBlock, response.blocks());
    use(block);
    start += block.count;
  }
}

// Where each group of a block starts, and last where the block ends.
void find_groups(const Panel& panel, RowSpan block, std::vector<Index>& starts);

// Adds to a line the `count` effects of the panel's predictors of the spread.
void add_spread_effects(const Panel& panel, const double* effects, Index count, RowSpan block,
                        double* line);

// Writes each row's log spread, within the family's bounds.
void fill_log_spreads(const Response& response, RowSpan block, const Outputs& outputs,
                      double* log_spread, double* scratch);

// Makes a pass over `rows` rows for each class: side by side, unless they are too few to repay
// that.
void for_each_class(Host& host, Index classes, Index rows, const std::function<void(Index)>& pass);

}  // namespace nnmix
