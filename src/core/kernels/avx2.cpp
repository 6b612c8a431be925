#include "core/kernels/prelude.h"

#ifdef NNMIX_X86_KERNELS

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

namespace nnmix {
namespace {

constexpr int kVectorBytes = 32;
constexpr int kTileVectors = 2;

#include "core/kernels/generic/vector.h"

// A mask of the first `count` 32-bit words.
__m256i first_words(Index count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
Doubles fused(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }

Floats at_least(Floats x, Floats lowest) { return _mm256_max_ps(lowest, x); }
Doubles at_least(Doubles x, Doubles lowest) { return _mm256_max_pd(lowest, x); }
Floats at_most(Floats x, Floats highest) { return _mm256_min_ps(highest, x); }
Doubles at_most(Doubles x, Doubles highest) { return _mm256_min_pd(highest, x); }

Floats load_some(const float* x, Index n) { return _mm256_maskload_ps(x, first_words(n)); }
Doubles load_some(const double* x, Index n) { return _mm256_maskload_pd(x, first_words(2 * n)); }
void store_some(float* x, Floats v, Index n) { _mm256_maskstore_ps(x, first_words(n), v); }
void store_some(double* x, Doubles v, Index n) { _mm256_maskstore_pd(x, first_words(2 * n), v); }

#include "core/kernels/generic/table.h"

}  // namespace

constexpr KernelSet kAvx2Kernels{"avx2", kTable<float>, kTable<double>};

}  // namespace nnmix

#ifdef __clang__
#pragma clang attribute pop
#endif

#endif
