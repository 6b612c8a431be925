#pragma once

#include <optional>
#include <vector>

#include "core/base/matrix.h"
#include "core/mixture/design.h"

namespace nnmix {

// Some rows of a design with many columns, kept in blocks of kCrossLanes rows. A column that has
// nearly one value throughout a block, as a factor's do, is kept as that value and its exceptions.
//
// Each product is of the block from row `start`. `lines` has padded(its rows) numbers for each
// column of the matrix that is passed with it.
class WideDesign {
 public:
  // Nothing if it would be too large to keep.
  static std::optional<WideDesign> of(const Design& design, RowSpan rows,
                                      const Kernels<double>& kernels);

  Index rows() const { return rows_; }
  Index lanes(Index start) const { return padded(std::min(kCrossLanes, rows_ - start)); }

  // lines = X coefficients.
  void multiply(Index start, const Matrix& coefficients, double* lines);
  // sums += X' lines.
  void add_dots(Index start, const double* lines, Matrix& sums);
  // The same, with each element of X squared.
  void add_square_dots(Index start, const double* lines, Matrix& sums);

 private:
  struct Exception {
    Row column;
    Row lane;
    double excess;  // over the column's usual value
  };
  struct Block {
    RowList dense;  // the columns that have `lines`
    Buffer<double> lines;
    std::vector<double> usual;  // zero for those, and empty if that is all of them
    std::vector<Exception> exceptions;
  };

  WideDesign(Index rows, const Kernels<double>& kernels) : rows_(rows), kernels_(&kernels) {}

  static Block compact(const Buffer<double>& lines, Index rank, Index rows);
  void add_block_dots(const Block& block, Index lanes, const double* lines, Matrix& sums);

  Index rows_;
  const Kernels<double>* kernels_;
  std::vector<Block> blocks_;
  Block squares_;
};

}  // namespace nnmix
