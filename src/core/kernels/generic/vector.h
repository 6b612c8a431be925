// The vector types. Files in this folder are included inside an unnamed namespace, once for each
// instruction set, after it has defined kVectorBytes and kTileVectors. The set then supplies
// fused(), at_least(), at_most(), load_some() and store_some(), and includes table.h. at_least()
// and at_most() return `x` when it is NaN, so that a diverged network is noticed.
#pragma once

template <class T, int Bytes = kVectorBytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes)]] = T;
};

template <class T>
using Vector = typename VectorOf<T>::Type;
using Floats = Vector<float>;
using Doubles = Vector<double>;

template <class V>
using Element = std::decay_t<decltype(std::declval<V>()[0])>;

template <class T>
using Bits = Vector<Word<T>>;

template <class T>
constexpr int kWidth = kVectorBytes / sizeof(T);

constexpr int kParts = 64 / kVectorBytes;  // of a cache line

#define NNMIX_INLINE [[gnu::always_inline]] inline
#define NNMIX_UNROLL _Pragma("GCC unroll 32")
#define NNMIX_UNROLL_LOOP _Pragma("GCC unroll 4")  // for one whose length is not known

template <class T>
NNMIX_INLINE Vector<T> splat(T x) {
  return x - Vector<T>{};
}

template <class T>
NNMIX_INLINE Vector<T> load(const T* x) {
  Vector<T> v;
  __builtin_memcpy(&v, x, sizeof v);
  return v;
}

template <class T>
NNMIX_INLINE void store(T* x, Vector<T> v) {
  __builtin_memcpy(x, &v, sizeof v);
}

// For a value that is used several times, which GCC would otherwise load again for each.
template <class T>
NNMIX_INLINE Vector<T> load_once(const T* x) {
  Vector<T> v = load(x);
#if defined(__x86_64__) && !defined(__clang__)
  asm("" : "+v"(v));
#endif
  return v;
}

template <class To, class From>
NNMIX_INLINE To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// Keeps the compiler from working out every address of a tile ahead, which only spills them.
template <class Pointer>
NNMIX_INLINE Pointer opaque(Pointer pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Picks from the 2 * kWidth lanes of `a` followed by `b`.
template <int... Lanes, class V>
NNMIX_INLINE V pick(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Lanes...);
#else
  return __builtin_shuffle(a, b, Bits<Element<V>>{Lanes...});
#endif
}

constexpr Index smaller(Index a, Index b) { return a < b ? a : b; }
