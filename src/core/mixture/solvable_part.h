#pragma once

#include <vector>

#include "core/base/types.h"

namespace nnmix {

// Some of a family's responses that are independent of the rest, and whose M-step has a closed
// form. It says where they lie, and in what units.
struct SolvablePart {
  enum class Kind {
    labels,  // a count for each label, with logits against one of them
    normal   // numbers with a full covariance, in the form that MultivariateNormal describes
  };

  Kind kind;
  Index columns;
  Index first_column = 0;
  Index flag_column = -1;  // the one that says whether they were observed, if any
  Index first_mean = 0;    // a reference label has none
  // The family's means are `center + scale * eta`. These have all of its means, or are null.
  const std::vector<double>* center = nullptr;
  const std::vector<double>* scale = nullptr;

  Index reference = 0;  // of labels

  // Of normal responses: where the log spread lies in Variance::flat(), before any constants;
  Index spread = 0;
  // what each error is divided by, and what the spread is multiplied by;
  std::vector<double> units{1};
  double spread_unit = 1;
  // and the bounds of the log spreads.
  double lowest_log_spread = 0;
  double highest_log_spread = 0;

  double center_of(Index mean) const { return center == nullptr ? 0 : (*center)[mean]; }
  double scale_of(Index mean) const { return scale == nullptr ? 1 : (*scale)[mean]; }
};

}  // namespace nnmix
