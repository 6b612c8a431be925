#include "core/kernels/kernels.h"

namespace nnmix {

std::vector<const KernelSet*> available_kernels() {
  std::vector<const KernelSet*> sets;
#ifdef NNMIX_X86_KERNELS
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
      sets.push_back(&kAvx512Kernels);
    }
    sets.push_back(&kAvx2Kernels);
  }
#endif
  sets.push_back(&kPortableKernels);
  return sets;
}

const KernelSet& find_kernels(const std::string& name) {
  for (const KernelSet* set : available_kernels()) {
    if (name == set->name) return *set;
  }
  throw Error("NNMIX_KERNELS asks for \"" + name +
              "\", which this processor cannot run. Unset it, or use \"portable\".");
}

}  // namespace nnmix
