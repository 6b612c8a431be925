#include "core/mixture/design.h"

#include <cmath>
#include <limits>

#include "core/train/inputs.h"

namespace nnmix {

// Modified Gram-Schmidt, run twice over each column, which is as accurate as Householder's QR.
Design::Design(const MatrixView& x, const Value& scaling, bool intercept, Index rows,
               const Kernels<double>& kernels)
    : intercept_(intercept) {
  constexpr double kAliased = 1e-7;  // lm()'s tolerance
  const Scaling scaled(scaling, x.columns);
  const Index first = intercept ? 1 : 0;
  const Index columns = first + x.columns;
  const auto mean_product = [&](const Buffer<double>& a, const Buffer<double>& b) {
    return kernels.dot(a.data(), b.data(), rows) / static_cast<double>(rows);
  };
  for (Index j = 0; j < columns; ++j) {
    Buffer<double> column(rows, 1);
    for (Index i = 0; j >= first && i < rows; ++i) {
      column[i] = x.at(i, j - first);
      if (!scaled.empty())
        column[i] = (column[i] - scaled.center[j - first]) / scaled.scale[j - first];
    }
    std::vector<double> recipe(columns, 0);
    recipe[j] = 1;
    const double size = std::sqrt(mean_product(column, column));
    for (Index pass = 0; pass < 2 * rank(); ++pass) {
      const Index earlier = pass % rank();
      const double overlap = mean_product(column, basis_[earlier]);
      kernels.add_scaled(-overlap, basis_[earlier].data(), column.data(), rows);
      kernels.add_scaled(-overlap, recipes_[earlier].data(), recipe.data(), columns);
    }
    const double left = std::sqrt(mean_product(column, column));
    aliased_.push_back(!(left > kAliased * size));
    if (aliased_.back()) continue;
    kernels.affine(1 / left, 0, column.data(), column.data(), rows);
    kernels.affine(1 / left, 0, recipe.data(), recipe.data(), columns);
    basis_.push_back(std::move(column));
    recipes_.push_back(std::move(recipe));
  }
}

void Design::gather(RowSpan rows, double* lines) const {
  const Index lanes = padded(rows.count);
  // Lists of rows ascend, so this tells a run without gaps.
  const bool unbroken = rows[rows.count - 1] - rows[0] == rows.count - 1;
  for (const Buffer<double>& column : basis_) {
    if (unbroken) {
      std::copy_n(&column[rows[0]], rows.count, lines);
    } else {
      for (Index i = 0; i < rows.count; ++i) lines[i] = column[rows[i]];
    }
    std::fill(lines + rows.count, lines + lanes, 0);
    lines += lanes;
  }
}

std::vector<double> Design::original_coefficients(const double* in_basis) const {
  std::vector<double> coefficients(aliased_.size(), 0);
  for (Index j = 0; j < length(coefficients); ++j) {
    for (Index b = 0; b < rank(); ++b) coefficients[j] += recipes_[b][j] * in_basis[b];
    if (aliased_[j]) coefficients[j] = std::numeric_limits<double>::quiet_NaN();
  }
  return coefficients;
}

}  // namespace nnmix
