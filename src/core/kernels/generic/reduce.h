// Sums. Each keeps 64 bytes of partial sums, whatever the vector width, and folds them in halves,
// so that the AVX2 and AVX-512 sets add in the same order and give the same bits.
#pragma once

template <class T>
struct PartialSums {
  Vector<T> parts[kParts];  // NOLINT(modernize-avoid-c-arrays)
};

template <int Half, class V, int... Lanes>
NNMIX_INLINE Element<V> fold(V v, std::integer_sequence<int, Lanes...> lanes) {
  if constexpr (Half == 0) {
    return v[0];
  } else {
    return fold<Half / 2>(v + pick<(Lanes ^ Half)...>(v, v), lanes);
  }
}

template <class T>
NNMIX_INLINE Vector<T> joined(PartialSums<T> sums) {
  NNMIX_UNROLL
  for (int half = kParts / 2; half > 0; half /= 2) {
    NNMIX_UNROLL
    for (int i = 0; i < half; ++i) sums.parts[i] += sums.parts[i + half];
  }
  return sums.parts[0];
}

template <class T>
NNMIX_INLINE T total(PartialSums<T> sums) {
  return fold<kWidth<T> / 2>(joined(sums), std::make_integer_sequence<int, kWidth<T>>{});
}

// The totals of a square of vectors. Two share each fold, which takes a third of the work, and
// every total has the bits that fold() would give it.
template <int Half, class V, int... Lanes>
NNMIX_INLINE V fold_together(V* vectors, std::integer_sequence<int, Lanes...> lanes) {
  constexpr int kSide = sizeof...(Lanes);
  NNMIX_UNROLL
  for (int i = 0; i < Half; ++i) {
    const V a = vectors[i];
    const V b = vectors[i + Half];
    vectors[i] = pick<((Lanes & Half) != 0 ? kSide + Lanes - Half : Lanes)...>(a, b) +
                 pick<((Lanes & Half) != 0 ? kSide + Lanes : Lanes + Half)...>(a, b);
  }
  if constexpr (Half > 1) return fold_together<Half / 2>(vectors, lanes);
  return vectors[0];
}

template <class T>
NNMIX_INLINE PartialSums<T> sum_line(const T* line, Index lanes) {
  PartialSums<T> sum{};
  for (Index i = 0; i < lanes; i += kParts * kWidth<T>) {
    NNMIX_UNROLL
    for (int part = 0; part < kParts; ++part) sum.parts[part] += load(line + i + part * kWidth<T>);
  }
  return sum;
}

// The totals of kWidth lines, each multiplied by `factors` if it is `Weighted`.
template <bool Weighted, class T>
NNMIX_INLINE Vector<T> total_square(const T* lines, const T* factors, Index lanes) {
  constexpr int kSide = kWidth<T>;
  PartialSums<T> sums[kSide];  // NOLINT(modernize-avoid-c-arrays)
  NNMIX_UNROLL
  for (int part = 0; part < kParts; ++part) {
    Vector<T> own[kSide] = {};  // NOLINT(modernize-avoid-c-arrays)
    for (Index at = Index{part} * kSide; at < lanes; at += Index{kParts} * kSide) {
      const Vector<T> factor = Weighted ? load(factors + at) : splat(T(1));
      const T* line = lines + at;
      NNMIX_UNROLL
      for (int i = 0; i < kSide; ++i) {
        own[i] = Weighted ? fused(load(line), factor, own[i]) : own[i] + load(line);
        line = opaque(line + lanes);
      }
    }
    NNMIX_UNROLL
    for (int i = 0; i < kSide; ++i) sums[i].parts[part] = own[i];
  }
  Vector<T> square[kSide];  // NOLINT(modernize-avoid-c-arrays)
  NNMIX_UNROLL
  for (int i = 0; i < kSide; ++i) square[i] = joined(sums[i]);
  return fold_together<kSide / 2>(square, std::make_integer_sequence<int, kSide>{});
}

template <class T>
void sum_lines(const T* lines, Index count, Index lanes, T* sums) {
  Index first = 0;
  for (; first + kWidth<T> <= count; first += kWidth<T>) {
    store(sums + first, total_square<false, T>(lines + first * lanes, nullptr, lanes));
  }
  for (; first < count; ++first) sums[first] = total(sum_line(lines + first * lanes, lanes));
}

