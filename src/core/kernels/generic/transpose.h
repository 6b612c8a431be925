// Transposition, a square of vectors at a time.
#pragma once

// Exchanges the off-diagonal blocks of side `Half`, then those of half that side, and so on.
template <int Half, class V, int... Lanes>
NNMIX_INLINE void transpose_square(V* square, std::integer_sequence<int, Lanes...> lanes) {
  constexpr int kSide = sizeof...(Lanes);
  NNMIX_UNROLL
  for (int i = 0; i < kSide; ++i) {
    if ((i & Half) != 0) continue;
    const V upper = square[i];
    const V lower = square[i + Half];
    square[i] = pick<((Lanes & Half) != 0 ? kSide + Lanes - Half : Lanes)...>(upper, lower);
    square[i + Half] = pick<((Lanes & Half) != 0 ? kSide + Lanes : Lanes + Half)...>(upper, lower);
  }
  if constexpr (Half > 1) transpose_square<Half / 2>(square, lanes);
}

// The square whose corner is element `at` of line `first`. `Whole` says that all of it is there.
template <bool Picked, bool Whole, class T>
NNMIX_INLINE void transpose_block(const Transpose<T>& t, Index first, Index at) {
  constexpr int kSide = kWidth<T>;
  const Index count = Whole ? kSide : t.count - first;
  const Index size = Whole ? kSide : smaller(t.size - at, kSide);
  const Index width = Whole ? kSide : smaller(t.width - first, kSide);
  const T* line = t.lines + at + (Picked ? 0 : first * t.stride);
  Vector<T> square[kSide] = {};  // NOLINT(modernize-avoid-c-arrays)
  NNMIX_UNROLL
  for (int i = 0; i < kSide; ++i) {
    if (i >= count) break;
    square[i] = load_up_to(Picked ? line + t.picks[first + i] * t.stride : line, size);
    if (!Picked) line = opaque(line + t.stride);
  }
  transpose_square<kSide / 2>(square, std::make_integer_sequence<int, kSide>{});
  T* out = t.out + at * t.out_stride + first;
  NNMIX_UNROLL
  for (int i = 0; i < kSide; ++i) {
    if (i >= size) break;
    store_up_to(out, square[i], width);
    out = opaque(out + t.out_stride);
  }
}

template <bool Picked, class T>
void transpose_blocks(const Transpose<T> t) {
  for (Index first = 0; first < t.width; first += kWidth<T>) {
    Index at = 0;
    for (; first + kWidth<T> <= t.count && at + kWidth<T> <= t.size; at += kWidth<T>) {
      transpose_block<Picked, true>(t, first, at);
    }
    for (; at < t.size; at += kWidth<T>) transpose_block<Picked, false>(t, first, at);
  }
}

template <class T>
void transpose(const Transpose<T>& t) {
  t.picks == nullptr ? transpose_blocks<false>(t) : transpose_blocks<true>(t);
}
