// The generic kernels on 16-byte vectors, which the compiler maps to SSE2, NEON or scalar code.
#include "core/kernels/prelude.h"
#include "core/kernels/scalar.h"

namespace nnmix {
namespace {

constexpr int kVectorBytes = 16;
constexpr int kTileVectors = 2;

#include "core/kernels/generic/vector.h"

template <class V>
V fused(V a, V b, V c) {
  return a * b + c;
}

template <class V>
V at_least(V x, V lowest) {
  return x < lowest ? lowest : x;
}

template <class V>
V at_most(V x, V highest) {
  return x > highest ? highest : x;
}

template <class T>
Vector<T> load_some(const T* x, Index count) {
  Vector<T> v{};
  for (Index i = 0; i < count; ++i) v[i] = x[i];
  return v;
}

template <class T>
void store_some(T* x, Vector<T> v, Index count) {
  for (Index i = 0; i < count; ++i) x[i] = v[i];
}

#include "core/kernels/generic/table.h"

}  // namespace

constexpr KernelSet kPortableKernels{"portable", kTable<float>, kTable<double>};

double scalar::exp(double x) { return vector_exp(splat(x))[0]; }
double scalar::log(double x) { return vector_log(splat(x))[0]; }

}  // namespace nnmix
