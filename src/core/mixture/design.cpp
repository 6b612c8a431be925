#include "core/mixture/design.h"

#include <cmath>
#include <limits>

#include "core/mixture/newton.h"

namespace nnmix {

// The stride is an odd number of lane groups, so that lines do not compete for the same places in
// the cache.
Design::Design(const MatrixView& x, const Value& scaling, bool intercept, Index rows,
               const Kernels<double>& kernels)
    : intercept_(intercept), stride_(padded(rows) | kLaneGroup) {
  constexpr Index kCheapToCopy = 1 << 17;
  const Index columns = (intercept ? 1 : 0) + x.columns;
  if (rows * x.columns > kCheapToCopy && rows > columns) {
    in_place_.emplace(x, scaling, kernels);
    if (!well_conditioned(rows, columns, kernels)) in_place_.reset();
  }
  if (!in_place_) {
    make_orthogonal(x, Scaling(scaling, x.columns), rows, kernels);
    return;
  }
  aliased_.assign(columns, false);
  recipes_.assign(columns, std::vector<double>(columns, 0));
  for (Index j = 0; j < columns; ++j) recipes_[j][j] = 1;
}

// Whether a Newton step in these columns would lose at most about five more digits.
bool Design::well_conditioned(Index rows, Index columns, const Kernels<double>& kernels) const {
  const RowList all = all_rows(rows);
  const Buffer<double> ones(kCrossLanes, 1);
  Buffer<double> block(columns * kCrossLanes);
  std::vector<const double*> lines(columns);
  Matrix products(columns, columns);
  std::vector<const double*> runs;
  for (Index start = 0; start < rows; start += kCrossLanes) {
    const RowSpan part = RowSpan(all).part(start, kCrossLanes);
    gather(part, block.data());
    for (Index j = 0; j < columns; ++j) lines[j] = &block[j * padded(part.count)];
    runs.clear();
    if (start + 2 * kCrossLanes <= rows) list_runs(start + kCrossLanes, runs);
    Upcoming<double> upcoming{runs.data(), length(runs)};
    kernels.cross_products(lines.data(), columns, ones.data(), padded(part.count),
                           products.column(0), upcoming);
  }
  return eigenvalues_above(products, 1e-4);
}

// Modified Gram-Schmidt, run again over a column that lost much of its length, which is as accurate
// as Householder's QR.
void Design::make_orthogonal(const MatrixView& x, const Scaling& scaled, Index rows,
                             const Kernels<double>& kernels) {
  constexpr double kAliased = 1e-7;  // lm()'s tolerance
  const Index first = intercept_ ? 1 : 0;
  const Index columns = first + x.columns;
  basis_.resize(std::min(columns, rows + 1) * stride_);
  const auto mean_product = [&](const double* a, const double* b) {
    return kernels.dot(a, b, rows) / static_cast<double>(rows);
  };
  for (Index j = 0; j < columns; ++j) {
    double* column = &basis_[rank() * stride_];
    if (j < first) {
      std::fill_n(column, rows, 1);
    } else {
      for (Index i = 0; i < rows; ++i) column[i] = x.at(i, j - first);
      if (!scaled.empty()) {
        kernels.convert(column, scaled.center[j - first], 1 / scaled.scale[j - first], column,
                        rows);
      }
    }
    std::vector<double> recipe(columns, 0);
    recipe[j] = 1;
    const double size = std::sqrt(mean_product(column, column));
    double left = size;
    for (int pass = 0; pass == 0 || (pass == 1 && left < 0.7 * size); ++pass) {
      for (Index earlier = 0; earlier < rank(); ++earlier) {
        const double* line = &basis_[earlier * stride_];
        const double overlap = mean_product(column, line);
        kernels.add_scaled(-overlap, line, column, rows);
        kernels.add_scaled(-overlap, recipes_[earlier].data(), recipe.data(), columns);
      }
      left = std::sqrt(mean_product(column, column));
    }
    aliased_.push_back(rank() == rows || !(left > kAliased * size));
    if (aliased_.back()) continue;
    kernels.affine(1 / left, 0, column, column, rows);
    kernels.affine(1 / left, 0, recipe.data(), recipe.data(), columns);
    recipes_.push_back(std::move(recipe));
  }
}

void Design::gather(RowSpan rows, double* lines) const {
  const Index lanes = padded(rows.count);
  if (in_place_) {
    if (intercept_) std::fill(std::fill_n(lines, rows.count, 1), lines + lanes, 0);
    return in_place_->gather(rows, intercept_ ? lines + lanes : lines);
  }
  const bool unbroken = rows.unbroken();
  for (Index j = 0; j < rank(); ++j, lines += lanes) {
    const double* column = &basis_[j * stride_];
    if (unbroken) {
      std::copy_n(column + rows[0], rows.count, lines);
    } else {
      for (Index i = 0; i < rows.count; ++i) lines[i] = column[rows[i]];
    }
    std::fill(lines + rows.count, lines + lanes, 0);
  }
}

void Design::list_runs(Index first, std::vector<const double*>& runs) const {
  if (in_place_) return in_place_->list_runs(first, runs);
  for (Index j = 0; j < rank(); ++j) runs.push_back(&basis_[j * stride_ + first]);
}

Value Design::describe(const double* in_basis, Index outputs) const {
  Value::Numbers original;
  for (const double* line = in_basis; length(original) < outputs * length(aliased_);
       line += rank()) {
    for (Index j = 0; j < length(aliased_); ++j) {
      double sum = 0;
      for (Index b = 0; b < rank(); ++b) sum += recipes_[b][j] * line[b];
      original.push_back(aliased_[j] ? std::numeric_limits<double>::quiet_NaN() : sum);
    }
  }
  Value state;
  state.add("in_basis", Value(Value::Numbers(in_basis, in_basis + outputs * rank())));
  return state.add("coefficients", Value(std::move(original)));
}

}  // namespace nnmix
