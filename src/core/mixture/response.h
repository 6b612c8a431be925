#pragma once

#include "core/base/matrix.h"
#include "core/mixture/family.h"
#include "core/mixture/variance.h"

namespace nnmix {

// Everything that a class's density depends on besides its predictor's outputs.
struct Response {
  const Family* family = nullptr;
  const Matrix* y = nullptr;
  const double* offset = nullptr;         // added to the first output, for each row
  const double* spread_offset = nullptr;  // added to the log spread, for each row
  bool spread_output = false;  // whether the predictor's last output adds to the log spread
  Variance variance{};

  Index outputs() const { return family->means() + (spread_output ? 1 : 0); }
};

}  // namespace nnmix
