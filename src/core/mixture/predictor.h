#pragma once

#include <vector>

#include "core/base/host.h"
#include "core/mixture/component.h"

namespace nnmix {

// A weighted log-likelihood to be raised. Rows outside `rows` have no weight.
struct WeightedResponse {
  Response response;
  RowSpan rows;
  const double* weights;                     // of each row's term, by row number
  double total_rows;                         // of the whole mixture: the penalties' divisor
  const double* responsibilities = nullptr;  // of a class, by slot: a factor of `weights`
  const Row* slot = nullptr;                 // of each row, with those
};

// An expert or a gate: something that is fitted to weights and gives outputs on the link scale.
class Predictor {
 public:
  virtual ~Predictor() = default;

  // One partial M-step from where the last one ended. `effort` multiplies its usual length.
  virtual void improve(const WeightedResponse& target, Index effort, Host& host) = 0;

  // Writes those rows of `outputs`, and no others.
  virtual void predict(RowSpan rows, Matrix& outputs, Host& host) = 0;

  virtual Value state() const = 0;
};

}  // namespace nnmix
