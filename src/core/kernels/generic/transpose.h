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

// The square whose corner is element `at` of line `first`. The flags say that it has all its lines,
// and that they are whole.
template <bool Picked, bool AllLines, bool Whole, class T>
NNMIX_INLINE void transpose_block(const Transpose<T>& t, Index first, Index at) {
  constexpr int kSide = kWidth<T>;
  const Index size = smaller(t.size - at, kSide);
  const Index width = smaller(t.width - first, kSide);
  const Index stride = t.stride;
  const Index out_stride = t.out_stride;
  const T* line = t.lines + at + (Picked ? 0 : first * stride);
  T* out = t.out + at * out_stride + first;
  Vector<T> square[kSide] = {};  // NOLINT(modernize-avoid-c-arrays)
  NNMIX_UNROLL
  for (int i = 0; i < kSide; ++i) {
    if (!AllLines && first + i >= t.count) break;
    const T* from = Picked ? line + t.picks[first + i] * stride : line;
    square[i] = Whole ? load(from) : load_some(from, size);
    if (!Picked) line = opaque(line + stride);
  }
  transpose_square<kSide / 2>(square, std::make_integer_sequence<int, kSide>{});
  NNMIX_UNROLL
  for (int i = 0; i < kSide; ++i) {
    if (!Whole && i >= size) break;
    AllLines || width == kSide ? store(out, square[i]) : store_some(out, square[i], width);
    out = opaque(out + out_stride);
  }
}

template <bool Picked, bool AllLines, class T>
NNMIX_INLINE void transpose_lines(const Transpose<T>& t, Index first) {
  Index at = 0;
  for (; at + kWidth<T> <= t.size; at += kWidth<T>)
    transpose_block<Picked, AllLines, true>(t, first, at);
  if (at < t.size) transpose_block<Picked, AllLines, false>(t, first, at);
}

template <bool Picked, class T>
void transpose_all(const Transpose<T>& t) {
  Index first = 0;
  for (; first + kWidth<T> <= t.count; first += kWidth<T>) transpose_lines<Picked, true>(t, first);
  for (; first < t.width; first += kWidth<T>) transpose_lines<Picked, false>(t, first);
}

template <class T>
void transpose(const Transpose<T>& t) {
  t.picks == nullptr ? transpose_all<false>(t) : transpose_all<true>(t);
}
