#include "core/kernels/scalar.h"

#include <array>
#include <cmath>

namespace nnmix::scalar {
namespace {

// Each function climbs to here by its recurrence, then takes its asymptotic series
// (Abramowitz and Stegun, 6.1.40, 6.3.18 and 6.4.12).
constexpr double kAsymptotic = 10;

// The Bernoulli numbers B2, B4, ..., B14.
constexpr std::array<double, 7> kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                           5.0 / 66, -691.0 / 2730, 7.0 / 6};

// The sum over n = 2, 4, ... of B(n) / (divisor(n) x^n).
template <class Divisor>
double bernoulli_series(double x, Divisor divisor) {
  const double inverse_square = 1 / (x * x);
  double sum = 0;
#pragma GCC unroll 7
  for (int i = 6; i >= 0; --i) sum = (sum + kBernoulli[i] / divisor(2.0 * i + 2)) * inverse_square;
  return sum;
}

}  // namespace

double log_gamma(double x) {
  double climbed = 1;
  while (x > 0 && x < kAsymptotic) climbed *= x++;
  const double series = x * bernoulli_series(x, [](double n) { return n * (n - 1); });
  return (x - 0.5) * log(x) - x + kLogTwoPi / 2 + series - (climbed == 1 ? 0 : log(climbed));
}

double log_factorial(double count) { return count == 0 || count == 1 ? 0 : log_gamma(count + 1); }

double digamma(double x) {
  double climbed = 0;
  while (x > 0 && x < kAsymptotic) climbed += 1 / x++;
  return log(x) - 0.5 / x - bernoulli_series(x, [](double n) { return n; }) - climbed;
}

double trigamma(double x) {
  double climbed = 0;
  while (x > 0 && x < kAsymptotic) {
    climbed += 1 / (x * x);
    ++x;
  }
  return (1 + 0.5 / x + bernoulli_series(x, [](double /*n*/) { return 1.0; })) / x + climbed;
}

// Marsaglia's polar method.
double standard_normal(Random& random) {
  while (true) {
    const double u = 2 * random.uniform() - 1;
    const double v = 2 * random.uniform() - 1;
    const double radius = u * u + v * v;
    if (radius < 1) return u * std::sqrt(-2 * log(radius) / radius);
  }
}

}  // namespace nnmix::scalar
