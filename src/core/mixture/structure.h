#pragma once

#include <array>
#include <limits>
#include <vector>

#include "core/base/matrix.h"

namespace nnmix {

// Where rows lie within their groups. Any part but `group` may be empty.
struct Panel {
  Panel() = default;
  // `settings` holds `group` and `groups`, and may hold `time`, `random`, `dispersion` and `set`.
  explicit Panel(const Value& settings);

  // Puts rows in the order that a component of whole groups needs: by group, then by time.
  // Where rows are taken in sets, which lie within groups, it is by set.
  void sort(RowList& rows) const;

  RowList group;  // of each row
  RowList set;
  std::vector<double> time;
  Matrix random;      // the random effects' predictors
  Matrix dispersion;  // the log spread's, without an intercept
};

// Prior standard deviations of the classes' variance parameters about their mean.
struct Pooling {
  double spread = 0;   // of the log spread and the log shape. Zero means that there is no prior.
  double effects = 0;  // of the predictors' effects on a log spread
  double serial = 0;   // of the logs of the serial process's spread and rate
  double random = 0;   // of the random effects' factor, as a share of its size
  double size = 0;     // of the predictors' effects about zero, for a spread that nearly vanishes
};

// How rows vary about their class's mean. The default is independent rows with one spread.
struct Structure {
  Structure() = default;
  // Null gives the default. Throws on an unknown key, and on a part that `panel` cannot supply.
  Structure(const Value& settings, const Panel& panel);

  static constexpr Index kMostEffects = 12;

  Index random = 0;  // how many of the panel's first columns have random effects
  // The term that each of those belongs to. Effects of different terms are independent.
  std::array<Index, kMostEffects> term{};
  bool fixed_effects = false;
  bool serial = false;
  Index spread_effects = 0;  // how many predictors the log spread has
  // How many the serial process's log spread has of its own. With none it follows the noise's.
  Index serial_effects = 0;
  Index constants = 0;  // how many the family has
  bool common_random = false;
  bool common_serial = false;
  bool common_dispersion = false;
  Pooling pooling;
  double lowest_log_spread = -std::numeric_limits<double>::infinity();  // besides the family's

  // Whether a group's rows depend on each other, so that they can only be taken together.
  bool ties_rows() const { return random > 0 || fixed_effects || serial; }
  bool plain() const {
    return !ties_rows() && spread_effects == 0 && constants == 0 && !common_dispersion;
  }

  // Where each kind of parameter starts in Variance::others.
  Index serial_at() const { return spread_effects; }
  Index serial_effects_at() const { return serial_at() + (serial ? 2 : 0); }
  Index random_at() const { return serial_effects_at() + serial_effects; }
  Index constants_at() const { return random_at() + random * (random + 1) / 2; }
  Index others() const { return constants_at() + constants; }
  // Whether that place of Variance::others would relate two terms, so that it stays zero.
  bool is_held(Index other) const;
};

}  // namespace nnmix
