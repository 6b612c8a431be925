#pragma once

#include "core/mixture/component.h"

namespace nnmix {

// Rows of any family that are independent given up to four Gaussian effects for their group, which
// are integrated out numerically.
std::unique_ptr<Component> make_quadrature_groups(const Response& response,
                                                  const Kernels<double>& kernels, Needs needs);

// Whether a network that sees the same blocks again learns from a stand-in for the likelihood,
// which is exact only at the outputs that it first came with.
inline bool learns_locally(const Response& response) {
  return response.by_quadrature() && response.outputs() == 1;
}

}  // namespace nnmix
