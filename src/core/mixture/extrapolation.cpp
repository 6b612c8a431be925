#include "core/mixture/extrapolation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/types.h"

namespace nnmix {

bool Extrapolation::note(std::vector<double> parameters) {
  if (iterates_.size() == 3) iterates_.clear();
  iterates_.push_back(std::move(parameters));
  return iterates_.size() == 3;
}

void Extrapolation::leap(const Visit& visit, double score) {
  constexpr double kGrowth = 4;
  constexpr int kMostTrials = 3;
  const std::vector<double>& first = iterates_[0];
  std::vector<double> step(first.size());
  std::vector<double> bend(first.size());
  double step_size = 0;
  double bend_size = 0;
  for (Index i = 0; i < length(first); ++i) {
    step[i] = iterates_[1][i] - first[i];
    bend[i] = iterates_[2][i] - iterates_[1][i] - step[i];
    step_size += step[i] * step[i];
    bend_size += bend[i] * bend[i];
  }
  // A reach of one gives the third iterate.
  double reach = std::min(std::sqrt(step_size / bend_size), longest_);
  if (!(reach > 1.1)) return;
  for (int trial = 0; trial < kMostTrials && reach > 1.1; ++trial, reach = (reach + 2) / 3) {
    std::vector<double> point = first;
    for (Index i = 0; i < length(first); ++i) point[i] += reach * (2 * step[i] + reach * bend[i]);
    if (visit(point) >= score) {
      if (reach == longest_) longest_ *= kGrowth;
      return;
    }
  }
  longest_ = std::max(longest_ / kGrowth, kGrowth);
  visit(iterates_[2]);
}

}  // namespace nnmix
