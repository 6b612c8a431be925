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
    clear_results(*this, b);
    add_rows(b, kKind, kExact, kLower, 1, [](InnerBatch& inner) { inner.evaluate(); });
    const auto above = [](InnerBatch& inner) { inner.evaluate_tail(true); };
    add_rows(b, kKind, kAbove, kLower, 1, above);
    add_rows(b, kKind, kBelow, kUpper, 1, [](InnerBatch& inner) { inner.evaluate_tail(false); });
    add_intervals(b, rows_with(b, kKind, kBetween));
    add_rows(b, kLate, 1, kEntry, -1, above);
  }

 private:
  // The response's columns. A limit that a row lacks holds any value in the base's range.
  static constexpr Index kLower = 0, kUpper = 1, kKind = 2, kEntry = 3, kLate = 4, kColumns = 5;
  // A row of any other kind says nothing.
  static constexpr double kExact = 0, kAbove = 1, kBelow = 2, kBetween = 3;

  // Kinds come in no order, so this takes no branch on them.
  static RowList rows_with(const FamilyBatch& b, Index column, double value) {
    const double* line = b.y + column * b.lanes;
    if (b.kernels.all_within(line, 0, value - 1, b.rows)) return {};
    RowList rows(b.rows);
    Index count = 0;
    for (Row i = 0; i < b.rows; ++i) {
      rows[count] = i;
      count += static_cast<Index>(line[i] == value);
    }
    rows.resize(count);
    return rows;
  }

  // Adds a multiple of a term at the `limit`, for the rows that have a `value` in a `column`.
  template <class Evaluate>
  void add_rows(const FamilyBatch& b, Index column, double value, Index limit, double factor,
                Evaluate evaluate) const {
    RowList rows = rows_with(b, column, value);
    if (rows.empty()) return;
    InnerBatch inner(base(), b, std::move(rows));
    evaluate(fill(inner, limit));
    add(factor, inner, b);
  }

  static InnerBatch& fill(InnerBatch& inner, Index column) {
    inner.take_response(column);
    inner.take_parameters();
    return inner;
  }

  void add(double factor, const InnerBatch& inner, const FamilyBatch& b) const {
    inner.give(factor, inner.log_density(), b.log_density);
    const Index lines = score_lines() - (has_shape() ? 0 : 1);
    for (Index line = 0; line < lines; ++line) {
      inner.give(factor, inner.score(line), b.score + line * b.lanes);
    }
  }

  void add_intervals(const FamilyBatch& b, const RowList& rows) const {
    if (rows.empty()) return;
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
