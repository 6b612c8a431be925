#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/kernels/scalar.h"
#include "core/mixture/closed_form.h"

namespace nnmix {

// The items of a latent class analysis: responses with labels, and no predictors. Their counts are
// one matrix. Its product with the log chances gives the densities, and that with the weights gives
// the new chances.
class Items final : public ClosedForm {
 public:
  Items(std::vector<SolvablePart> items, const Matrix& y, RowSpan rows,
        const Kernels<double>& kernels)
      : items_(std::move(items)), rows_(rows), kernels_(kernels) {
    for (const SolvablePart& item : items_) labels_ += item.columns;
    counts_.reserve(labels_ * padded(rows.count));
    for_each_short_block(rows, [&](Index /*start*/, RowSpan block, Index lanes) {
      for (const SolvablePart& item : items_) {
        const double* seen = item.flag_column < 0 ? nullptr : y.column(item.flag_column);
        for (Index label = 0; label < item.columns; ++label) {
          const double* own = y.column(item.first_column + label);
          counts_.resize(counts_.size() + lanes);
          double* line = &counts_[counts_.size() - lanes];
          for (Index i = 0; i < block.count; ++i) {
            if (seen == nullptr || seen[block[i]] > 0) line[i] = own[block[i]];
          }
        }
      }
    });
  }

  void add_log_densities(const Matrix& parameters, double* lines) override {
    const Index classes = parameters.columns();
    const Matrix table = log_chances(parameters);
    for_each_short_block(rows_, [&](Index start, RowSpan /*block*/, Index lanes) {
      kernels_.product({classes, lanes, labels_, table.column(0), labels_, 1,
                        &counts_[start * labels_], lanes, lines + start * classes, lanes, nullptr,
                        true});
    });
  }

  void solve(const Matrix& parameters, const double* weights, Solution& solution) override {
    const Index classes = parameters.columns();
    Matrix sums(labels_, classes);
    for_each_short_block(rows_, [&](Index start, RowSpan /*block*/, Index lanes) {
      kernels_.dots({classes, labels_, lanes, weights + start * classes, &counts_[start * labels_],
                     sums.column(0), labels_, true});
    });
    Matrix chances = log_chances(parameters);
    kernels_.exp(chances.column(0), chances.column(0), labels_ * classes);
    for (Index j = 0; j < classes; ++j) {
      Index at = 0;
      for (const SolvablePart& item : items_) {
        solve_item(item, &sums(at, j), &chances(at, j), solution.best.column(j),
                   solution.slope.column(j));
        at += item.columns;
      }
    }
  }

 private:
  static Index mean_of(const SolvablePart& item, Index label) {
    return item.first_mean + label - (label > item.reference ? 1 : 0);
  }

  // Labels by classes.
  Matrix log_chances(const Matrix& parameters) const {
    Matrix table(labels_, parameters.columns());
    double* own = table.column(0);
    for (Index j = 0; j < parameters.columns(); ++j) {
      for (const SolvablePart& item : items_) {
        for (Index label = 0; label < item.columns; ++label) {
          if (label == item.reference) continue;
          const Index mean = mean_of(item, label);
          own[label] = item.center_of(mean) + item.scale_of(mean) * parameters(mean, j);
        }
        const double top = *std::max_element(own, own + item.columns);
        double total = 0;
        for (Index label = 0; label < item.columns; ++label) total += scalar::exp(own[label] - top);
        const double log_total = top + scalar::log(total);
        for (Index label = 0; label < item.columns; ++label) *own++ -= log_total;
      }
    }
    return table;
  }

  // A chance that has vanished takes EM very long to raise again, and meanwhile looks converged. So
  // none falls all at once, and one that is rising goes straight to a small share of one row.
  void solve_item(const SolvablePart& item, const double* sums, const double* chances, double* best,
                  double* slope) const {
    constexpr double kSteepestFall = 1e-3;
    constexpr double kLeastChance = 1e-14;
    constexpr double kRising = 1.01;
    constexpr double kShareOfRow = 1e-3;
    const double total = std::accumulate(sums, sums + item.columns, 0.0);
    if (!(total > 0)) return;
    const double revived = kShareOfRow / std::max(total, static_cast<double>(rows_.count));
    const auto new_chance = [&](Index label) {
      const double share = sums[label] / total;
      const double least = share > kRising * chances[label] ? revived : kLeastChance;
      return std::max({share, kSteepestFall * chances[label], least});
    };
    const double reference = new_chance(item.reference);
    for (Index label = 0; label < item.columns; ++label) {
      if (label == item.reference) continue;
      const Index mean = mean_of(item, label);
      const double logit = scalar::log(new_chance(label) / reference);
      best[mean] = (logit - item.center_of(mean)) / item.scale_of(mean);
      slope[mean] = item.scale_of(mean) * (sums[label] - total * chances[label]);
    }
  }

  std::vector<SolvablePart> items_;
  RowSpan rows_;
  const Kernels<double>& kernels_;
  Index labels_ = 0;       // of all items
  Buffer<double> counts_;  // zero where an item is missing
};

}  // namespace nnmix
