// What families that are made of others have in common.
#pragma once

#include <algorithm>
#include <utility>

#include "core/base/matrix.h"
#include "core/mixture/family.h"

namespace nnmix {

// A family with the parameters of its `base`, unless it says otherwise.
class Wrapper : public Family {
 public:
  Wrapper(const Value& specification, Index columns)
      : base_(make_family(specification["base"], columns)) {}

  Index response_columns() const override { return base_->response_columns(); }
  Index means() const override { return base_->means(); }
  Index common_mean() const override { return base_->common_mean(); }
  bool has_spread() const override { return base_->has_spread(); }
  bool has_shape() const override { return base_->has_shape(); }
  Index constants() const override { return base_->constants(); }
  bool is_common(Index constant) const override { return base_->is_common(constant); }
  double lowest_log_spread() const override { return base_->lowest_log_spread(); }

 protected:
  const Family& base() const { return *base_; }

 private:
  std::unique_ptr<Family> base_;
};

// Some rows of an outer batch, laid out for another family in memory of their own. All starts at
// zero. Its parameters are numbered as the lines of the score are.
class InnerBatch {
 public:
  InnerBatch(const Family& family, const FamilyBatch& outer, RowList rows)
      : family_(family),
        outer_(outer),
        rows_(std::move(rows)),
        lanes_(padded(length(rows_))),
        lines_(family.score_lines()),
        memory_((2 * lines_ + 1 + family.response_columns() + family.scratch_lines()) * lanes_, 0),
        batch_{outer.kernels,
               length(rows_),
               lanes_,
               response(0),
               parameter(0),
               parameter(family.means()),
               precision(),
               outer.shape,
               line(2 * lines_),
               line(lines_),
               response(family.response_columns()),
               parameter(family.means() + 1)} {}
  InnerBatch(const InnerBatch&) = delete;
  InnerBatch& operator=(const InnerBatch&) = delete;

  const RowList& rows() const { return rows_; }
  const FamilyBatch& batch() const { return batch_; }
  double* parameter(Index which) { return line(which); }
  double* response(Index column) { return line(2 * lines_ + 1 + column); }
  const double* log_density() const { return batch_.log_density; }
  const double* score(Index which) const { return batch_.score + which * lanes_; }
  void set_shape(double shape) { batch_.shape = shape; }

  // Copies these rows of `count` outer lines.
  void take(const double* from, Index count, double* to) const {
    for (Index j = 0; j < count; ++j, from += outer_.lanes, to += lanes_) {
      for (Index i = 0; i < batch_.rows; ++i) to[i] = from[rows_[i]];
    }
  }
  void take_response(Index first) {
    take(outer_.y + first * outer_.lanes, family_.response_columns(), response(0));
  }
  // Of each kind of parameter, the outer batch's first.
  void take_parameters() {
    take(outer_.eta, family_.means(), parameter(0));
    take(outer_.log_spread, family_.has_spread() ? 1 : 0, parameter(family_.means()));
    take(outer_.constants, family_.constants(), parameter(family_.means() + 1));
  }
  // Adds a multiple of an inner line to these rows of an outer one.
  void give(double factor, const double* from, double* to) const {
    for (Index i = 0; i < batch_.rows; ++i) to[rows_[i]] += factor * from[i];
  }

  // These two leave every line of the score, the shape's too.
  void evaluate() {
    if (!find_precision()) return;
    family_.evaluate(batch_);
    if (family_.has_shape()) family_.shape_score(batch_, line(2 * lines_ - 1));
  }
  void evaluate_tail(bool upper) {
    if (find_precision()) family_.evaluate_tail(batch_, upper);
  }

 private:
  double* line(Index which) { return memory_.data() + which * lanes_; }
  double* precision() { return line(lines_ - 1); }  // the shape needs no line, so it lends its own

  // Says whether there are any rows.
  bool find_precision() {
    if (family_.has_spread() && !rows_.empty()) {
      batch_.kernels.affine(-2, 0, batch_.log_spread, precision(), batch_.rows);
      batch_.kernels.exp(precision(), precision(), batch_.rows);
    }
    return !rows_.empty();
  }

  const Family& family_;
  const FamilyBatch& outer_;
  RowList rows_;
  Index lanes_;
  Index lines_;
  Buffer<double> memory_;
  FamilyBatch batch_;
};

template <class Wanted>
RowList rows_where(const FamilyBatch& batch, Wanted wanted) {
  RowList rows;
  rows.reserve(batch.rows);
  for (Row i = 0; i < batch.rows; ++i) {
    if (wanted(i)) rows.push_back(i);
  }
  return rows;
}

inline void clear_results(const Family& family, const FamilyBatch& batch) {
  std::fill_n(batch.log_density, batch.rows, 0);
  std::fill_n(batch.score, family.score_lines() * batch.lanes, 0);
}

}  // namespace nnmix
