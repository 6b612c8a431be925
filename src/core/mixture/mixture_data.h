#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/mixture/design.h"
#include "core/mixture/family.h"
#include "core/mixture/job.h"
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
  Matrix y;                         // after the family's transform
  std::vector<double> frequencies;  // how often each row occurs within its group
  std::vector<double> constants;    // the part of each group's log-likelihood that no class changes
};

// What every job of one call reads and none writes.
struct MixtureData {
  // `settings` holds `family`, `y`, `labels`, `row_weights`, `offset`, `spread_output`, what
  // Panel reads, and the settings of `experts`, `gate` and `shared`.
  MixtureData(const Value& settings, const MatrixView& x, const MatrixView& gate_x,
              const MatrixView& shared_x, const Engines& available);

  // The data's own, unless the job replaces a part of it.
  std::shared_ptr<const Outcome> outcome_of(const EmJob& job) const;

  Engines engines;
  const KernelSet& kernels;
  Index rows;
  Index groups;
  std::unique_ptr<Family> family;
  bool spread_output;
  Panel panel;
  std::vector<double> offset;  // may be empty
  Predictors experts;
  Predictors gate;  // a row for each group
  Predictors shared;

 private:
  std::shared_ptr<const Outcome> read_outcome(const Value& y, const Value& row_weights) const;

  Value y_;
  Value row_weights_;
  std::shared_ptr<const Outcome> outcome_;
};

}  // namespace nnmix
