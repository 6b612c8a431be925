#pragma once

#include <algorithm>

#include "core/kernels/scalar.h"
#include "core/mixture/family.h"

namespace nnmix {

// The response has a count for each label. The gate's counts are responsibilities.
class Multinomial : public Family {
 public:
  explicit Multinomial(Index labels) : labels_(labels) {}

  Index response_columns() const override { return labels_; }
  Index means() const override { return labels_; }
  Index reference_means() const override { return means() > 1 ? 1 : 0; }
  bool is_logit() const override { return true; }

  // With one logit, the second label is the reference.
  std::vector<SolvablePart> solvable_parts() const override {
    if (labels_ < 2) return {};
    SolvablePart item{SolvablePart::Kind::labels, labels_};
    item.first_mean = reference_means();
    item.reference = means() == 1 ? 1 : 0;
    return {item};
  }

  double constant(const double* y, Index stride) const override {
    double trials = 0;
    double sum = 0;
    for (Index label = 0; label < labels_; ++label) {
      trials += y[label * stride];
      sum -= scalar::log_factorial(y[label * stride]);
    }
    return sum + scalar::log_factorial(trials);
  }

  void evaluate(const FamilyBatch& b) const override {
    double* trials = b.scratch + labels_ * b.lanes;
    double* log_total = trials + b.lanes;
    b.kernels.softmax(b.eta, labels_, b.lanes, b.scratch, log_total);
    std::fill_n(trials, b.rows, 0);
    std::fill_n(b.log_density, b.rows, 0);
    for (Index at = 0; at < labels_ * b.lanes; at += b.lanes) {
      b.kernels.add_scaled(1, b.y + at, trials, b.rows);
    }
    for (Index at = 0; at < labels_ * b.lanes; at += b.lanes) {
      for (Index i = 0; i < b.rows; ++i) {
        b.log_density[i] += b.y[at + i] * (b.eta[at + i] - log_total[i]);
        b.score[at + i] = b.y[at + i] - trials[i] * b.scratch[at + i];
      }
    }
  }

  bool information(const FamilyBatch& b, Index line, Index other, double* out) const override {
    const double* trials = b.scratch + labels_ * b.lanes;
    b.kernels.affine(-1, line == other ? 1 : 0, b.scratch + other * b.lanes, out, b.rows);
    b.kernels.multiply(out, b.scratch + line * b.lanes, out, b.rows);
    b.kernels.multiply(out, trials, out, b.rows);
    return true;
  }

 private:
  Index labels_;
};

// The response is successes, then failures.
class Binomial : public Multinomial {
 public:
  Binomial() : Multinomial(2) {}

  Index means() const override { return 1; }

  void evaluate(const FamilyBatch& b) const override {
    double* softplus = b.scratch + b.lanes;
    b.kernels.activate(Activation::softplus, b.eta, softplus, b.scratch, b.rows);
    for (Index i = 0; i < b.rows; ++i) {
      const double trials = b.y[i] + b.y[b.lanes + i];
      b.log_density[i] = b.y[i] * b.eta[i] - trials * softplus[i];
      b.score[i] = b.y[i] - trials * b.scratch[i];
    }
  }

  // The chances of single trials are multiplied, so that several of them share one logarithm.
  bool evaluate_group(const GroupBatch& b) const override {
    constexpr Index kMostFactors = 8;
    double* product = b.scratch;
    double* softplus = b.scratch + b.lanes;
    Index factors = 0;
    for (Index i = 0; i < b.rows; ++i) {
      double* eta = b.eta + i * b.lanes;
      const double successes = b.y[2 * i];
      const double trials = successes + b.y[2 * i + 1];
      if (trials == 1 && b.frequencies[i] == 1 && (successes == 0 || successes == 1)) {
        const double sign = 2 * successes - 1;
        double* chance = factors++ == 0 ? product : eta;
        if (sign < 0) b.kernels.affine(-1, 0, eta, eta, b.lanes);
        b.kernels.activate(Activation::sigmoid, eta, chance, nullptr, b.lanes);
        if (chance != product) b.kernels.multiply(chance, product, product, b.lanes);
        b.kernels.affine(-sign, sign, chance, eta, b.lanes);
      } else {
        b.kernels.add_scaled(b.frequencies[i] * successes, eta, b.log_likelihood, b.lanes);
        b.kernels.activate(Activation::softplus, eta, softplus, eta, b.lanes);
        b.kernels.add_scaled(-b.frequencies[i] * trials, softplus, b.log_likelihood, b.lanes);
        b.kernels.affine(-trials, successes, eta, eta, b.lanes);
      }
      if (factors == kMostFactors || (factors > 0 && i + 1 == b.rows)) {
        b.kernels.log(product, product, b.lanes);
        b.kernels.add_scaled(1, product, b.log_likelihood, b.lanes);
        factors = 0;
      }
    }
    return true;
  }

  bool bend(const FamilyBatch& b, double* first, double* second) const override {
    for (Index i = 0; i < b.rows; ++i) {
      first[i] = (b.y[i] + b.y[b.lanes + i]) * b.scratch[i] * (b.scratch[i] - 1);
      second[i] = first[i] * (1 - 2 * b.scratch[i]);
    }
    return true;
  }

  bool information(const FamilyBatch& b, Index /*a*/, Index /*b*/, double* out) const override {
    for (Index i = 0; i < b.rows; ++i) {
      out[i] = (b.y[i] + b.y[b.lanes + i]) * b.scratch[i] * (1 - b.scratch[i]);
    }
    return true;
  }
};

}  // namespace nnmix
