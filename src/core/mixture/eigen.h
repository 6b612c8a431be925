// Eigen's Cholesky module. Older versions raise a thousand warnings that are not about our code.
#pragma once
#pragma GCC system_header

#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Cholesky>
