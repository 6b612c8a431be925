#include "core/mixture/structure.h"

#include <algorithm>

#include "core/base/keys.h"

namespace nnmix {
namespace {

Matrix read_columns(const Value& values, Index rows) {
  return {rows, rows == 0 ? 0 : length(values.numbers()) / rows, values};
}

}  // namespace

Panel::Panel(const Value& settings, Index count)
    : rows(count),
      group(settings["group"].row_numbers(rows)),
      random(read_columns(settings["random"], rows)),
      set(settings["set"].row_numbers(rows)),
      time(settings["time"].numbers(settings["time"].is_null() ? 0 : rows)),
      dispersion(read_columns(settings["dispersion"], rows)),
      knots(settings["knots"]) {
  if (!set.empty() && length(set) != rows) damaged("some rows have no set");
}

RowList Panel::in_order(RowList used, const Structure& structure) const {
  if (!structure.ties_rows() && set.empty()) return used;
  const auto before = [this](Row a, Row b) {
    if (!set.empty()) return set[a] < set[b];
    return group[a] != group[b] ? group[a] < group[b] : !time.empty() && time[a] < time[b];
  };
  if (!std::is_sorted(used.begin(), used.end(), before)) {
    std::stable_sort(used.begin(), used.end(), before);
  }
  return used;
}

Structure::Structure(const Value& settings, const Panel& panel) {
  if (settings.is_null()) return;
  Keys keys(settings, "a mixture's structure");
  // A panel without rows lacks nothing.
  const auto supplied = [&](const Matrix& x) {
    return panel.rows == 0 ? Value::kLargestCount : x.columns();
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
  if (const Value& flag = keys.optional("volatility"); !flag.is_null()) volatility = flag.flag();
  if (const Value& terms = keys.optional("transform"); !terms.is_null()) {
    transform = terms.count(0, panel.knots.basis.columns());
  }
  const Value& common = keys.required("common");
  common_random = common.numbers(3)[0] != 0;
  common_serial = common.numbers(3)[1] != 0;
  common_dispersion = common.numbers(3)[2] != 0;
  if (const Value& prior = keys.optional("pooling"); !prior.is_null()) {
    const Value::Numbers& spreads = prior.numbers(5);
    pooling = {spreads[0], spreads[1], spreads[2], spreads[3], spreads[4]};
  }
  rough = keys.optional("rough").flag();
  lowest_log_spread = keys.optional("lowest_log_spread").number_or(lowest_log_spread);
  keys.refuse_unread();
  if (ties_rows() && length(panel.group) != panel.rows) damaged("some rows have no group");
  if (fixed_effects && random > 0) damaged("a mixture has both fixed and random effects");
  if (serial && length(panel.time) != panel.rows) damaged("a serial process has no times");
}

bool Structure::is_held(Index other) const {
  for (Index row = 0, at = random_at(); row < random; at += ++row) {
    if (other >= at && other <= at + row) return term[row] != term[other - at];
  }
  return false;
}

}  // namespace nnmix
