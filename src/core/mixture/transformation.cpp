#include "core/mixture/transformation.h"

#include <algorithm>
#include <cmath>

#include "core/kernels/scalar.h"

namespace nnmix {

Knots::Knots(const Value& settings) {
  if (settings.is_null()) return;
  shares = settings["shares"].numbers();
  if (pieces() < 2) damaged("a transformation has no knots");
  places = settings["places"].numbers(pieces() - 1);
  means = settings["means"].numbers(pieces());
  basis = Matrix(pieces(), length(settings["basis"].numbers()) / pieces(), settings["basis"]);
}

Transformation::Transformation(const Knots& knots, const double* coefficients, Index terms)
    : knots_(knots),
      intercepts_(knots.pieces(), terms + 1),
      slopes_(intercepts_),
      log_slopes_(intercepts_) {
  const Index pieces = knots.pieces();
  for (Index b = 0; b < pieces; ++b) {
    for (Index t = 0; t < terms; ++t) log_slopes_(b, 0) += coefficients[t] * knots.basis(b, t);
    slopes_(b, 0) = scalar::exp(log_slopes_(b, 0));
    for (Index t = 0; t < terms; ++t) {
      log_slopes_(b, t + 1) = knots.basis(b, t);
      slopes_(b, t + 1) = slopes_(b, 0) * knots.basis(b, t);
    }
  }
  const auto mean_of = [&](auto value) {
    double sum = 0;
    for (Index b = 0; b < pieces; ++b) sum += knots.shares[b] * value(b, knots.means[b]);
    return sum;
  };
  for (Index line = 0; line <= terms; ++line) {
    for (Index b = 1; b < pieces; ++b) {
      intercepts_(b, line) =
          at(knots.places[b - 1], b - 1, line) - slopes_(b, line) * knots.places[b - 1];
    }
    const double mean = mean_of([&](Index b, double y) { return at(y, b, line); });
    for (Index b = 0; b < pieces; ++b) intercepts_(b, line) -= mean;
  }
  const double center = mean_of([](Index /*b*/, double y) { return y; });
  const double variance = mean_of([&](Index b, double y) { return at(y, b) * at(y, b); });
  const double scale = std::sqrt(
      mean_of([&](Index /*b*/, double y) { return (y - center) * (y - center); }) / variance);
  // The derivatives go first, since they read the values before those are scaled.
  for (Index line = terms; line >= 0; --line) {
    const double widening = line == 0 ? 0 : mean_of([&](Index b, double y) {
                                              return at(y, b) * at(y, b, line);
                                            }) / variance;
    for (Index b = 0; b < pieces; ++b) {
      intercepts_(b, line) = scale * (intercepts_(b, line) - widening * intercepts_(b, 0));
      slopes_(b, line) = scale * (slopes_(b, line) - widening * slopes_(b, 0));
      log_slopes_(b, line) -= line == 0 ? -scalar::log(scale) : widening;
      if (line == 0) intercepts_(b, 0) += center;
    }
  }
}

Index Transformation::piece_of(double y) const {
  return std::lower_bound(knots_.places.begin(), knots_.places.end(), y) - knots_.places.begin();
}

}  // namespace nnmix
