#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/value.h"

namespace nnmix {

// Numbers owned by the caller, one observation a row. At most one of the pointers is set.
struct MatrixView {
  const double* doubles = nullptr;
  const int* integers = nullptr;
  const float* floats = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 1;
  bool by_row = false;  // each row lies in one piece, as in a shared data file
  // Where each column starts. R's arrays are listed here in Keras's order, last axis fastest.
  std::vector<Index> column_starts;
  // A sparse matrix has these in place of all three pointers, and only Inputs can read it. Row i's
  // entries are those from starts[i] to before starts[i + 1].
  struct Entries {
    const int* starts = nullptr;
    const int* columns = nullptr;
    const double* values = nullptr;
  } entries;

  bool sparse() const { return entries.starts != nullptr; }
  bool empty() const { return columns == 0; }

  // Calls `use` with the pointer that is set.
  template <class Use>
  auto visit(Use use) const {
    if (integers != nullptr) return use(integers);
    if (floats != nullptr) return use(floats);
    return use(doubles);
  }

  double at(Index row, Index column) const {
    const Index position = row * row_stride + column_starts[column];
    return visit([position](const auto* values) { return static_cast<double>(values[position]); });
  }
};

// A column-major matrix of doubles, as in R.
class Matrix {
 public:
  Matrix() = default;
  Matrix(Index rows, Index columns, double fill = 0)
      : rows_(rows), columns_(columns), values_(roomy_vector<double>(rows * columns)) {
    values_.resize(rows * columns, fill);
  }
  Matrix(Index rows, Index columns, const Value& values)
      : rows_(rows), columns_(columns), values_(values.numbers(rows * columns)) {}

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  double* column(Index j) { return values_.data() + j * rows_; }
  const double* column(Index j) const { return values_.data() + j * rows_; }
  double& operator()(Index i, Index j) { return values_[i + j * rows_]; }
  double operator()(Index i, Index j) const { return values_[i + j * rows_]; }
  const std::vector<double>& values() const { return values_; }
  std::vector<double> release() { return std::exchange(*this, {}).values_; }

 private:
  Index rows_ = 0;
  Index columns_ = 0;
  std::vector<double> values_;
};

// Some of a list's rows.
struct RowSpan {
  const Row* rows = nullptr;
  Index count = 0;

  RowSpan() = default;
  RowSpan(const Row* first, Index size) : rows(first), count(size) {}
  RowSpan(const RowList& list) : RowSpan(list.data(), length(list)) {}  // NOLINT: a view
  Row operator[](Index i) const { return rows[i]; }
  // Whether each follows the one before.
  bool unbroken() const {
    if (count > 0 && rows[count - 1] - rows[0] != count - 1) return false;
    // In runs of a fixed length, which compilers turn into vectors.
    Row breaks = 0;
    Index i = 1;
    for (; i + kLaneGroup <= count; i += kLaneGroup) {
      for (Index j = 0; j < kLaneGroup; ++j) breaks |= rows[i + j] - rows[i + j - 1] - 1;
    }
    for (; i < count; ++i) breaks |= rows[i] - rows[i - 1] - 1;
    return breaks == 0;
  }
  bool from_zero() const { return count > 0 && rows[0] == 0 && unbroken(); }
  RowSpan part(Index start, Index most) const {
    return {rows + start, std::min(most, count - start)};
  }
  // The same, but if `unit` gives each row's unit, the part ends between units. It is longer than
  // `most` only where one unit is.
  RowSpan whole_units(Index start, Index most, const Row* unit) const {
    const auto splits = [&](Index end) {
      return end < count && unit[rows[end]] == unit[rows[end - 1]];
    };
    if (unit == nullptr) return part(start, most);
    const Index limit = std::min(start + most, count);
    Index end = limit;
    while (end > start && splits(end)) --end;
    if (end == start) end = limit;
    while (splits(end)) ++end;
    return {rows + start, end - start};
  }
};

inline RowList all_rows(Index count) {
  RowList rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace nnmix
