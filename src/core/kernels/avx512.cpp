#include "core/kernels/prelude.h"

#ifdef NNMIX_X86_KERNELS

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,fma")
#endif

namespace nnmix {
namespace {

constexpr int kVectorBytes = 64;
constexpr int kTileVectors = 4;

#include "core/kernels/generic/vector.h"

__mmask16 first_lanes(Index count) { return static_cast<__mmask16>((1U << count) - 1); }

Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
Doubles fused(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }

Floats at_least(Floats x, Floats lowest) { return _mm512_max_ps(lowest, x); }
Doubles at_least(Doubles x, Doubles lowest) { return _mm512_max_pd(lowest, x); }
Floats at_most(Floats x, Floats highest) { return _mm512_min_ps(highest, x); }
Doubles at_most(Doubles x, Doubles highest) { return _mm512_min_pd(highest, x); }

Floats load_some(const float* x, Index n) { return _mm512_maskz_loadu_ps(first_lanes(n), x); }
Doubles load_some(const double* x, Index n) { return _mm512_maskz_loadu_pd(first_lanes(n), x); }
void store_some(float* x, Floats v, Index n) { _mm512_mask_storeu_ps(x, first_lanes(n), v); }
void store_some(double* x, Doubles v, Index n) { _mm512_mask_storeu_pd(x, first_lanes(n), v); }

#include "core/kernels/generic/table.h"

}  // namespace

constexpr KernelSet kAvx512Kernels{"avx512", kTable<float>, kTable<double>};

}  // namespace nnmix

#ifdef __clang__
#pragma clang attribute pop
#endif

#endif
