#pragma once

#include "core/kernels/scalar.h"
#include "core/kernels/special.h"
#include "core/mixture/families/wrapper.h"

namespace nnmix {

// A continuous family whose response may be known only to lie in a range, and may have been seen
// only because it exceeded its `entry`.
class Censored : public Wrapper {
 public:
  explicit Censored(const Value& specification) : Wrapper(specification, 1) {
    if (base().response_columns() != 1) damaged("a family of several columns is censored");
  }

  Index response_columns() const override { return kColumns; }

  double constant(const double* y, Index stride) const override {
    return y[kKind * stride] == kExact ? base().constant(y, stride) : 0;
  }

  void transform(double* y, Index rows) const override {
    for (const Index column : {kLower, kUpper, kEntry}) base().transform(y + column * rows, rows);
  }

  void evaluate(const FamilyBatch& b) const override {
    const auto of_kind = [&](double kind) {
      return rows_where(b, [&](Index i) { return b.y[kKind * b.lanes + i] == kind; });
    };
    clear_results(*this, b);
    InnerBatch exact(base(), b, of_kind(kExact));
    fill(exact, kLower).evaluate();
    add(1, exact, b);
    InnerBatch right(base(), b, of_kind(kAbove));
    fill(right, kLower).evaluate_tail(true);
    add(1, right, b);
    InnerBatch left(base(), b, of_kind(kBelow));
    fill(left, kUpper).evaluate_tail(false);
    add(1, left, b);
    add_intervals(b, of_kind(kBetween));
    InnerBatch late(base(), b,
                    rows_where(b, [&](Index i) { return b.y[kLate * b.lanes + i] > 0; }));
    fill(late, kEntry).evaluate_tail(true);
    add(-1, late, b);
  }

 private:
  // The response's columns. A limit that a row lacks holds any value in the base's range.
  static constexpr Index kLower = 0, kUpper = 1, kKind = 2, kEntry = 3, kLate = 4, kColumns = 5;
  // A row of any other kind says nothing.
  static constexpr double kExact = 0, kAbove = 1, kBelow = 2, kBetween = 3;

  static InnerBatch& fill(InnerBatch& inner, Index column) {
    inner.take_response(column);
    inner.take_parameters();
    return inner;
  }

  void add(double factor, const InnerBatch& inner, const FamilyBatch& b) const {
    inner.give(factor, inner.log_density(), b.log_density);
    for (Index line = 0; line < score_lines(); ++line) {
      inner.give(factor, inner.score(line), b.score + line * b.lanes);
    }
  }

  void add_intervals(const FamilyBatch& b, const RowList& rows) const {
    InnerBatch from(base(), b, rows);
    InnerBatch to(base(), b, rows);
    fill(from, kLower).evaluate_tail(true);
    fill(to, kUpper).evaluate_tail(true);
    add(1, from, b);
    for (Index i = 0; i < length(rows); ++i) {
      const double log_beyond = std::min(to.log_density()[i] - from.log_density()[i], -1e-300);
      const double log_within = special::log_complement(log_beyond);
      const double odds = scalar::exp(log_beyond - log_within);
      b.log_density[rows[i]] += log_within;
      for (Index line = 0; line < score_lines(); ++line) {
        b.score[line * b.lanes + rows[i]] += odds * (from.score(line)[i] - to.score(line)[i]);
      }
    }
  }
};

}  // namespace nnmix
