#include "core/mixture/quasi_newton.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace nnmix {

// The two-loop recursion. The first guess is applied only to sums of slopes whose steps are known.
std::vector<double> QuasiNewton::direction() const {
  std::vector<double> slope = point_->slopes.slope;
  std::vector<double> step = point_->slopes.step;
  const Index size = length(step);
  std::vector<double> shares(moves_.size());
  for (Index m = length(moves_) - 1; m >= 0; --m) {
    const Move& move = moves_[m];
    shares[m] = dot(move.change, slope) / move.bend;
    kernels_.add_scaled(-shares[m], move.fall.slope.data(), slope.data(), size);
    kernels_.add_scaled(-shares[m], move.fall.step.data(), step.data(), size);
  }
  for (Index m = 0; m < length(moves_); ++m) {
    const Move& move = moves_[m];
    const double share = shares[m] - dot(move.fall.slope, step) / move.bend;
    kernels_.add_scaled(share, move.change.data(), step.data(), size);
  }
  for (Index i = 0; i < size; ++i) {
    if (point_->slopes.step[i] == 0) step[i] = 0;
  }
  return step;
}

// The largest multiple of a direction that takes no parameter far beyond EM's step. Most are logs
// or logits, and a leap could strand one where the likelihood is flat.
double QuasiNewton::farthest(const std::vector<double>& direction) const {
  constexpr double kBeyond = 1.5;
  constexpr double kLarge = 8;
  double most = std::numeric_limits<double>::infinity();
  for (Index i = 0; i < length(direction); ++i) {
    const double unit = std::max(1.0, std::abs(point_->position[i]) / kLarge);
    const double room = kBeyond * unit + std::min(std::abs(point_->slopes.step[i]), kLarge * unit);
    if (most * std::abs(direction[i]) > room) most = room / std::abs(direction[i]);
  }
  return most;
}

bool QuasiNewton::search_line(const std::vector<double>& direction, double promised) {
  constexpr int kMostTrials = 4;
  constexpr double kSufficientGain = 1e-4;
  double fraction = std::min(stretch_, farthest(direction));
  for (int trial = 0; trial < kMostTrials; ++trial) {
    std::vector<double> position = point_->position;
    kernels_.add_scaled(fraction, direction.data(), position.data(), length(position));
    const double score = model_.visit(position);
    const double gain = score - point_->score;
    if (std::isfinite(gain) && gain > kSufficientGain * fraction * promised) {
      move_to(score);
      return true;
    }
    const double parabola = fraction * promised / (2 * (fraction * promised - gain));
    fraction *= std::isfinite(parabola) ? std::clamp(parabola, 0.1, 0.5) : 0.1;
    stretch_ = 1;
  }
  return false;
}

// Makes the model's present place the point, and learns from the way there.
void QuasiNewton::move_to(double score) {
  constexpr Index kMemory = 30;
  constexpr double kGrowth = 3;
  constexpr double kLongestStretch = 1e4;
  Point reached{model_.parameters(), score, model_.slopes()};
  const Index size = length(reached.position);
  Move move{reached.position, point_->slopes, 0};
  kernels_.add_scaled(-1, point_->position.data(), move.change.data(), size);
  kernels_.add_scaled(-1, reached.slopes.slope.data(), move.fall.slope.data(), size);
  kernels_.add_scaled(-1, reached.slopes.step.data(), move.fall.step.data(), size);
  move.bend = dot(move.change, move.fall.slope);
  const double gain = score - point_->score;
  if (move.bend > 1e-4 * gain) {
    if (length(moves_) == kMemory) moves_.pop_front();
    moves_.push_back(std::move(move));
    stretch_ = 1;
  } else {
    stretch_ = std::min(kGrowth * stretch_, kLongestStretch);
  }
  idle_steps_ = gain > tolerance_ / 10 ? 0 : idle_steps_ + 1;
  if (model_.ages()) reached.slopes = model_.slopes();
  point_ = std::move(reached);
}

std::optional<double> QuasiNewton::advance(double score) {
  constexpr Index kMostIdleSteps = 5;
  if (!point_) point_ = {model_.parameters(), score, model_.slopes()};
  // A ridge that no move has yet followed holds more than is promised.
  const double least = std::max(tolerance_ / 100, 1e-14 * std::abs(score));
  bool strayed = false;
  while (idle_steps_ < kMostIdleSteps) {
    const std::vector<double> way = direction();
    const double promised = dot(way, point_->slopes.slope);
    if (std::abs(promised) <= least) break;
    if (promised > 0 && std::isfinite(promised)) {
      if (search_line(way, promised)) return point_->score;
      strayed = true;
    }
    if (moves_.empty()) break;
    moves_.clear();
  }
  if (strayed) model_.visit(point_->position);
  point_.reset();
  moves_.clear();
  stretch_ = 1;
  idle_steps_ = 0;
  return std::nullopt;
}

// The information may be far too small, as it is for a variance of zero. A short step shows that.
double QuasiNewton::slack() {
  constexpr double kShort = 0.01;
  const Slopes here = model_.slopes();
  const double promised = dot(here.slope, here.step);
  if (!(promised > kShort)) return promised;
  const std::vector<double> position = model_.parameters();
  std::vector<double> near = position;
  kernels_.add_scaled(kShort, here.step.data(), near.data(), length(near));
  model_.visit(near);
  const double bend = (promised - dot(model_.slopes().slope, here.step)) / kShort;
  model_.visit(position);
  return bend > promised ? promised * promised / bend : promised;
}

}  // namespace nnmix
