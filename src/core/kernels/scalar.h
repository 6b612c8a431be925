// Scalar functions that give the same bits on every host. The C library's own pick their code by
// processor, so the core never calls them.
#pragma once

#include "core/base/random.h"

namespace nnmix::scalar {

constexpr double kLogTwoPi = 1.8378770664093454836;

double exp(double x);
double log(double x);

// These take x > 0.
double log_gamma(double x);
double log_factorial(double count);  // 0 too
double digamma(double x);
double trigamma(double x);

double standard_normal(Random& random);

}  // namespace nnmix::scalar
