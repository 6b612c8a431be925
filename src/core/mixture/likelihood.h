#pragma once

#include <algorithm>

#include "core/base/matrix.h"
#include "core/kernels/scalar.h"
#include "core/mixture/family.h"

namespace nnmix {

// Everything that a class's density depends on besides its predictor's output.
struct Response {
  const Family* family = nullptr;
  const Matrix* y = nullptr;
  const double* offset = nullptr;         // added to the first output, for each row
  const double* spread_offset = nullptr;  // added to the log spread, for each row
  double log_spread = 0;
  double shape = 0;
  bool spread_output = false;  // whether the predictor's last output adds to the log spread

  Index outputs() const { return family->means() + (spread_output ? 1 : 0); }
};

constexpr double kHighestLogSpread = 12;
constexpr Index kLikelihoodBlock = 256;

// Lays a batch out for its family. It owns the workspace, so each thread needs its own.
class Likelihood {
 public:
  Likelihood(const Response& response, const Kernels<double>& kernels)
      : response_(response), kernels_(kernels) {}

  Response& response() { return response_; }

  // output(line, i) is the predictor's output for rows[i]. The result lives until the next call.
  template <class Output>
  FamilyBatch evaluate(RowSpan rows, Output output) {
    const Family& family = *response_.family;
    const Index lanes = padded(rows.count);
    const Index means = family.means();
    double* y = workspace(memory_, (family.response_columns() + 3 * means + 6) * lanes);
    double* eta = y + family.response_columns() * lanes;
    double* log_spread = eta + means * lanes;
    double* precision = log_spread + lanes;
    double* log_density = precision + lanes;
    double* score = log_density + lanes;
    for (Index line = 0; line < family.response_columns(); ++line) {
      const double* column = response_.y->column(line);
      for (Index i = 0; i < rows.count; ++i) y[line * lanes + i] = column[rows[i]];
    }
    for (Index line = 0; line < means; ++line) {
      for (Index i = 0; i < rows.count; ++i) eta[line * lanes + i] = output(line, i);
    }
    add(response_.offset, rows, eta);

    const double lowest = family.lowest_log_spread();
    const bool varies = response_.spread_output || response_.spread_offset != nullptr;
    if (family.has_spread()) std::fill_n(log_spread, rows.count, response_.log_spread);
    if (varies) {
      add(response_.spread_offset, rows, log_spread);
      for (Index i = 0; i < rows.count; ++i) {
        if (response_.spread_output) log_spread[i] += output(means, i);
        log_spread[i] = std::clamp(log_spread[i], lowest, kHighestLogSpread);
      }
      kernels_.affine(-2, 0, log_spread, precision, rows.count);
      kernels_.exp(precision, precision, rows.count);
    } else if (family.has_spread()) {
      std::fill_n(precision, rows.count, scalar::exp(-2 * response_.log_spread));
    }

    const FamilyBatch batch{kernels_,
                            rows.count,
                            lanes,
                            y,
                            eta,
                            log_spread,
                            precision,
                            response_.shape,
                            log_density,
                            score,
                            score + (means + 1) * lanes};
    family.evaluate(batch);
    for (Index i = 0; varies && i < rows.count; ++i) {
      if (log_spread[i] <= lowest || log_spread[i] >= kHighestLogSpread)
        score[means * lanes + i] = 0;
    }
    return batch;
  }

  // Calls use(batch, block) for successive blocks of `rows`, whose outputs are in a matrix.
  template <class Use>
  void for_each_block(RowSpan rows, const Matrix& outputs, Use use) {
    for (Index start = 0; start < rows.count; start += kLikelihoodBlock) {
      const RowSpan block = rows.part(start, kLikelihoodBlock);
      use(evaluate(block, [&](Index line, Index i) { return outputs(block[i], line); }), block);
    }
  }

 private:
  static void add(const double* by_row, RowSpan rows, double* line) {
    for (Index i = 0; by_row != nullptr && i < rows.count; ++i) line[i] += by_row[rows[i]];
  }

  Response response_;
  const Kernels<double>& kernels_;
  Buffer<double> memory_;
};

}  // namespace nnmix
