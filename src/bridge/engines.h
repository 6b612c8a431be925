// What this process runs networks on.
#pragma once

#include <string>

#include "core/train/engine.h"

namespace nnmix::bridge {

// The fastest set, or the one that NNMIX_KERNELS names.
const KernelSet& chosen_kernels();

// Those kernels, and libtorch once it is loaded.
Engines engines();

// Loads the second shared library, for good: libtorch cannot be unloaded. Throws if it cannot be
// loaded, or if the process already has a libtorch that is not the one that it was built with.
const TorchEngine& load_torch(const std::string& library);

}  // namespace nnmix::bridge
