#include "core/train/lbfgs.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace nnmix {
namespace {

constexpr double kSufficientDecrease = 1e-4;
constexpr double kSufficientCurvature = 0.9;
constexpr int kMostTrials = 25;

}  // namespace

template <class T>
Lbfgs<T>::Lbfgs(const Value& settings, const Value& state, const Space<T>& space, Index size)
    : space_(space),
      size_(size),
      memory_(settings["memory"].count(1, 1000)),
      tolerance_(settings["tolerance"].number()),
      gradient_(space, size),
      direction_(space, size),
      start_(space, size),
      start_gradient_(space, size) {
  for (const Value::Field& saved : state["pairs"].items()) {
    pairs_.push_back({{space, size, saved.value["step"]}, {space, size, saved.value["change"]}});
    pairs_.back().curvature = dot(pairs_.back().step, pairs_.back().change);
  }
}

// The two-loop recursion. With no history, the step has at most unit length.
template <class T>
void Lbfgs<T>::choose_direction() {
  T* direction = direction_.data();
  direction_.copy_from(gradient_);
  space_.scale(-1, direction, size_);
  for (auto pair = pairs_.rbegin(); pair != pairs_.rend(); ++pair) {
    pair->share = dot(pair->step, direction_) / pair->curvature;
    space_.add_scaled(-pair->share, pair->change.data(), direction, size_);
  }
  const T scale = pairs_.empty()
                      ? 1 / std::max(T(1), std::sqrt(dot(gradient_, gradient_)))
                      : pairs_.back().curvature / dot(pairs_.back().change, pairs_.back().change);
  space_.scale(scale, direction, size_);
  for (const Pair& pair : pairs_) {
    const T excess = pair.share - dot(pair.change, direction_) / pair.curvature;
    space_.add_scaled(excess, pair.step.data(), direction, size_);
  }
}

// On failure the weights and the gradient are as they were.
template <class T>
bool Lbfgs<T>::search_line(const Function& function, Array<T>& weights, double& value) {
  start_.copy_from(weights);
  start_gradient_.copy_from(gradient_);
  const double slope = dot(gradient_, direction_);
  // A gain below this would be lost in the objective's rounding.
  const double least_gain = 0.1 * std::numeric_limits<T>::epsilon() * std::abs(value);
  double step = 1;
  bool overshot = false;
  for (int trial = 1; trial <= kMostTrials && slope < 0; ++trial) {
    weights.copy_from(start_);
    space_.add_scaled(static_cast<T>(step), direction_.data(), weights.data(), size_);
    const double reached = function(gradient_.data());
    const double new_slope = dot(gradient_, direction_);
    const bool finite = std::isfinite(reached) && std::isfinite(new_slope);
    if (finite && reached < value + kSufficientDecrease * step * slope) {
      if (overshot || trial == kMostTrials || new_slope >= kSufficientCurvature * slope) {
        value = reached;
        return true;
      }
      step *= 4;
    } else {
      if (-step * slope < least_gain) break;
      overshot = true;
      const double parabola = finite ? -slope * step / (2 * (reached - value - slope * step)) : 0;
      step *= std::clamp(parabola, 0.1, 0.5);
    }
  }
  weights.copy_from(start_);
  gradient_.copy_from(start_gradient_);
  return false;
}

template <class T>
void Lbfgs<T>::remember_step(const Array<T>& weights) {
  if (spare_.step.empty()) spare_ = {{space_, size_}, {space_, size_}};
  spare_.step.copy_from(weights);
  spare_.change.copy_from(gradient_);
  space_.add_scaled(-1, start_.data(), spare_.step.data(), size_);
  space_.add_scaled(-1, start_gradient_.data(), spare_.change.data(), size_);
  spare_.curvature = dot(spare_.step, spare_.change);
  if (!(spare_.curvature > T(1e-10) * dot(spare_.change, spare_.change))) return;
  if (length(pairs_) < memory_) {
    pairs_.emplace_back();
  } else {
    std::rotate(pairs_.begin(), pairs_.begin() + 1, pairs_.end());
  }
  std::swap(pairs_.back(), spare_);
}

template <class T>
double Lbfgs<T>::minimize(const Function& function, Array<T>& weights, Index iterations) {
  double value = function(gradient_.data());
  for (Index i = 0; i < iterations && std::isfinite(value); ++i) {
    if (std::sqrt(dot(gradient_, gradient_)) <= tolerance_) break;
    choose_direction();
    if (search_line(function, weights, value)) {
      remember_step(weights);
    } else if (pairs_.empty()) {
      break;
    } else {
      pairs_.clear();
    }
  }
  return value;
}

template <class T>
Value Lbfgs<T>::state() const {
  Value pairs = Value::list();
  for (const Pair& pair : pairs_) {
    Value saved;
    saved.add("step", pair.step.read()).add("change", pair.change.read());
    pairs.append(std::move(saved));
  }
  Value state;
  state.add("pairs", std::move(pairs));
  return state;
}

template class Lbfgs<float>;
template class Lbfgs<double>;

}  // namespace nnmix
