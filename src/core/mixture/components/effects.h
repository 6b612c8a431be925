// Algebra on a group's Q random effects, which are few enough to stay in registers.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

// NOLINTNEXTLINE(bugprone-macro-parentheses): `a` is a name that it declares
#define NNMIX_EACH_EFFECT(a, end) _Pragma("GCC unroll 4") for (int a = 0; a < (end); ++a)

namespace nnmix {

template <int Q>
struct Effects {
  double& operator[](int a) { return values[a]; }
  double operator[](int a) const { return values[a]; }

  void add(double scale, const Effects& other) {
    NNMIX_EACH_EFFECT(a, Q) values[a] += scale * other[a];
  }
  double dot(const Effects& other) const {
    double sum = values[0] * other[0];
    NNMIX_EACH_EFFECT(a, Q - 1) sum += values[a + 1] * other[a + 1];
    return sum;
  }

  std::array<double, Q> values{};
};

template <int Q>
struct Square {
  static Square identity() {
    Square square;
    NNMIX_EACH_EFFECT(a, Q) square[a][a] = 1;
    return square;
  }

  Effects<Q>& operator[](int a) { return rows[a]; }
  const Effects<Q>& operator[](int a) const { return rows[a]; }

  void add_outer(double scale, const Effects<Q>& left, const Effects<Q>& right) {
    NNMIX_EACH_EFFECT(a, Q) rows[a].add(scale * left[a], right);
  }
  Effects<Q> times(const Effects<Q>& x) const {
    Effects<Q> product;
    NNMIX_EACH_EFFECT(a, Q) product[a] = rows[a].dot(x);
    return product;
  }
  Effects<Q> transposed_times(const Effects<Q>& x) const {
    Effects<Q> product;
    NNMIX_EACH_EFFECT(a, Q) product.add(x[a], rows[a]);
    return product;
  }

  // For a symmetric matrix, the inverse K of its lower Cholesky factor, so that its own inverse is
  // K'K. Pivots are raised to `least`.
  Square whitening(double least) const {
    Square inverse;
    NNMIX_EACH_EFFECT(a, Q) {
      const Effects<Q> factor = inverse.times(rows[a]);
      const double scale = 1 / std::sqrt(std::max(rows[a][a] - factor.dot(factor), least));
      inverse[a].add(-scale, inverse.transposed_times(factor));
      inverse[a][a] = scale;
    }
    return inverse;
  }

  std::array<Effects<Q>, Q> rows{};
};

}  // namespace nnmix
