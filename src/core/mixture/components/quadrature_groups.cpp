#include "core/mixture/components/quadrature_groups.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/kernels/scalar.h"

namespace nnmix {
namespace {

using Node = QuadratureGroups::Node;

// The orthonormal Hermite polynomials of this degree and of the one below.
std::pair<double, double> hermite(int degree, double x) {
  double value = 1;
  double below = 0;
  for (int n = 0; n < degree; ++n) {
    below = std::exchange(value, (x * value - std::sqrt(n) * below) / std::sqrt(n + 1));
  }
  return {value, below};
}

// The nodes are the roots, which a scan brackets and bisection finds.
std::vector<Node> gauss_hermite(int count) {
  constexpr double kScan = 0.1;
  constexpr int kBisections = 60;
  const auto positive = [=](double x) { return hermite(count, x).first > 0; };
  std::vector<Node> nodes;
  for (int step = 0; length(nodes) < count; ++step) {
    double low = kScan * (step + 0.5) - 2 * std::sqrt(count);
    double high = low + kScan;
    if (positive(low) == positive(high)) continue;
    for (int i = 0; i < kBisections; ++i) {
      const double middle = (low + high) / 2;
      (positive(middle) == positive(low) ? low : high) = middle;
    }
    const double below = hermite(count, low).second;
    nodes.push_back({low, 1 / (count * below * below)});
  }
  return nodes;
}

const std::vector<Node>& nodes_for(Needs needs) {
  static const std::vector<Node> kFew = gauss_hermite(7);
  static const std::vector<Node> kMany = gauss_hermite(25);
  return needs.learning ? kFew : kMany;
}

}  // namespace

QuadratureGroups::QuadratureGroups(const Response& response, const Kernels<double>& kernels,
                                   Needs needs)
    : response_(response),
      kernels_(kernels),
      needs_(needs),
      root_(response.variance.others[response.structure.random_at()]),
      nodes_(nodes_for(needs)),
      rows_(response, kernels, needs) {}

// Calls use(g, first row, end).
template <class Use>
void QuadratureGroups::for_each_group(Use use) {
  for (Index g = 0; g < length(groups_); ++g) use(g, starts_[g], starts_[g + 1]);
}

void QuadratureGroups::open_block(RowSpan block, const Outputs& outputs) {
  block_ = block;
  lanes_ = padded(block.count);
  find_groups(*response_.panel, block, starts_);
  groups_.assign(starts_.size() - 1, {});
  outputs_.resize(response_.outputs() * lanes_);
  const Index given = response_.later_means == nullptr ? response_.outputs() : 1;
  for (Index line = 0; line < given; ++line) {
    outputs.read(line, block.count, &outputs_[line * lanes_]);
  }
  shifted_ = outputs_;
  frequencies_.assign(lanes_, 0);
  for (Index i = 0; i < block.count; ++i) frequencies_[i] = response_.frequencies[block[i]];
  ones_.assign(lanes_, 1);
  information_.resize(lanes_);
  masses_.resize(groups_.size());
  find_modes();
}

Terms QuadratureGroups::evaluate_at_u() {
  for_each_group([&](Index g, Index first, Index end) {
    for (Index i = first; i < end; ++i) shifted_[i] = outputs_[i] + root_ * groups_[g].u;
  });
  const Terms terms = rows_.evaluate(block_, {shifted_.data(), lanes_});
  for_each_group([&](Index g, Index first, Index end) {
    double height = -groups_[g].u * groups_[g].u / 2;
    for (Index i = first; i < end; ++i) {
      if (frequencies_[i] > 0) height += frequencies_[i] * terms.log_density[i];
    }
    groups_[g].height = height;
  });
  return terms;
}

// Fisher scoring, on all the block's groups at once. A step that loses height is halved.
void QuadratureGroups::find_modes() {
  constexpr int kMostSteps = 100;
  constexpr double kLongestStep = 2;  // on the link scale
  const double settled = needs_.learning ? 1e-3 : 1e-6;
  bool moving = true;
  for (int taken = 0; moving && taken < kMostSteps; ++taken) {
    const Terms terms = evaluate_at_u();
    rows_.choose_information(0, 0, frequencies_.data());
    rows_.apply_information(ones_.data(), information_.data());
    moving = false;
    for_each_group([&](Index g, Index first, Index end) {
      Group& group = groups_[g];
      double step = (group.u - group.mode) / 2;
      if (taken == 0 || group.height >= group.peak) {
        double slope = -group.u;
        group.curvature = 1;
        for (Index i = first; i < end; ++i) {
          if (!(frequencies_[i] > 0)) continue;
          slope += root_ * frequencies_[i] * terms.score[i];
          group.curvature += root_ * root_ * information_[i];
        }
        group.mode = group.u;
        group.peak = group.height;
        const double longest = kLongestStep / std::abs(root_);
        step = std::clamp(slope / group.curvature, -longest, longest);
      }
      const bool moves = step * step * group.curvature > settled * settled;
      group.u = group.mode + (moves ? step : 0);
      moving = moving || moves;
    });
  }
}

Terms QuadratureGroups::visit(const Node& node) {
  constexpr double kHighest = 500;
  for (Group& group : groups_) group.u = group.mode + node.place / std::sqrt(group.curvature);
  const Terms terms = evaluate_at_u();
  for (Index g = 0; g < length(groups_); ++g) {
    const double gap = groups_[g].height - groups_[g].peak + node.place * node.place / 2;
    masses_[g] = gap > -kHighest ? std::min(gap, kHighest) : -kHighest;
  }
  kernels_.exp(masses_.data(), masses_.data(), length(groups_));
  kernels_.affine(node.weight, 0, masses_.data(), masses_.data(), length(groups_));
  return terms;
}

// Each derivative is the mean of the rows' own over the group's posterior.
Terms QuadratureGroups::evaluate(RowSpan block, const Outputs& outputs) {
  constexpr double kNegligible = 1e-30;  // a node this light may have scores that overflowed
  open_block(block, outputs);
  const Index variances = needs_.variance_score ? response_.structure.others() + 2 : 0;
  const Index means = response_.family->means();
  const Index lines = means + std::max<Index>(variances, response_.spread_output ? 1 : 0);
  sums_.assign((lines + 2) * lanes_, 0);
  double* log_density = sums_.data();
  double* score = log_density + lanes_;
  double* by_root = score + (means + 1 + response_.structure.random_at()) * lanes_;
  std::vector<double> totals(groups_.size());
  for (const Node& node : nodes_) {
    const Terms terms = visit(node);
    for_each_group([&](Index g, Index first, Index end) {
      const double mass = masses_[g];
      totals[g] += mass;
      for (Index line = 0; mass > kNegligible && line < lines; ++line) {
        const double* own = line < means || variances == 0
                                ? terms.score + line * lanes_
                                : terms.variance_score + (line - means) * lanes_;
        for (Index i = first; i < end; ++i) score[line * lanes_ + i] += mass * own[i];
      }
      for (Index i = first; mass > kNegligible && variances > 0 && i < end; ++i) {
        by_root[i] += mass * groups_[g].u * terms.score[i];
      }
    });
  }
  for_each_group([&](Index g, Index first, Index end) {
    log_density[first] = groups_[g].peak + scalar::log(totals[g] / std::sqrt(groups_[g].curvature));
    for (Index line = 0; line < lines; ++line) {
      for (Index i = first; i < end; ++i) {
        double& sum = score[line * lanes_ + i];
        sum = frequencies_[i] > 0 ? sum * frequencies_[i] / totals[g] : 0;
      }
    }
    // The rows' scores by the root can be huge and all but cancel. Their squares would overstate
    // the curvature, and stall the variance step, so the first row holds their sum.
    for (Index i = first + 1; variances > 0 && i < end; ++i) {
      by_root[first] += std::exchange(by_root[i], 0);
    }
  });
  return {lanes_, log_density, score, score + means * lanes_};
}

bool QuadratureGroups::choose_information(Index a, Index b, const double* weights) {
  informed_line_ = a;
  weights_ = weights;
  if (a != b) return false;
  if (a == 0) return true;
  for (Group& group : groups_) group.u = group.mode;
  evaluate_at_u();
  return rows_.choose_information(a, a, frequencies_.data());
}

// The information of Laplace's approximation stands in: the rows', less what the intercept takes.
void QuadratureGroups::apply_information(const double* line, double* out) {
  if (informed_line_ == 0) {
    for_each_group([&](Index g, Index first, Index end) {
      const double taken = kernels_.dot(&information_[first], line + first, end - first) * root_ *
                           root_ / groups_[g].curvature;
      for (Index i = first; i < end; ++i) out[i] = information_[i] * (line[i] - taken);
    });
  } else {
    rows_.apply_information(line, out);
  }
  kernels_.multiply(out, weights_, out, block_.count);
  std::fill(out + block_.count, out + lanes_, 0);
}

// The atoms are evenly spaced, since a distribution function is wanted of them, not one integral.
Forecast QuadratureGroups::forecast(RowSpan block, const Outputs& outputs) {
  constexpr Index kEachSide = 30;
  constexpr double kSpacing = 0.2;
  open_block(block, outputs);
  Forecast forecast(block.count, 2 * kEachSide + 1, 1);
  forecast.log_spread = rows_.forecast(block, outputs).log_spread;
  std::vector<double> totals(block.count);
  for (Index atom = 0; atom < forecast.shift.columns(); ++atom) {
    const double place = kSpacing * static_cast<double>(atom - kEachSide);
    visit({place, scalar::exp(-place * place / 2)});
    for_each_group([&](Index g, Index first, Index end) {
      for (Index i = first; i < end; ++i) {
        forecast.shift(i, atom) = root_ * groups_[g].u;
        forecast.weight(i, atom) = masses_[g];
        totals[i] += masses_[g];
      }
    });
  }
  for (Index atom = 0; atom < forecast.shift.columns(); ++atom) {
    for (Index i = 0; i < block.count; ++i) {
      forecast.weight(i, atom) /= totals[i];
      forecast.effects(i, 0) += forecast.weight(i, atom) * forecast.shift(i, atom);
    }
  }
  return forecast;
}

}  // namespace nnmix
