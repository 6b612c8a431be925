#pragma once

#include <memory>
#include <string>

#include "core/kernels/kernels.h"

namespace nnmix {

// Rows whose likelihood is wanted. Every array has lines of `lanes` numbers.
struct FamilyBatch {
  const Kernels<double>& kernels;
  Index rows;
  Index lanes;
  const double* y;           // response_columns() lines
  const double* eta;         // means() lines, on the link scale
  const double* log_spread;  // log of the standard deviation, or of what stands in for it
  const double* precision;   // 1 / spread^2
  double shape;              // Student's degrees of freedom
  double* log_density;       // without constant()
  double* score;             // derivatives by each line of eta, then by log_spread
  double* scratch;           // means() + 2 lines, kept between evaluate() and information()
};

// One distribution for the response: the M-step's loss and the E-step's density.
class Family {
 public:
  virtual ~Family() = default;

  virtual Index response_columns() const { return 1; }
  virtual Index means() const { return 1; }
  virtual bool has_spread() const { return false; }
  virtual bool has_shape() const { return false; }
  // The arithmetic is sound down to here.
  virtual double lowest_log_spread() const { return -23; }

  // The part of the log-density that depends on the response alone, whose columns lie `stride`
  // apart.
  virtual double constant(const double* y, Index stride) const = 0;

  // Rewrites the response's columns, once, in the form that evaluate() takes.
  virtual void transform(double* /*y*/, Index /*rows*/) const {}

  virtual void evaluate(const FamilyBatch& batch) const = 0;

  // After evaluate(): each row's Fisher information between two lines of `score`, or a positive
  // stand-in. Returns false, writing nothing, where it is zero.
  virtual bool information(const FamilyBatch& batch, Index a, Index b, double* out) const = 0;

  // After evaluate(), if it has a shape: each row's derivative by the log of that.
  virtual void shape_score(const FamilyBatch& /*batch*/, double* /*out*/) const {}

  // Whether the log-density is quadratic in eta, so that one Newton step is exact. The best
  // constant spread then has a closed form too.
  virtual bool is_gaussian() const { return false; }
};

// `labels` matters to "multinomial" alone.
std::unique_ptr<Family> make_family(const std::string& name, Index labels);

}  // namespace nnmix
