#include "core/mixture/component.h"

#include "core/mixture/components/independent_rows.h"

namespace nnmix {

std::unique_ptr<Component> make_component(const Response& response,
                                          const Kernels<double>& kernels) {
  return std::make_unique<IndependentRows>(response, kernels);
}

}  // namespace nnmix