template <class T>
T dot(const T* x, const T* y, Index size) {
  PartialSums<T> sum{};
  Index i = 0;
  for (; i + kParts * kWidth<T> <= size; i += kParts * kWidth<T>) {
    NNMIX_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Index at = i + part * kWidth<T>;
      sum.parts[part] = fused(load(x + at), load(y + at), sum.parts[part]);
    }
  }
  NNMIX_UNROLL
  for (int part = 0; part < kParts; ++part) {
    const Index at = i + part * kWidth<T>;
    if (at >= size) break;
    sum.parts[part] =
        fused(load_up_to(x + at, size - at), load_up_to(y + at, size - at), sum.parts[part]);
  }
  return total(sum);
}

// One line of A against `Lines` lines of B.
template <int Lines, class T>
NNMIX_INLINE void dots_tile(const T* a, const T* b, Index lanes, T* c, bool accumulate) {
  PartialSums<T> sums[Lines] = {};  // NOLINT(modernize-avoid-c-arrays)
  for (Index i = 0; i < lanes; i += kParts * kWidth<T>) {
    NNMIX_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Index at = i + part * kWidth<T>;
      const Vector<T> left = load(a + at);
      NNMIX_UNROLL
      for (int j = 0; j < Lines; ++j) {
        sums[j].parts[part] = fused(left, load(b + j * lanes + at), sums[j].parts[part]);
      }
    }
  }
  NNMIX_UNROLL
  for (int j = 0; j < Lines; ++j) c[j] = (accumulate ? c[j] : T(0)) + total(sums[j]);
}

// The lines of B from `first`.
template <int Lines, class T>
void dots_from(const Dots<T>& d, Index first) {
  for (; first + Lines <= d.b_lines; first += Lines) {
    for (Index i = 0; i < d.a_lines; ++i) {
      dots_tile<Lines>(d.a + i * d.lanes, d.b + first * d.lanes, d.lanes,
                       d.c + i * d.c_stride + first, d.accumulate);
    }
  }
  if constexpr (Lines > 1) {
    if (first < d.b_lines) dots_from<Lines / 2>(d, first);
  }
}

// A tile of lines of A from `top` against lines of B from `left`.
template <int Rows, int Columns, class T>
void dots_square(const Dots<T>& d, Index top, Index left) {
  constexpr int kCount = Rows * Columns;
  constexpr int kFolds = (kCount + kWidth<T> - 1) / kWidth<T>;
  const T* a = d.a + top * d.lanes;
  const T* b = d.b + left * d.lanes;
  PartialSums<T> sums[kCount];  // NOLINT(modernize-avoid-c-arrays)
  NNMIX_UNROLL
  for (int part = 0; part < kParts; ++part) {
    Vector<T> own[kCount] = {};  // NOLINT(modernize-avoid-c-arrays)
    for (Index at = Index{part} * kWidth<T>; at < d.lanes; at += Index{kParts} * kWidth<T>) {
      Vector<T> right[Columns];  // NOLINT(modernize-avoid-c-arrays)
      NNMIX_UNROLL
      for (int j = 0; j < Columns; ++j) right[j] = load_once(b + j * d.lanes + at);
      NNMIX_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const Vector<T> factor = load_once(a + i * d.lanes + at);
        NNMIX_UNROLL
        for (int j = 0; j < Columns; ++j)
          own[i * Columns + j] = fused(factor, right[j], own[i * Columns + j]);
      }
    }
    NNMIX_UNROLL
    for (int i = 0; i < kCount; ++i) sums[i].parts[part] = own[i];
  }
  NNMIX_UNROLL
  for (int first = 0; first < kFolds * kWidth<T>; first += kWidth<T>) {
    Vector<T> square[kWidth<T>] = {};  // NOLINT(modernize-avoid-c-arrays)
    NNMIX_UNROLL
    for (int i = 0; i < kWidth<T>; ++i) {
      if (first + i < kCount) square[i] = joined(sums[first + i]);
    }
    const Vector<T> totals =
        T(0) + fold_together<kWidth<T> / 2>(square, std::make_integer_sequence<int, kWidth<T>>{});
    NNMIX_UNROLL
    for (int i = first; i < first + kWidth<T>; ++i) {
      if (i < kCount)
        d.c[(top + i / Columns) * d.c_stride + left + i % Columns] = totals[i - first];
    }
  }
}

