#pragma once

#include "core/base/matrix.h"
#include "core/mixture/family.h"
#include "core/mixture/variance.h"

namespace nnmix {

// Everything that a class's density depends on besides its predictor's outputs. The arrays have a
// number for each row.
struct Response {
  const Family* family = nullptr;
  const Matrix* y = nullptr;
  const Panel* panel = nullptr;         // a plain structure needs neither this
  const double* frequencies = nullptr;  // nor how often each row occurs within its group
  Structure structure{};
  const double* offset = nullptr;         // added to the first output
  const double* spread_offset = nullptr;  // added to the log spread
  bool spread_output = false;  // whether the predictor's last output adds to the log spread
  Variance variance{};

  Index outputs() const { return family->means() + (spread_output ? 1 : 0); }
  // Each row's group, where a block must hold whole groups. Otherwise null.
  const Row* units() const { return structure.ties_rows() ? panel->group.data() : nullptr; }
};

}  // namespace nnmix
