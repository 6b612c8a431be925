// Special functions, built on those of scalar.h so that they too give the same bits on every host.
#pragma once

namespace nnmix::special {

// These two keep their relative accuracy near zero.
double log1p(double x);
double expm1(double x);

double softplus(double x);            // log(1 + exp(x))
double log_complement(double log_p);  // log(1 - p)

// The logs of the probability below a point or, with `upper`, above it.
double log_normal_tail(double z, bool upper);
double log_gamma_tail(double x, double shape, bool upper);
// `rest` is 1 - x, which the caller may know better than a subtraction would.
double log_beta_tail(double x, double rest, double first, double second, bool upper);

}  // namespace nnmix::special
