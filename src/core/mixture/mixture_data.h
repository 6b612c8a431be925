#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/mixture/design.h"
#include "core/mixture/family.h"
#include "core/train/engine.h"

namespace nnmix {

// The predictors of the experts, the gate or the shared effects, in the forms that will be used.
class Predictors {
 public:
  // `settings` holds `scaling`, `intercept`, and the flags `linear` and `network`.
  Predictors(MatrixView x, const Value& settings, Index rows, const KernelSet& kernels);
  Predictors(const Predictors&) = delete;
  Predictors& operator=(const Predictors&) = delete;

  const Design& design() const;
  const Inputs<float>& inputs() const;

 private:
  MatrixView x_;
  std::optional<Design> design_;
  std::optional<Inputs<float>> inputs_;
};

struct Outcome {
  Matrix y;
  std::vector<double> constants;  // the part of each group's log-likelihood that no class changes
};

// What every job of one call reads and none writes.
struct MixtureData {
  // `settings` holds `family`, `y`, `labels`, `group`, `groups`, `row_weights`, `offset`,
  // `spread_output`, and the settings of `experts`, `gate` and `shared`.
  MixtureData(const Value& settings, const MatrixView& x, const MatrixView& gate_x,
              const MatrixView& shared_x, const Engines& available);

  std::shared_ptr<const Outcome> read_outcome(const Value& y) const;

  Engines engines;
  const KernelSet& kernels;
  Index rows;
  Index groups;
  std::unique_ptr<Family> family;
  bool spread_output;
  RowList group;                    // of each row
  std::vector<double> row_weights;  // how often each row occurs within its group
  std::vector<double> offset;       // may be empty
  std::shared_ptr<const Outcome> outcome;
  Predictors experts;
  Predictors gate;  // a row for each group
  Predictors shared;
};

}  // namespace nnmix
