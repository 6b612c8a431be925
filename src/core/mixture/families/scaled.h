#pragma once

#include <vector>

#include "core/kernels/scalar.h"
#include "core/mixture/families/wrapper.h"

namespace nnmix {

// A family whose response cannot be standardised, seen through standardised parameters. The base's
// means are `center + scale * eta`, and its spread is in the units of the first.
class Scaled : public Wrapper {
 public:
  Scaled(const Value& specification, Index columns)
      : Wrapper(specification, columns),
        center_(specification["center"].numbers(base().means())),
        scale_(specification["scale"].numbers(base().means())),
        log_scale_(scalar::log(scale_[0])) {}

  Index scratch_lines() const override { return means() + 2 + base().scratch_lines(); }
  double constant(const double* y, Index stride) const override {
    return base().constant(y, stride);
  }
  void transform(double* y, Index rows) const override { base().transform(y, rows); }

  bool starts_response(Index mean) const override { return base().starts_response(mean); }

  std::vector<SolvablePart> solvable_parts() const override {
    std::vector<SolvablePart> parts = base().solvable_parts();
    for (SolvablePart& part : parts) {
      part.center = &center_;
      part.scale = &scale_;
      if (has_spread()) part.spread_unit = scale_[0];
    }
    return parts;
  }

  void evaluate(const FamilyBatch& b) const override {
    double* line = b.scratch;
    for (Index j = 0; j < means(); ++j, line += b.lanes) {
      b.kernels.affine(scale_[j], center_[j], b.eta + j * b.lanes, line, b.rows);
    }
    if (has_spread()) {
      b.kernels.affine(1, log_scale_, b.log_spread, line, b.rows);
      b.kernels.affine(1 / (scale_[0] * scale_[0]), 0, b.precision, line + b.lanes, b.rows);
    }
    base().evaluate(unscaled(b));
    for (Index j = 0; j < means(); ++j) {
      b.kernels.affine(scale_[j], 0, b.score + j * b.lanes, b.score + j * b.lanes, b.rows);
    }
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    if (!base().information(unscaled(b), line, other, out)) return false;
    const auto unit = [this](Index j) { return j < means() ? scale_[j] : 1; };
    b.kernels.affine(unit(line) * unit(other), 0, out, out, b.rows);
    return true;
  }

  void shape_score(const FamilyBatch& b, double* out) const override {
    base().shape_score(unscaled(b), out);
  }

 private:
  FamilyBatch unscaled(const FamilyBatch& b) const {
    FamilyBatch inner = b;
    inner.eta = b.scratch;
    inner.log_spread = b.scratch + means() * b.lanes;
    inner.precision = inner.log_spread + b.lanes;
    inner.scratch = b.scratch + (means() + 2) * b.lanes;
    return inner;
  }

  std::vector<double> center_;
  std::vector<double> scale_;
  double log_scale_;
};

}  // namespace nnmix
