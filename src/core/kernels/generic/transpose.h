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

template <class T>
void transpose(const T* const* lines, Index count, Index size, T* out, Index out_stride) {
  constexpr int kSide = kWidth<T>;
  for (Index first = 0; first < (count + kLaneGroup - 1) / kLaneGroup * kLaneGroup;
       first += kSide) {
    for (Index at = 0; at < size; at += kSide) {
      Vector<T> square[kSide];  // NOLINT(modernize-avoid-c-arrays)
      NNMIX_UNROLL
      for (int i = 0; i < kSide; ++i) {
        square[i] = first + i < count ? load_up_to(lines[first + i] + at, size - at) : Vector<T>{};
      }
      transpose_square<kSide / 2>(square, std::make_integer_sequence<int, kSide>{});
      NNMIX_UNROLL
      for (int i = 0; i < kSide; ++i) {
        if (at + i < size) store(out + (at + i) * out_stride + first, square[i]);
      }
    }
  }
}