// Covers C with such tiles, of which the last in each direction overlaps the one before.
template <int Rows, int Columns, class T>
bool dots_by_squares(const Dots<T>& d) {
  if (d.accumulate || d.a_lines < Rows || d.b_lines < Columns) return false;
  for (Index top = 0; top < d.a_lines; top += Rows) {
    for (Index left = 0; left < d.b_lines; left += Columns) {
      dots_square<Rows, Columns>(d, smaller(top, d.a_lines - Rows),
                                 smaller(left, d.b_lines - Columns));
    }
  }
  return true;
}

template <class T>
void dots(const Dots<T>& d) {
  // A tile that one fold can total is the cheapest, unless much of it would overlap.
  constexpr int kColumns = kWidth<T> <= 4 ? 2 : 4;
  const bool by_threes = (d.b_lines + 2) / 3 * 3 < (d.b_lines + kColumns - 1) / kColumns * kColumns;
  if (by_threes && dots_by_squares<4, 3>(d)) return;
  if (dots_by_squares<kWidth<T> / kColumns, kColumns>(d)) return;
  Index first = 0;
  for (; first + kWidth<T> <= d.b_lines; first += kWidth<T>) {
    for (Index i = 0; i < d.a_lines; ++i) {
      T* c = d.c + i * d.c_stride + first;
      const Vector<T> sums = total_square<true>(d.b + first * d.lanes, d.a + i * d.lanes, d.lanes);
      store(c, (d.accumulate ? load(c) : Vector<T>{}) + sums);
    }
  }
  if (first < d.b_lines) dots_from<kWidth<T> / 2>(d, first);
}

// Three lines from `top` by three from `left`. The tile on the diagonal goes first, and leaves its
// lines times the weights in `weighted` for the rest of its row. It takes one part of the partial
// sums at a time, so that it fits 16 registers.
template <bool Diagonal, class T>
void cross_tile(const T* const* lines, Index count, Index top, Index left, const T* weights,
                T* weighted, Index lanes, T* sums, Upcoming<T>& upcoming) {
  const T* ahead = upcoming.count > 0 ? upcoming.runs[--upcoming.count] : weights;
  const auto line = [=](Index i) { return lines[smaller(i, count - 1)]; };
  const T* b[] = {line(left), line(left + 1), line(left + 2)};  // NOLINT(*-c-arrays)
  PartialSums<T> tile[9];                                       // NOLINT(*-c-arrays)
  NNMIX_UNROLL
  for (int part = 0; part < kParts; ++part) {
    Vector<T> own[9] = {};  // NOLINT(*-c-arrays)
    for (Index at = Index{part} * kWidth<T>; at < lanes; at += kParts * kWidth<T>) {
      if (part == 0) __builtin_prefetch(ahead + at);
      // NOLINTNEXTLINE(*-c-arrays)
      const Vector<T> right[] = {load_once(b[0] + at), load_once(b[1] + at), load_once(b[2] + at)};
      const Vector<T> weight = Diagonal ? load_once(weights + at) : Vector<T>{};
      NNMIX_UNROLL
      for (Index i = 0; i < 3; ++i) {
        T* kept = weighted + 3 * at + i * kWidth<T>;
        const Vector<T> factor = Diagonal ? weight * right[i] : load_once(kept);
        if (Diagonal) store(kept, factor);
        NNMIX_UNROLL
        for (Index j = 0; j < 3; ++j) own[3 * i + j] = fused(factor, right[j], own[3 * i + j]);
      }
    }
    NNMIX_UNROLL
    for (int k = 0; k < 9; ++k) tile[k].parts[part] = own[k];
  }
  NNMIX_UNROLL
  for (int k = 0; k < 9; ++k) {
    if (Diagonal && k % 3 > k / 3) continue;
    if (top + k / 3 < count) sums[(top + k / 3) * count + left + k % 3] += total(tile[k]);
  }
}

template <class T>
void cross_products(const T* const* lines, Index count, const T* weights, Index lanes, T* sums,
                    Upcoming<T>& upcoming) {
  alignas(64) T weighted[3 * kCrossLanes];  // NOLINT(*-c-arrays)
  for (Index top = 0; top < count; top += 3) {
    cross_tile<true>(lines, count, top, top, weights, weighted, lanes, sums, upcoming);
    for (Index left = 0; left < top; left += 3)
      cross_tile<false>(lines, count, top, left, weights, weighted, lanes, sums, upcoming);
  }
}
