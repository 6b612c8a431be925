#include "core/kernels/special.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/kernels/scalar.h"

namespace nnmix::special {
namespace {

constexpr double kRounding = std::numeric_limits<double>::epsilon();
constexpr int kMostTerms = 100000;

// first + a(1) / (b(1) + a(2) / (b(2) + ...)), where term(n) gives a(n) and b(n). Lentz's method.
template <class Term>
double continued_fraction(double first, Term term) {
  const auto nonzero = [](double x) { return x == 0 ? 1e-300 : x; };
  double value = nonzero(first);
  double numerators = value;
  double denominators = 0;
  for (int n = 1; n < kMostTerms; ++n) {
    const auto [a, b] = term(static_cast<double>(n));
    numerators = nonzero(b + a / numerators);
    denominators = 1 / nonzero(b + a * denominators);
    value *= numerators * denominators;
    if (!(std::abs(numerators * denominators - 1) > kRounding)) break;
  }
  return value;
}

// 1 + ratio(1) + ratio(1) ratio(2) + ..., for positive ratios.
template <class Ratio>
double series(Ratio ratio) {
  double sum = 1;
  double term = 1;
  for (int n = 1; n < kMostTerms && term > kRounding * sum; ++n) {
    term *= ratio(static_cast<double>(n));
    sum += term;
  }
  return sum;
}

}  // namespace

// In both, the rounding of the intermediate value cancels in the quotient (Goldberg, 1991).
double log1p(double x) {
  const double sum = 1 + x;
  if (sum == 1) return x;
  return std::abs(x) < 1 ? scalar::log(sum) * x / (sum - 1) : scalar::log(sum);
}

double expm1(double x) {
  const double power = scalar::exp(x);
  if (power == 1) return x;
  return std::abs(x) < 1 ? (power - 1) * x / scalar::log(power) : power - 1;
}

double softplus(double x) { return std::max(x, 0.0) + log1p(scalar::exp(-std::abs(x))); }

double log_complement(double log_p) {
  return log_p < -1 ? log1p(-scalar::exp(log_p)) : scalar::log(std::max(-expm1(log_p), 1e-300));
}

// Abramowitz and Stegun, 26.2.11 and 26.2.14.
double log_normal_tail(double z, bool upper) {
  const double beyond = upper ? z : -z;
  const double size = std::min(std::abs(z), 1e150);
  const double log_height = -(size * size + scalar::kLogTwoPi) / 2;
  if (size < 3) {
    const double sum = series([=](double n) { return z * z / (2 * n + 1); });
    return scalar::log(0.5 - scalar::exp(log_height) * beyond * sum);
  }
  const double log_far = log_height - scalar::log(continued_fraction(
                                          size, [=](double n) { return std::pair(n, size); }));
  return beyond > 0 ? log_far : log_complement(log_far);
}

// Abramowitz and Stegun, 6.5.29 and the even part of 6.5.31.
double log_gamma_tail(double x, double shape, bool upper) {
  const double log_height = shape * scalar::log(x) - x - scalar::log_gamma(shape);
  if (x < shape + 1) {
    const double log_below =
        log_height + scalar::log(series([=](double n) { return x / (shape + n); }) / shape);
    return upper ? log_complement(log_below) : log_below;
  }
  const auto term = [=](double n) { return std::pair(n * (shape - n), x + 2 * n + 1 - shape); };
  const double log_above = log_height - scalar::log(continued_fraction(x + 1 - shape, term));
  return upper ? log_above : log_complement(log_above);
}

// Abramowitz and Stegun, 26.5.8, on the side where it converges quickly.
double log_beta_tail(double x, double rest, double first, double second, bool upper) {
  if (x * (first + second + 2) > first + 1) {
    std::swap(x, rest);
    std::swap(first, second);
    upper = !upper;
  }
  const auto term = [=](double n) {
    const double m = std::floor(n / 2);
    const double top = n == 2 * m ? m * (second - m) : -(first + m) * (first + second + m);
    return std::pair(x * top / ((first + n - 1) * (first + n)), 1.0);
  };
  const double log_below = first * scalar::log(std::max(x, 1e-300)) + second * scalar::log(rest) +
                           scalar::log_gamma(first + second) - scalar::log_gamma(first) -
                           scalar::log_gamma(second) -
                           scalar::log(first * continued_fraction(1, term));
  return upper ? log_complement(log_below) : log_below;
}

}  // namespace nnmix::special
