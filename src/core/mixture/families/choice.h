#pragma once

#include <algorithm>

#include "core/kernels/scalar.h"
#include "core/mixture/family.h"

namespace nnmix {

// The conditional logit (McFadden, 1974). A row is an alternative, and its response says whether it
// was chosen from its set. The chosen row's term is the whole set's, so all of a set's rows must
// have the same weight.
class Choice : public Family {
 public:
  // As in a binomial response, the second column is one less the first.
  Index response_columns() const override { return 2; }
  double constant(const double* /*y*/, Index /*stride*/) const override { return 0; }

  void evaluate(const FamilyBatch& b) const override {
    double* chance = b.scratch;
    double* expected = b.scratch + b.lanes;
    double* below_best = b.scratch + 2 * b.lanes;
    for_each_set(b, [&](Index first, Index end) {
      const double best = *std::max_element(b.eta + first, b.eta + end);
      for (Index i = first; i < end; ++i) below_best[i] = b.eta[i] - best;
    });
    b.kernels.exp(below_best, chance, b.rows);
    for_each_set(b, [&](Index first, Index end) {
      double total = 0;
      double chosen = 0;
      for (Index i = first; i < end; ++i) {
        total += chance[i];
        chosen += b.y[i];
      }
      const double log_total = scalar::log(total);
      for (Index i = first; i < end; ++i) {
        chance[i] /= total;
        expected[i] = chosen * chance[i];
        b.log_density[i] = b.y[i] * (below_best[i] - log_total);
        b.score[i] = b.y[i] - expected[i];
      }
    });
  }

  bool information(const FamilyBatch& b, Index /*a*/, Index /*b*/, double* out) const override {
    std::copy_n(b.scratch + b.lanes, b.rows, out);
    return true;
  }

  void couple_rows(const FamilyBatch& b, const double* information, const double* line,
                   double* out) const override {
    for_each_set(b, [&](Index first, Index end) {
      double mean = 0;
      for (Index i = first; i < end; ++i) mean += b.scratch[i] * line[i];
      for (Index i = first; i < end; ++i) out[i] -= information[i] * mean;
    });
  }

 private:
  // Calls use(first row, end).
  template <class Use>
  static void for_each_set(const FamilyBatch& b, Use use) {
    if (b.set == nullptr) damaged("choices have no sets");
    for (Index first = 0, end = 0; first < b.rows; first = end) {
      while (end < b.rows && b.set[end] == b.set[first]) ++end;
      use(first, end);
    }
  }
};

}  // namespace nnmix
