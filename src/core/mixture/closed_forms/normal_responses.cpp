#include "core/mixture/closed_forms/normal_responses.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/kernels/scalar.h"
#include "core/mixture/newton.h"

namespace nnmix {

NormalResponses::NormalResponses(SolvablePart part, const Response& response, const Design& design,
                                 RowSpan rows, const Kernels<double>& kernels)
    : part_(std::move(part)),
      size_(part_.columns),
      outputs_(response.outputs()),
      pooled_(response.structure.common_dispersion),
      design_(design),
      rows_(rows),
      kernels_(kernels),
      y_(size_ * padded(rows.count)),
      seen_(padded(rows.count)),
      x_(design.rank() * kCrossLanes),
      errors_(size_ * kCrossLanes),
      scratch_((size_ + 1) * kCrossLanes) {
  const Matrix& y = *response.y;
  for (Index i = 0; i < rows.count; ++i) {
    seen_[i] = part_.flag_column < 0 || y(rows[i], part_.flag_column) > 0 ? 1 : 0;
  }
  for (Index c = 0; c < size_; ++c) {
    const double unit = part_.units[c] * part_.spread_unit;
    const double center = part_.center_of(part_.first_mean + c);
    const double* own = y.column(part_.first_column + c);
    factors_.push_back(part_.scale_of(part_.first_mean + c) / unit);
    for_each_short_block(rows, [&](Index start, RowSpan block, Index lanes) {
      double* line = &y_[start * size_ + c * lanes];
      for (Index i = 0; i < block.count; ++i) {
        if (seen_[start + i] > 0) line[i] = (own[block[i]] - center) / unit;
      }
    });
  }
}

NormalResponses::Factors NormalResponses::read_factors(const double* parameters) const {
  const double* spread = parameters + spread_at();
  const double mean = std::clamp(*spread, part_.lowest_log_spread, part_.highest_log_spread);
  Factors factors{Matrix(size_, size_), std::vector<double>(size_, mean)};
  for (Index r = 0; r < size_; ++r) {
    std::copy_n(parameters + entry_at(r, 0), r, factors.triangle.column(r));
    factors.triangle(r, r) = 1;
    if (r + 1 == size_) continue;
    factors.log_spreads[r] += spread[1 + r];
    factors.log_spreads.back() -= spread[1 + r];
  }
  return factors;
}

// Each response is regressed on what was new in the earlier ones, by modified Gram-Schmidt.
void NormalResponses::write_factors(const Matrix& squares, double weight,
                                    double* parameters) const {
  constexpr double kRounding = 1e-16;
  const double least = weight * scalar::exp(2 * part_.lowest_log_spread);
  Matrix triangle(size_, size_);
  Matrix products(size_, size_);  // the squares times the triangle
  std::vector<double> left(size_);
  std::vector<double> log_spreads(size_);
  for (Index r = 0; r < size_; ++r) {
    double* row = triangle.column(r);
    row[r] = 1;
    std::copy_n(squares.column(r), size_, products.column(r));
    for (Index c = 0; c < r; ++c) {
      const double overlap = products(c, r) / left[c];
      kernels_.add_scaled(-overlap, triangle.column(c), row, c + 1);
      kernels_.add_scaled(-overlap, &products(c, c), &products(c, r), size_ - c);
    }
    left[r] = std::max({products(r, r), kRounding * squares(r, r), least});
    log_spreads[r] = std::min(scalar::log(left[r] / weight) / 2, part_.highest_log_spread);
    std::copy_n(row, r, parameters + entry_at(r, 0));
  }
  double* spread = parameters + spread_at();
  *spread =
      std::accumulate(log_spreads.begin(), log_spreads.end(), 0.0) / static_cast<double>(size_);
  for (Index r = 0; r + 1 < size_; ++r) spread[1 + r] = log_spreads[r] - *spread;
}

// Calls use(start, lanes, class) with a block's design in x_, and the class's errors in errors_.
template <class Use>
void NormalResponses::for_each_error(const Matrix& parameters, Use use) {
  const Index rank = design_.rank();
  Matrix falls(rank * size_, parameters.columns());
  for (Index j = 0; j < parameters.columns(); ++j) {
    for (Index c = 0; c < size_; ++c) {
      kernels_.affine(-factors_[c], 0, parameters.column(j) + coefficients_at(c),
                      &falls(c * rank, j), rank);
    }
  }
  for_each_short_block(rows_, [&](Index start, RowSpan block, Index lanes) {
    design_.gather(block, x_.data());
    for (Index j = 0; j < parameters.columns(); ++j) {
      std::copy_n(&y_[start * size_], size_ * lanes, errors_.data());
      kernels_.product({size_, lanes, rank, falls.column(j), rank, 1, x_.data(), lanes,
                        errors_.data(), lanes, nullptr, true});
      use(start, lanes, j);
    }
  });
}

void NormalResponses::add_log_densities(const Matrix& parameters, double* lines) {
  constexpr Index kBand = 12;  // rows of the triangle that are multiplied together
  const Index classes = parameters.columns();
  std::vector<Matrix> whiteners;
  std::vector<double> heights(classes);
  for (Index j = 0; j < classes; ++j) {
    Factors factors = read_factors(parameters.column(j));
    for (Index r = 0; r < size_; ++r) {
      double* row = factors.triangle.column(r);
      kernels_.affine(scalar::exp(-factors.log_spreads[r]), 0, row, row, r + 1);
      heights[j] -= factors.log_spreads[r] + scalar::log(part_.spread_unit);
    }
    whiteners.push_back(std::move(factors.triangle));
  }
  const std::vector<double> halves(size_, -0.5);
  for_each_error(parameters, [&](Index start, Index lanes, Index j) {
    double* term = scratch_.data();
    double* white = term + lanes;
    for (Index first = 0; first < size_; first += kBand) {
      const Index end = std::min(first + kBand, size_);
      kernels_.product({end - first, lanes, end, whiteners[j].column(first), size_, 1,
                        errors_.data(), lanes, white + first * lanes, lanes});
    }
    kernels_.multiply(white, white, white, size_ * lanes);
    kernels_.product(
        {1, lanes, size_, halves.data(), size_, 1, white, lanes, term, lanes, &heights[j]});
    kernels_.multiply(term, &seen_[start], term, lanes);
    kernels_.add_scaled(1, term, lines + start * classes + j * lanes, lanes);
  });
}

std::vector<NormalResponses::Sums> NormalResponses::sum_products(const Matrix& parameters,
                                                                 const double* weights) {
  const Index classes = parameters.columns();
  const Index rank = design_.rank();
  const Index side = rank + size_;
  std::vector<Sums> sums(classes, {Matrix(side, side)});
  std::vector<const double*> lines(side);
  for_each_error(parameters, [&](Index start, Index lanes, Index j) {
    for (Index a = 0; a < side; ++a) {
      lines[a] = a < rank ? &x_[a * lanes] : &errors_[(a - rank) * lanes];
    }
    const double* own = weights + start * classes + j * lanes;
    kernels_.multiply(own, &seen_[start], scratch_.data(), lanes);
    sums[j].weight += kernels_.dot(own, &seen_[start], lanes);
    Upcoming<double> none;
    kernels_.cross_products(lines.data(), side, scratch_.data(), lanes, sums[j].products.column(0),
                            none);
  });
  for (Sums& own : sums) {
    for (Index a = 0; a < side; ++a) {
      for (Index b = 0; b < a; ++b) own.products(a, b) = own.products(b, a);
    }
  }
  return sums;
}

void NormalResponses::find_slope(const Sums& sums, const double* parameters, double* slope) const {
  const Index rank = design_.rank();
  const Factors factors = read_factors(parameters);
  std::vector<double> pulls(rank + size_);  // the products with an entry of T r, by its precision
  double* spread = slope + spread_at();
  for (Index r = 0; r < size_; ++r) {
    const double* row = factors.triangle.column(r);
    const double precision = scalar::exp(-2 * factors.log_spreads[r]);
    std::fill(pulls.begin(), pulls.end(), 0);
    for (Index c = 0; c <= r; ++c) {
      kernels_.add_scaled(precision * row[c], sums.products.column(rank + c), pulls.data(),
                          rank + r + 1);
    }
    for (Index c = 0; c <= r; ++c) {
      double* by_coefficient = slope + coefficients_at(c);
      for (Index a = 0; a < rank; ++a) by_coefficient[a] += factors_[c] * row[c] * pulls[a];
      if (c < r) slope[entry_at(r, c)] = -pulls[rank + c];
    }
    const double by_own = kernels_.dot(row, &pulls[rank], r + 1) - sums.weight;
    *spread += by_own;
    if (r + 1 < size_) spread[1 + r] = by_own;
    for (Index c = 0; r + 1 == size_ && c < r; ++c) spread[1 + c] -= by_own;
  }
}

// Moves the coefficients to least squares, and gives the sums of products of the errors there.
Matrix NormalResponses::regress(const Sums& sums, double* parameters) const {
  const Index rank = design_.rank();
  Matrix information(rank, rank);
  for (Index a = 0; a < rank; ++a) std::copy_n(sums.products.column(a), rank, &information(0, a));
  const Curvature curvature(information);
  Matrix squares(size_, size_);
  for (Index c = 0; c < size_; ++c) {
    const double* own = sums.products.column(rank + c);
    const std::vector<double> step = curvature.step({own, own + rank});
    kernels_.add_scaled(1 / factors_[c], step.data(), parameters + coefficients_at(c), rank);
    std::copy_n(own + rank, size_, squares.column(c));
    for (Index a = 0; a < rank; ++a) {
      kernels_.add_scaled(-step[a], sums.products.column(a) + rank, squares.column(c), size_);
    }
  }
  return squares;
}

void NormalResponses::solve(const Matrix& parameters, const double* weights, Solution& solution) {
  const std::vector<Sums> sums = sum_products(parameters, weights);
  Sums pool{Matrix(size_, size_)};
  for (Index j = 0; j < length(sums); ++j) {
    if (!(sums[j].weight > 0)) continue;
    find_slope(sums[j], parameters.column(j), solution.slope.column(j));
    const Matrix squares = regress(sums[j], solution.best.column(j));
    if (!pooled_) write_factors(squares, sums[j].weight, solution.best.column(j));
    kernels_.add_scaled(1, squares.column(0), pool.products.column(0), size_ * size_);
    pool.weight += sums[j].weight;
  }
  for (Index j = 0; pooled_ && pool.weight > 0 && j < length(sums); ++j) {
    write_factors(pool.products, pool.weight, solution.best.column(j));
  }
}

}  // namespace nnmix
