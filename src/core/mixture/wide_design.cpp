#include "core/mixture/wide_design.h"

#include <algorithm>

namespace nnmix {

std::optional<WideDesign> WideDesign::of(const Design& design, RowSpan rows,
                                         const Kernels<double>& kernels) {
  constexpr Index kMostNumbers = 1 << 22;
  WideDesign wide(rows.count, kernels);
  Buffer<double> lines(design.rank() * kCrossLanes);
  Index numbers = 0;
  for (Index start = 0; start < rows.count; start += kCrossLanes) {
    const RowSpan part = rows.part(start, kCrossLanes);
    design.gather(part, lines.data());
    const Block& block = wide.blocks_.emplace_back(compact(lines, design.rank(), part.count));
    numbers += length(block.lines) + length(block.usual) + 2 * length(block.exceptions);
    if (numbers / (start + part.count) > kMostNumbers / rows.count) return std::nullopt;
  }
  return wide;
}

WideDesign::Block WideDesign::compact(const Buffer<double>& lines, Index rank, Index rows) {
  // An exception costs about as much as this many lanes.
  constexpr Index kLanesAnException = 8;
  const Index lanes = padded(rows);
  Block block;
  block.usual.resize(rank);
  for (Row j = 0; j < rank; ++j) {
    const double* line = &lines[j * lanes];
    const double usual = line[0] == line[rows / 2] ? line[0] : line[rows - 1];
    const Index others = rows - std::count(line, line + rows, usual);
    if (others * kLanesAnException > rows) {
      block.dense.push_back(j);
      block.lines.insert(block.lines.end(), line, line + lanes);
      continue;
    }
    block.usual[j] = usual;
    for (Row i = 0; others > 0 && i < rows; ++i) {
      if (line[i] != usual) block.exceptions.push_back({j, i, line[i] - usual});
    }
  }
  if (2 * length(block.dense) <= rank) return block;
  return {all_rows(rank), {lines.begin(), lines.begin() + rank * lanes}, {}, {}};
}

void WideDesign::multiply(Index start, const Matrix& coefficients, double* lines) {
  const Block& block = blocks_[start / kCrossLanes];
  const Index width = lanes(start);
  const Index rank = coefficients.rows();
  const Index count = coefficients.columns();
  if (block.usual.empty()) {
    return kernels_->product({count, width, rank, coefficients.column(0), rank, 1,
                              block.lines.data(), width, lines, width});
  }
  for (Index j = 0; j < count; ++j, lines += width) {
    const double* own = coefficients.column(j);
    std::fill_n(lines, width, kernels_->dot(block.usual.data(), own, rank));
    for (Index i = 0; i < length(block.dense); ++i) {
      kernels_->add_scaled(own[block.dense[i]], &block.lines[i * width], lines, width);
    }
    for (const Exception& at : block.exceptions) lines[at.lane] += own[at.column] * at.excess;
  }
}

void WideDesign::add_block_dots(const Block& block, Index lanes, const double* lines,
                                Matrix& sums) {
  const Index rank = sums.rows();
  if (block.usual.empty()) {
    return kernels_->dots(
        {sums.columns(), rank, lanes, lines, block.lines.data(), sums.column(0), rank, true});
  }
  for (Index j = 0; j < sums.columns(); ++j, lines += lanes) {
    double* own = sums.column(j);
    double total = 0;
    kernels_->sum_lines(lines, 1, lanes, &total);
    kernels_->add_scaled(total, block.usual.data(), own, rank);
    for (Index i = 0; i < length(block.dense); ++i) {
      own[block.dense[i]] += kernels_->dot(&block.lines[i * lanes], lines, lanes);
    }
    for (const Exception& at : block.exceptions) own[at.column] += lines[at.lane] * at.excess;
  }
}

void WideDesign::add_dots(Index start, const double* lines, Matrix& sums) {
  add_block_dots(blocks_[start / kCrossLanes], lanes(start), lines, sums);
}

void WideDesign::add_square_dots(Index start, const double* lines, Matrix& sums) {
  const Block& block = blocks_[start / kCrossLanes];
  const auto square = [this](const auto& values, auto& squares) {
    squares.resize(values.size());
    kernels_->multiply(values.data(), values.data(), squares.data(), length(values));
  };
  square(block.lines, squares_.lines);
  square(block.usual, squares_.usual);
  squares_.dense = block.dense;
  squares_.exceptions = block.exceptions;
  for (Exception& at : squares_.exceptions) at.excess *= at.excess + 2 * block.usual[at.column];
  add_block_dots(squares_, lanes(start), lines, sums);
}

}  // namespace nnmix
