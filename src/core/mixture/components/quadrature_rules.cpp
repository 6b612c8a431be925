#include "core/mixture/components/quadrature_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/kernels/scalar.h"

namespace nnmix {
namespace {

constexpr Index kMostLanes = 64;
constexpr double kEverywhere = std::numeric_limits<double>::infinity();

struct Point {
  std::vector<double> place;
  double log_weight;
};
using Points = std::vector<Point>;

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
Points gauss_hermite(int count) {
  constexpr double kScan = 0.1;
  constexpr int kBisections = 60;
  const auto positive = [=](double x) { return hermite(count, x).first > 0; };
  Points points;
  for (int step = 0; length(points) < count; ++step) {
    double low = kScan * (step + 0.5) - 2 * std::sqrt(count);
    double high = low + kScan;
    if (positive(low) == positive(high)) continue;
    for (int i = 0; i < kBisections; ++i) {
      const double middle = (low + high) / 2;
      (positive(middle) == positive(low) ? low : high) = middle;
    }
    const double below = hermite(count, low).second;
    points.push_back({{low}, low * low / 2 - scalar::log(count * below * below)});
  }
  return points;
}

// The trapezoid rule in t, where x = a sinh(t / a) (Trefethen and Weideman, 2014). A group whose
// answers are all alike has a cliff near its mode and a long tail on the other side. Nodes that
// are dense in the middle and reach far gain twice the digits there that Gauss-Hermite's do.
Points stretched_trapezoid(int count, double reach) {
  constexpr double kBend = 1.5;
  const double last = scalar::log(reach / kBend + std::sqrt(1 + reach * reach / (kBend * kBend)));
  const double step = 2 * last / (count - 1);
  Points points;
  for (int i = 0; i < count; ++i) {
    const double rise = scalar::exp(step * i - last);
    const double weight = kBend * step * (rise + 1 / rise) / 2;
    points.push_back(
        {{kBend * (rise - 1 / rise) / 2}, scalar::log(weight) - scalar::kLogTwoPi / 2});
  }
  return points;
}

// Each of `first` with each of `second`, as far as they lie within `reach` of the origin.
Points crossed(const Points& first, const Points& second, double reach) {
  Points points;
  for (const Point& later : second) {
    for (Point point : first) {
      point.place.insert(point.place.end(), later.place.begin(), later.place.end());
      point.log_weight += later.log_weight;
      double square = 0;
      for (const double x : point.place) square += x * x;
      if (square <= reach * reach) points.push_back(std::move(point));
    }
  }
  return points;
}

Points grid(int variables, const Points& side, double reach) {
  Points points{{{}, 0}};
  for (int a = 0; a < variables; ++a) points = crossed(points, side, reach);
  return points;
}

// A grid with `count` nodes a side, but for corners that weigh nothing beside its error.
Points grid(int variables, int count) {
  constexpr int kMostHermite = 16;
  if (count > kMostHermite) {
    const double reach = 1.8 * std::sqrt(count);
    return grid(variables, stretched_trapezoid(count, reach), 1.01 * reach);
  }
  // Without its four corners, a square of six fills whole lines.
  return grid(variables, gauss_hermite(count), variables == 2 && count == 6 ? 4.5 : 7.5);
}

Rule in_lanes(const Points& points, Index most) {
  constexpr double kWeightless = -1e4;
  const Index variables = length(points.front().place);
  Rule rule;
  for (Index first = 0; first < length(points); first += most) {
    const Index count = std::min(most, length(points) - first);
    Nodes& nodes = rule.emplace_back();
    nodes.lanes = padded(count);
    nodes.lines.resize((1 + Nodes::count_powers(variables)) * nodes.lanes);
    std::fill_n(nodes.lines.begin(), nodes.lanes, kWeightless);
    for (Index lane = 0; lane < count; ++lane) {
      const Point& point = points[first + lane];
      Index line = 0;
      const auto write = [&](double value) { nodes.lines[line++ * nodes.lanes + lane] = value; };
      write(point.log_weight);
      write(1);
      for (const double x : point.place) write(x);
      for (Index a = 0; a < variables; ++a) {
        for (Index b = 0; b <= a; ++b) write(point.place[a] * point.place[b]);
      }
    }
  }
  return rule;
}

Rule marginal_rule(int variables, int count) {
  constexpr double kSpacing = 0.2;
  Points atoms;
  for (Index atom = -Rules::kAtoms / 2; atom <= Rules::kAtoms / 2; ++atom) {
    atoms.push_back({{kSpacing * static_cast<double>(atom)}, 0});
  }
  return in_lanes(crossed(atoms, grid(variables - 1, count), kEverywhere), Rules::kAtoms);
}

// The nodes on a side of each rule.
struct Sides {
  std::vector<int> rough;
  std::vector<int> exact;
  int most_marginal;
};

Sides sides_for(int variables) {
  if (variables == 1) return {{16, 32}, {16, 32, 64, 128, 256}, 1};
  if (variables == 2) return {{4, 6}, {8, 12, 24, 36, 54, 80, 120}, 24};
  if (variables == 3) return {{3, 5}, {6, 10, 20, 30}, 8};
  return {{3}, {5, 8, 12}, 5};
}

}  // namespace

Rules::Rules(int variables) {
  const Sides sides = sides_for(variables);
  for (const int count : sides.rough) rough.push_back(in_lanes(grid(variables, count), kMostLanes));
  for (const int count : sides.exact) {
    exact.push_back(in_lanes(grid(variables, count), kMostLanes));
    marginal.push_back(marginal_rule(variables, std::min(count, sides.most_marginal)));
  }
}

}  // namespace nnmix
