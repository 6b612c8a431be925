#pragma once

#include <memory>

#include "core/base/matrix.h"
#include "core/kernels/kernels.h"
#include "core/mixture/response.h"

namespace nnmix {

constexpr Index kLikelihoodBlock = 256;

// A predictor's outputs for a block of rows, wherever they lie.
class Outputs {
 public:
  // In lines of `lanes` numbers.
  Outputs(const float* lines, Index lanes) : floats_(lines), stride_(lanes) {}
  Outputs(const double* lines, Index lanes) : doubles_(lines), stride_(lanes) {}
  // In the rows `block` of a matrix.
  Outputs(const Matrix& all, RowSpan block)
      : doubles_(all.column(0)), stride_(all.rows()), rows_(block.rows) {}

  // Writes the first `count` numbers of a line.
  void read(Index line, Index count, double* out) const {
    if (floats_ != nullptr) {
      std::copy_n(floats_ + line * stride_, count, out);
    } else if (rows_ == nullptr) {
      std::copy_n(doubles_ + line * stride_, count, out);
    } else {
      for (Index i = 0; i < count; ++i) out[i] = doubles_[line * stride_ + rows_[i]];
    }
  }

 private:
  const float* floats_ = nullptr;
  const double* doubles_ = nullptr;
  Index stride_;
  const Row* rows_ = nullptr;
};

// A block's log-likelihood, as a term for each row. Each array has lines of `lanes` numbers.
struct Terms {
  Index lanes;
  double* log_density;  // without the family's constant
  double* score;        // derivatives by each mean, then by the log spread
};

// A class's model of whole groups: the likelihood of their rows, given the expert's outputs.
// Fitting and prediction use the same one. It owns its workspace, so each thread needs its own.
class Component {
 public:
  virtual ~Component() = default;

  // The result lives until the next call.
  virtual Terms evaluate(RowSpan block, const Outputs& outputs) = 0;

  // After evaluate(), these two multiply a line by the Fisher information between two outputs, or
  // by a positive stand-in. The first takes the rows' weights, and says whether it is not zero.
  virtual bool choose_information(Index a, Index b, const double* weights) = 0;
  virtual void apply_information(const double* line, double* out) = 0;

  // Calls use(terms, block) for successive blocks of `rows`, whose outputs are in a matrix.
  template <class Use>
  void for_each_block(RowSpan rows, const Matrix& outputs, Use use) {
    for (Index start = 0; start < rows.count; start += kLikelihoodBlock) {
      const RowSpan block = rows.part(start, kLikelihoodBlock);
      use(evaluate(block, {outputs, block}), block);
    }
  }
};

std::unique_ptr<Component> make_component(const Response& response, const Kernels<double>& kernels);

}  // namespace nnmix
