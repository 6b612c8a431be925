#pragma once

#include <vector>

#include "core/base/matrix.h"

namespace nnmix {

// Where a transformation of the response may bend. R's transform_recipe() makes it.
struct Knots {
  Knots() = default;
  explicit Knots(const Value& settings);  // null gives none

  Index pieces() const { return length(shares); }

  std::vector<double> places;  // one fewer than the pieces, in increasing order
  std::vector<double> shares;  // of the responses, in each piece
  std::vector<double> means;   // of those in each piece
  Matrix basis;                // pieces by terms
};

// An increasing function that is straight between knots. The log of each piece's slope is linear in
// some terms. It is then shifted and scaled to leave the responses' mean and variance as they were,
// so that it moves the classes' curves and spreads as little as it can.
class Transformation {
 public:
  // `knots` must outlive it. There are `terms` coefficients.
  Transformation(const Knots& knots, const double* coefficients, Index terms);

  Index piece_of(double y) const;
  // Line 0 has the values, and line 1 + t their derivatives by coefficient t.
  double at(double y, Index piece, Index line = 0) const {
    return intercepts_(piece, line) + slopes_(piece, line) * y;
  }
  double log_slope(Index piece, Index line = 0) const { return log_slopes_(piece, line); }

 private:
  const Knots& knots_;
  Matrix intercepts_;
  Matrix slopes_;
  Matrix log_slopes_;
};

}  // namespace nnmix
