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

// GCC for Windows spills wide vectors with aligned moves, to a stack that it has not aligned for
// them (GCC bug 54412). These macros have the assembler use the unaligned moves, which are as fast.
// No other AVX instruction that it emits needs alignment, which tools/check-windows confirms.
#if defined(NNMIX_X86_KERNELS) && defined(_WIN32) && !defined(__clang__)
#define NNMIX_REPLACE_MOVE(aligned, unaligned) \
  asm(".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm")
NNMIX_REPLACE_MOVE(vmovaps, vmovups);
NNMIX_REPLACE_MOVE(vmovapd, vmovupd);
NNMIX_REPLACE_MOVE(vmovdqa, vmovdqu);
NNMIX_REPLACE_MOVE(vmovdqa32, vmovdqu32);
NNMIX_REPLACE_MOVE(vmovdqa64, vmovdqu64);
#endif
