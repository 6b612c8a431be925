// Transposition, a square of vectors at a time.
#pragma once

// Where a lane comes from, to alternate the first halves of two vectors' blocks.
constexpr int zipped(int lane, int block, int side) {
  return lane / block * block + lane % block / 2 + lane % 2 * side;
}

// The same, to take every other block of the two.
constexpr int unzipped(int lane, int block) { return lane + lane / block * block; }

// Shuffles are cheapest when they stay inside blocks of 16 bytes, or move such blocks whole. So the
// small squares of one block's side are transposed first, by zipping, and then change places.
template <class V, int... Lanes>
NNMIX_INLINE void transpose_square(V* square, std::integer_sequence<int, Lanes...> /*lanes*/) {
  constexpr int kSide = sizeof...(Lanes);
  constexpr int kBlock = 16 / sizeof(Element<V>);
  constexpr int kHalf = kBlock / 2;
  NNMIX_UNROLL
  for (int reach = 1; reach < kSide; reach *= 2) {
    V old[kSide];  // NOLINT(modernize-avoid-c-arrays)
    NNMIX_UNROLL
    for (int i = 0; i < kSide; ++i) old[i] = square[i];
    NNMIX_UNROLL
    for (Index i = 0; i < kSide / 2; ++i) {
      if (reach < kBlock) {
        const V* pair = old + i + i / kHalf * kHalf;
        square[2 * i] = pick<zipped(Lanes, kBlock, kSide)...>(pair[0], pair[kHalf]);
        square[2 * i + 1] = pick<(zipped(Lanes, kBlock, kSide) + kHalf)...>(pair[0], pair[kHalf]);
      } else {
        const V* pair = old + i + i / kBlock * kBlock;
        square[i] = pick<unzipped(Lanes, kBlock)...>(pair[0], pair[kBlock]);
        square[i + kSide / 2] = pick<(unzipped(Lanes, kBlock) + kBlock)...>(pair[0], pair[kBlock]);
      }
    }
  }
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
  transpose_square(square, std::make_integer_sequence<int, kSide>{});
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
