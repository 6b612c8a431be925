#pragma once

#include <vector>

#include "core/kernels/scalar.h"
#include "core/mixture/families/wrapper.h"
#include "core/mixture/variance.h"

namespace nnmix {

// Independent responses, each of its own family.
//
// Each part in turn has its columns of the response, followed by one that says whether they were
// observed. It has its means, but for any reference. And among the constants it has its log spread,
// its own constants and its log shape.
class Joint : public Family {
 public:
  explicit Joint(const Value& specification) {
    for (const Value::Field& field : specification["parts"].items()) {
      Part part{make_family(field.value["family"], field.value["columns"].count(1)), columns_,
                means_, constants_};
      const Family& family = *part.family;
      columns_ += family.response_columns() + 1;
      means_ += family.means() - family.reference_means();
      constants_ += part.spreads() + family.constants() + (family.has_shape() ? 1 : 0);
      parts_.push_back(std::move(part));
    }
    if (parts_.empty()) damaged("a joint family has no parts");
  }

  Index response_columns() const override { return columns_; }
  Index means() const override { return means_; }
  Index constants() const override { return constants_; }

  bool is_common(Index constant) const override {
    return std::any_of(parts_.begin(), parts_.end(), [=](const Part& part) {
      const Index own = constant - part.constant - part.spreads();
      return own >= 0 && own < part.family->constants() && part.family->is_common(own);
    });
  }

  bool starts_response(Index mean) const override { return part_of(mean).mean == mean; }

  std::vector<SolvablePart> solvable_parts() const override {
    std::vector<SolvablePart> all;
    for (const Part& part : parts_) {
      const Family& family = *part.family;
      std::vector<SolvablePart> own = family.solvable_parts();
      if (family.is_gaussian()) own = {{SolvablePart::Kind::normal, 1}};
      if (own.size() != 1) return {};
      SolvablePart& placed = all.emplace_back(own.front());
      placed.first_column = part.column;
      placed.flag_column = part.flag();
      placed.first_mean = part.mean;
      placed.spread = 1 + part.constant;
      placed.lowest_log_spread = family.lowest_log_spread();
      placed.highest_log_spread = kWidestLogSpread;
    }
    return all;
  }

  double constant(const double* y, Index stride) const override {
    double sum = 0;
    for (const Part& part : parts_) {
      if (y[part.flag() * stride] > 0)
        sum += part.family->constant(y + part.column * stride, stride);
    }
    return sum;
  }

  void transform(double* y, Index rows) const override {
    for (const Part& part : parts_) part.family->transform(y + part.column * rows, rows);
  }

  void evaluate(const FamilyBatch& b) const override {
    clear_results(*this, b);
    for (const Part& part : parts_) {
      const Family& family = *part.family;
      evaluate_part(part, b, [&](const InnerBatch& inner) {
        inner.give(1, inner.log_density(), b.log_density);
        double* by_mean = b.score + part.mean * b.lanes;
        for (Index j = family.reference_means(); j < family.means(); ++j, by_mean += b.lanes) {
          inner.give(1, inner.score(j), by_mean);
        }
        double* by_constant = b.score + (means_ + 1 + part.constant) * b.lanes;
        const Index end = family.score_lines() - (family.has_shape() ? 0 : 1);
        for (Index j = family.means() + 1 - part.spreads(); j < end; ++j, by_constant += b.lanes) {
          inner.give(1, inner.score(j), by_constant);
        }
      });
      hold_at_bounds(part, b);
    }
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    const Part* part = &part_of(std::max(line, other));
    if (std::min(line, other) < part->mean) return false;
    const Index shift = part->family->reference_means() - part->mean;
    std::fill_n(out, b.rows, 0);
    evaluate_part(*part, b, [&](const InnerBatch& inner) {
      if (part->family->information(inner.batch(), line + shift, other + shift, b.scratch)) {
        inner.give(1, b.scratch, out);
      }
    });
    return true;
  }

 private:
  // A part's spread is in the user's units, so it may be far wider than a standardised one.
  static constexpr double kWidestLogSpread = 60;

  // The numbers say where its share of each kind starts.
  struct Part {
    std::unique_ptr<Family> family;
    Index column;
    Index mean;
    Index constant;

    Index flag() const { return column + family->response_columns(); }
    Index spreads() const { return family->has_spread() ? 1 : 0; }
    Index shape() const { return constant + spreads() + family->constants(); }
  };

  const Part& part_of(Index mean) const {
    const auto begun = [=](const Part& part) { return part.mean <= mean; };
    return *(std::partition_point(parts_.begin(), parts_.end(), begun) - 1);
  }

  static double shape_at(const Part& part, const FamilyBatch& b, Index row) {
    return scalar::exp(b.constants[part.shape() * b.lanes + row]);
  }

  // Calls use(batch) for a part's observed rows. A batch has one shape, so there may be several.
  template <class Use>
  static void evaluate_part(const Part& part, const FamilyBatch& b, Use use) {
    const Family& family = *part.family;
    const RowList rows = rows_where(b, [&](Index i) { return b.y[part.flag() * b.lanes + i] > 0; });
    const auto log_shape = [&](Row i) { return b.constants[part.shape() * b.lanes + i]; };
    for (auto first = rows.begin(); first != rows.end();) {
      const auto other_shape = [&](Row i) { return log_shape(i) != log_shape(*first); };
      const auto end =
          family.has_shape() ? std::find_if(first + 1, rows.end(), other_shape) : rows.end();
      InnerBatch inner(family, b, RowList(first, end));
      inner.take_response(part.column);
      inner.take(b.eta + part.mean * b.lanes, family.means() - family.reference_means(),
                 inner.parameter(family.reference_means()));
      double* log_spread = inner.parameter(family.means());
      inner.take(b.constants + part.constant * b.lanes, part.spreads() + family.constants(),
                 inner.parameter(family.means() + 1 - part.spreads()));
      for (Index i = 0; family.has_spread() && i < inner.batch().rows; ++i) {
        log_spread[i] = std::clamp(log_spread[i], family.lowest_log_spread(), kWidestLogSpread);
      }
      if (family.has_shape()) {
        inner.set_shape(std::clamp(shape_at(part, b, *first), kLowestShape, kHighestShape));
      }
      inner.evaluate();
      use(inner);
      first = end;
    }
  }

  // Beyond its bounds a spread or a shape changes nothing.
  void hold_at_bounds(const Part& part, const FamilyBatch& b) const {
    const auto hold = [&](Index constant, double lowest, double highest) {
      for (Index at = constant * b.lanes; at < constant * b.lanes + b.rows; ++at) {
        const bool inside = b.constants[at] >= lowest && b.constants[at] <= highest;
        if (!inside) b.score[(means_ + 1) * b.lanes + at] = 0;
      }
    };
    const Family& family = *part.family;
    if (family.has_spread()) hold(part.constant, family.lowest_log_spread(), kWidestLogSpread);
    if (family.has_shape())
      hold(part.shape(), scalar::log(kLowestShape), scalar::log(kHighestShape));
  }

  std::vector<Part> parts_;
  Index columns_ = 0;
  Index means_ = 0;
  Index constants_ = 0;
};

}  // namespace nnmix
