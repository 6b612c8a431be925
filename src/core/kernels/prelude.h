// Everything from outside that the generic kernels use. Each instruction set's file includes this
// before it switches targets, so that no shared inline function is compiled for the wider target.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/kernels/kernels.h"

#if defined(NNMIX_X86_KERNELS)
#include <immintrin.h>
#endif
