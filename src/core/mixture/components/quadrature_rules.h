// Rules for integrals over a few variables, whose integrand is something like a standard normal.
#pragma once

#include <vector>

#include "core/base/types.h"

namespace nnmix {

// Some of a rule's nodes, side by side. Lanes that only pad the lines have no weight.
struct Nodes {
  // A line of log_weights() and then the powers(): ones, each variable, and by rows the lower
  // triangle of their products.
  static constexpr Index count_powers(Index variables) {
    return (variables + 1) * (variables + 2) / 2;
  }
  const double* log_weights() const { return lines.data(); }
  const double* powers() const { return lines.data() + lanes; }
  const double* places() const { return lines.data() + 2 * lanes; }

  Index lanes = 0;
  Buffer<double> lines;
};

// The weighted sum of a function at the nodes is its integral, over (2 pi)^(variables / 2).
using Rule = std::vector<Nodes>;

// The rules for one number of variables. Each list has ever more nodes.
struct Rules {
  static constexpr Index kAtoms = 61;

  explicit Rules(int variables);

  std::vector<Rule> rough;
  std::vector<Rule> exact;
  // For the distribution of the first variable. The first kAtoms lanes of each of the Nodes have
  // the same evenly spaced values of it. There is one for each of the `exact` rules.
  std::vector<Rule> marginal;
};

}  // namespace nnmix
