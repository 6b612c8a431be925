#pragma once

#include <cmath>
#include <limits>

#include "core/kernels/scalar.h"
#include "core/kernels/special.h"
#include "core/mixture/families/wrapper.h"

namespace nnmix {

// A base family and, with some chance, a zero. Behind a `hurdle` the base gives no zeros of its
// own. The log odds of that chance are the last mean if they are `modelled`, else the last
// constant.
class ExtraZeros : public Wrapper {
 public:
  ExtraZeros(const Value& specification, Index columns)
      : Wrapper(specification, columns),
        hurdle_(specification["hurdle"].flag()),
        discrete_(specification["discrete"].flag()),
        modelled_(specification["modelled"].flag() ? 1 : 0),
        common_(specification["common"].flag()),
        pooled_(specification["pooled"].flag()) {
    if (base().means() != 1 || (!hurdle_ && !discrete_)) damaged("a family takes no extra zeros");
  }

  Index means() const override { return 1 + modelled_; }
  Index common_mean() const override { return modelled_ == 1 && pooled_ ? 1 : -1; }
  Index constants() const override { return base().constants() + 1 - modelled_; }
  bool is_common(Index constant) const override {
    return constant == base().constants() ? common_ : base().is_common(constant);
  }

  double constant(const double* y, Index stride) const override {
    return *y == 0 ? 0 : base().constant(y, stride);
  }

  // A transformed value may be zero, so the zeros of a continuous response become NaN.
  void transform(double* y, Index rows) const override {
    const std::vector<double> given(y, y + rows);
    base().transform(y, rows);
    for (Index i = 0; !discrete_ && i < rows; ++i) {
      if (given[i] == 0) y[i] = std::numeric_limits<double>::quiet_NaN();
    }
  }

  void evaluate(const FamilyBatch& b) const override {
    const double* log_odds = modelled_ == 1 ? b.eta + b.lanes : b.constants + last() * b.lanes;
    double* chance = b.scratch;
    double* softplus = b.scratch + b.lanes;
    double* excess = b.scratch + 2 * b.lanes;  // the chance, given the response
    b.kernels.activate(Activation::softplus, log_odds, softplus, chance, b.rows);
    clear_results(*this, b);
    for (Index i = 0; i < b.rows; ++i) {
      excess[i] = is_zero(b, i) ? 1 : 0;
      b.log_density[i] = (is_zero(b, i) ? log_odds[i] : 0) - softplus[i];
    }
    InnerBatch others(base(), b, rows_of(b, false));
    evaluate_base(others, false);
    for (Index i = 0; i < others.batch().rows; ++i) add(b, others, i, others.log_density()[i], 1);

    InnerBatch at_zero(base(), b, discrete_ ? rows_of(b, !hurdle_) : RowList());
    evaluate_base(at_zero, true);
    for (Index i = 0; i < at_zero.batch().rows; ++i) {
      const double log_zero = at_zero.log_density()[i];
      if (hurdle_) {
        const double log_rest = special::log_complement(log_zero);
        add(b, at_zero, i, -log_rest, scalar::exp(log_zero - log_rest));
      } else {
        const Row row = at_zero.rows()[i];
        const double gain = special::softplus(log_zero - log_odds[row]);
        excess[row] = scalar::exp(-gain);
        add(b, at_zero, i, gain, -special::expm1(-gain));
      }
    }
    double* by_odds = b.score + (modelled_ == 1 ? 1 : 2 + last()) * b.lanes;
    for (Index i = 0; i < b.rows; ++i) by_odds[i] = excess[i] - chance[i];
  }

  // Between an inflated count's two means, the information is far from diagonal. So there it is
  // Fisher's: the zeros' share of it, and the base's own without its zeros.
  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    if (hurdle_ || std::max(line, other) >= means()) {
      return Family::information(b, line, other, out);
    }
    InnerBatch at_zero(base(), b, all_rows(b.rows));
    evaluate_base(at_zero, true);
    base().information(at_zero.batch(), 0, 0, out);
    for (Index i = 0; i < b.rows; ++i) {
      const double chance = b.scratch[i];
      const double own_zero = (1 - chance) * scalar::exp(at_zero.log_density()[i]);
      const double excess = chance / std::max(chance + own_zero, 1e-300);
      const double slope = at_zero.score(0)[i];
      const double lost = own_zero * excess * slope;
      if (line != other) {
        out[i] = lost;
      } else if (line == 0) {
        const double whole = (1 - chance) * out[i];
        out[i] = std::max(whole - lost * slope, 1e-3 * whole);
      } else {
        out[i] = chance * (excess - chance);
      }
    }
    return true;
  }

 private:
  Index last() const { return base().constants(); }

  bool is_zero(const FamilyBatch& b, Index i) const {
    return discrete_ ? b.y[i] == 0 : std::isnan(b.y[i]);
  }

  RowList rows_of(const FamilyBatch& b, bool zeros) const {
    return rows_where(b, [&](Index i) { return is_zero(b, i) == zeros; });
  }

  // Where a second column counts failures, a zero has as many as there were trials.
  void evaluate_base(InnerBatch& inner, bool at_zero) const {
    inner.take_response(0);
    inner.take_parameters();
    for (Index i = 0; at_zero && i < inner.batch().rows; ++i) {
      const double count = std::exchange(inner.response(0)[i], 0);
      if (response_columns() == 2) inner.response(1)[i] += count;
    }
    inner.evaluate();
  }

  // Adds a term to an inner row's log-density, whose derivatives are `factor` times the base's.
  void add(const FamilyBatch& b, const InnerBatch& inner, Index i, double term,
           double factor) const {
    const Row row = inner.rows()[i];
    b.log_density[row] += term;
    const Index lines = last() + 3;
    for (Index line = 0; factor != 0 && line < lines; ++line) {
      const Index shift = line == lines - 1 ? 1 : std::min(line, modelled_);
      b.score[(line + shift) * b.lanes + row] += factor * inner.score(line)[i];
    }
  }

  bool hurdle_;
  bool discrete_;
  Index modelled_;  // 0 or 1
  bool common_;     // whether the classes share a constant chance
  bool pooled_;     // whether they share a modelled one
};

}  // namespace nnmix
