#pragma once

#include <vector>

#include "core/mixture/family.h"
#include "core/mixture/structure.h"

namespace nnmix {

constexpr double kHighestLogSpread = 12;
// Student's degrees of freedom are kept within these bounds, so that the mean exists.
constexpr double kLowestShape = 1.5;
constexpr double kHighestShape = 200;

// A class's parameters besides those of its mean. Those that its family lacks are not read.
struct Variance {
  // A record holds `log_spread` and `shape`, which may be missing, and the parts of `others`.
  static Variance read(const Value& record, const Structure& structure);
  Value record(const Structure& structure) const;

  // All the parameters in one vector: the log spread, the others, then the log shape.
  std::vector<double> flat() const;
  // Takes such a vector, and keeps each parameter within its bounds.
  void set_flat(const double* values, const Structure& structure, const Family& family);

  // Multiplies all that is in the response's units by exp(shift), as R's widened() does.
  void widen(double shift, const Structure& structure, const Family& family);

  double log_spread = 0;
  double shape = 10;
  // In order, and as many as the structure says:
  //   spread_effects   of the panel's predictors, on the noise's log spread
  //   serial           the logs of the serial process's spread, and of the rate at which it forgets
  //   serial_effects   on that log spread
  //   random           by rows, a lower triangle L: the random effects' covariance is L L'. Its
  //                    signs are free, so a variance of zero is an ordinary point, not an edge.
  //   volatility       the log of the degrees of freedom
  //   transform        the coefficients of the response's transformation
  //   constants        the family's own. They start at zero if a record lacks them.
  std::vector<double> others{};
};

}  // namespace nnmix
