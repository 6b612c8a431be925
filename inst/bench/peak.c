/* Prints one core's single-precision FMA rate, in GFLOP/s. Compile with -O2 -march=native. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { kBytes = 64 };
#elif defined(__AVX__)
enum { kBytes = 32 };
#else
enum { kBytes = 16 };
#endif
enum { kChains = 12, kRounds = 20000000 };
typedef float Vector __attribute__((vector_size(kBytes)));

int main(int count, char** arguments) {
  (void)arguments;
  const Vector factor = (Vector){0} + 0.5F / (float)count;
  Vector sums[kChains];
  double best = 0;
  float total = 0;
  for (int trial = 0; trial < 10; ++trial) {
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) sums[i] = factor + (float)i;
    const clock_t start = clock();
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (int i = 0; i < kChains; ++i) sums[i] = sums[i] * factor + factor;
    }
    const double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    const double rate = 2.0 * kChains * kRounds * kBytes / sizeof(float) / seconds / 1e9;
    best = rate > best ? rate : best;
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) total += sums[i][0];
  }
  printf("%f\n", best);
  return total > 0 ? 0 : 1;
}
