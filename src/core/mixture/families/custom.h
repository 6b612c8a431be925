#pragma once

#include <optional>

#include "core/mixture/family.h"
#include "core/network/program.h"

namespace nnmix {

// The user's own family. Its programs take the response, the mean, the log spread and the
// constants, and give the log of the `density` and, if it can be censored, of the tails `below` and
// `above`.
class Custom : public Family {
 public:
  explicit Custom(const Value& specification)
      : spread_(specification["spread"].flag()),
        constants_(specification["constants"].count()),
        density_(specification["density"]) {
    if (!specification["below"].is_null()) {
      below_.emplace(specification["below"]);
      above_.emplace(specification["above"]);
    }
  }

  bool has_spread() const override { return spread_; }
  Index constants() const override { return constants_; }
  double constant(const double* /*y*/, Index /*stride*/) const override { return 0; }

  void evaluate(const FamilyBatch& b) const override { run(density_, b); }

  void evaluate_tail(const FamilyBatch& b, bool upper) const override {
    if (!below_ || !above_) return Family::evaluate_tail(b, upper);
    run(upper ? *above_ : *below_, b);
  }

 private:
  void run(const Program& program, const FamilyBatch& b) const {
    program.run({{b.y, 1},
                 {b.eta, 1, b.score},
                 {b.log_spread, spread_ ? 1 : 0, b.means_only ? nullptr : b.score + b.lanes},
                 {b.constants, constants_, b.means_only ? nullptr : b.score + 2 * b.lanes}},
                b.rows, b.lanes, b.kernels, b.log_density);
  }

  bool spread_;
  Index constants_;
  Program density_;
  std::optional<Program> below_;
  std::optional<Program> above_;
};

}  // namespace nnmix
