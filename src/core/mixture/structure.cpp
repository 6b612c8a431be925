#include "core/mixture/structure.h"

#include <algorithm>

#include "core/base/keys.h"

namespace nnmix {
namespace {

Matrix read_columns(const Value& values, Index rows) {
  return {rows, rows == 0 ? 0 : length(values.numbers()) / rows, values};
}

}  // namespace

Panel::Panel(const Value& settings)
    : group(settings["group"].row_numbers(settings["groups"].count())),
      set(settings["set"].row_numbers(length(group))),
      time(settings["time"].numbers(settings["time"].is_null() ? 0 : length(group))),
      random(read_columns(settings["random"], length(group))),
      dispersion(read_columns(settings["dispersion"], length(group))) {
  if (!set.empty() && set.size() != group.size()) damaged("some rows have no set");
}

void Panel::sort(RowList& rows) const {
  const auto before = [this](Row a, Row b) {
    if (!set.empty()) return set[a] < set[b];
    return group[a] != group[b] ? group[a] < group[b] : !time.empty() && time[a] < time[b];
  };
  if (!std::is_sorted(rows.begin(), rows.end(), before)) {
    std::stable_sort(rows.begin(), rows.end(), before);
  }
}

Structure::Structure(const Value& settings, const Panel& panel) {
  if (settings.is_null()) return;
  Keys keys(settings, "a mixture's structure");
  // A panel without rows lacks nothing.
  const auto supplied = [&](const Matrix& x) {
    return panel.group.empty() ? Value::kLargestCount : x.columns();
  };
  random = keys.required("random").count(0, std::min(supplied(panel.random), kMostEffects));
  if (const Value& terms = keys.optional("terms"); !terms.is_null()) {
    const RowList numbers = terms.row_numbers(kMostEffects);
    if (length(numbers) != random) damaged("some random effects have no term");
    std::copy(numbers.begin(), numbers.end(), term.begin());
  }
  fixed_effects = keys.required("fixed_effects").flag();
  serial = keys.required("serial").flag();
  spread_effects = keys.required("spread_effects").count(0, supplied(panel.dispersion));
  serial_effects = keys.required("serial_effects").count(0, serial ? spread_effects : 0);
  const Value& common = keys.required("common");
  common_random = common.numbers(3)[0] != 0;
  common_serial = common.numbers(3)[1] != 0;
  common_dispersion = common.numbers(3)[2] != 0;
  if (const Value& prior = keys.optional("pooling"); !prior.is_null()) {
    const Value::Numbers& spreads = prior.numbers(5);
    pooling = {spreads[0], spreads[1], spreads[2], spreads[3], spreads[4]};
  }
  lowest_log_spread = keys.optional("lowest_log_spread").number_or(lowest_log_spread);
  keys.refuse_unread();
  if (fixed_effects && random > 0) damaged("a mixture has both fixed and random effects");
  if (serial && panel.time.size() != panel.group.size()) damaged("a serial process has no times");
}

bool Structure::is_held(Index other) const {
  for (Index row = 0, at = random_at(); row < random; at += ++row) {
    if (other >= at && other <= at + row) return term[row] != term[other - at];
  }
  return false;
}

}  // namespace nnmix
