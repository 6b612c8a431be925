// The matrix product, in register tiles.
#pragma once

// Sums that stay in registers while the depth goes by. With `Ragged`, the last vector of each line
// has only `last` lanes in memory.
template <int Rows, int Vectors, class T>
struct Tile {
  Vector<T> sums[Rows][Vectors];  // NOLINT(modernize-avoid-c-arrays)

  NNMIX_INLINE Vector<T>& at(int k) { return sums[k / Vectors][k % Vectors]; }

  NNMIX_INLINE void fill(const T* bias) {
    NNMIX_UNROLL
    for (int k = 0; k < Rows * Vectors; ++k) {
      at(k) = bias == nullptr ? Vector<T>{} : splat(bias[k / Vectors]);
    }
  }

  template <bool Ragged>
  NNMIX_INLINE void read(const T* c, Index stride, Index last) {
    NNMIX_UNROLL
    for (int k = 0; k < Rows * Vectors; ++k) {
      at(k) = Ragged && ends_line(k) ? load_some(c, last) : load(c);
      c = next(c, k, stride);
    }
  }

  template <bool Ragged>
  NNMIX_INLINE void write(T* c, Index stride, Index last) {
    NNMIX_UNROLL
    for (int k = 0; k < Rows * Vectors; ++k) {
      Ragged&& ends_line(k) ? store_some(c, at(k), last) : store(c, at(k));
      c = next(c, k, stride);
    }
  }

  NNMIX_INLINE static void fetch(const T* c, Index stride) {
    NNMIX_UNROLL
    for (int k = 0; k < Rows * Vectors; ++k) {
      if (k % Vectors % kParts == 0) __builtin_prefetch(c);
      c = next(c, k, stride);
    }
  }

  NNMIX_INLINE void add_products(const T* a, const Product<T>& p) {
    // A tall tile has two pointers into A, since its rows' offsets would not all fit in registers.
    constexpr int kUpper = Rows > 8 ? Rows / 2 : Rows;
    const T* lower = kUpper < Rows ? a + kUpper * p.a_row_stride : a;
    const T* b = p.b;
    for (Index k = p.depth; k > 0; --k) {
      Vector<T> line[Vectors];  // NOLINT(modernize-avoid-c-arrays)
      NNMIX_UNROLL
      for (int j = 0; j < Vectors; ++j) line[j] = load(b + j * kWidth<T>);
      NNMIX_UNROLL
      for (int i = 0; i < Rows; ++i) {
        // Named, because under its sanitiser GCC 12 gets the index of `(c ? a : b)[i % n]` wrong.
        const T* half = i < kUpper ? a : lower;
        const Vector<T> factor = splat(half[i % kUpper * p.a_row_stride]);
        NNMIX_UNROLL
        for (int j = 0; j < Vectors; ++j) sums[i][j] = fused(factor, line[j], sums[i][j]);
      }
      a = opaque(a + p.a_depth_stride);
      if (kUpper < Rows) lower = opaque(lower + p.a_depth_stride);
      b += p.b_stride;
    }
  }

  NNMIX_INLINE void rectify() {
    NNMIX_UNROLL
    for (int k = 0; k < Rows * Vectors; ++k) at(k) = at_least(at(k), Vector<T>{});
  }

 private:
  static constexpr bool ends_line(int k) { return k % Vectors == Vectors - 1; }

  template <class Pointer>
  NNMIX_INLINE static Pointer next(Pointer place, int k, Index stride) {
    if (!ends_line(k) || Rows == 1) return place + kWidth<T>;
    return opaque(place - (Vectors - 1) * kWidth<T> + stride);
  }
};

// Whole tiles of one panel of columns, from row `first`. Returns the first row that is left.
template <int Rows, int Vectors, class T>
[[gnu::noinline]] Index product_tiles(const Product<T>& p, Index first) {
  const Index last = p.columns - (Vectors - 1) * kWidth<T>;
  const bool whole = last >= kWidth<T>;
  for (; first + Rows <= p.rows; first += Rows) {
    T* c = opaque(p.c + first * p.c_stride);
    Tile<Rows, Vectors, T> tile;
    if (!p.accumulate) {
      p.bias == nullptr ? tile.fill(nullptr) : tile.fill(p.bias + first);
    } else {
      whole ? tile.template read<false>(c, p.c_stride, last)
            : tile.template read<true>(c, p.c_stride, last);
    }
    if (p.accumulate && first + Rows < p.rows) tile.fetch(c + Rows * p.c_stride, p.c_stride);
    tile.add_products(p.a + first * p.a_row_stride, p);
    if (p.rectify) tile.rectify();
    whole ? tile.template write<false>(c, p.c_stride, last)
          : tile.template write<true>(c, p.c_stride, last);
  }
  return first;
}

// All rows of one panel: tiles of `Rows`, then smaller ones for the rest.
template <int Rows, int Vectors, class T>
NNMIX_INLINE void product_panel(const Product<T>& p, Index first = 0) {
  if (first + Rows <= p.rows) first = product_tiles<Rows, Vectors>(p, first);
  if constexpr (Rows > 1) {
    if (first < p.rows) product_panel<(Rows > 2 ? Rows - 2 : 1), Vectors>(p, first);
  }
}

// A panel of B is copied side by side when many rows will read it, so that it stays in L1.
constexpr Index kPanelBytes = 32768;
constexpr Index kPanelDepth = kPanelBytes / kTileVectors / kVectorBytes;
constexpr Index kRowsWorthPacking = 48;

// As many rows as the registers hold sums for.
template <int Vectors>
constexpr int kTileRows = Vectors == 1 ? 8 : 6 * kTileVectors / Vectors;

template <int Vectors, class T>
[[gnu::noinline]] void product_packed(const Product<T>& p) {
  constexpr Index kColumns = Index{Vectors} * kWidth<T>;
  alignas(64) T packed[kPanelDepth * kColumns];  // NOLINT(modernize-avoid-c-arrays)
  for (Index k = 0; k < p.depth; ++k) {
    NNMIX_UNROLL
    for (Index j = 0; j < kColumns; j += kWidth<T>) {
      store(packed + k * kColumns + j, load(p.b + k * p.b_stride + j));
    }
  }
  Product<T> on_copy = p;
  on_copy.b = packed;
  on_copy.b_stride = kColumns;
  product_panel<kTileRows<Vectors>, Vectors>(on_copy);
}

template <int Vectors, class T>
NNMIX_INLINE void product_columns(const Product<T>& p) {
  const bool compact = p.b_stride == Index{Vectors} * kWidth<T> ||
                       p.depth * p.b_stride * Index{sizeof(T)} <= 3 * kPanelBytes / 2;
  if (p.rows >= kRowsWorthPacking && !compact) return product_packed<Vectors>(p);
  product_panel<kTileRows<Vectors>, Vectors>(p);
}

template <class T, int Vectors = kTileVectors>
void product_slice(const Product<T>& whole) {
  constexpr Index kColumns = Index{Vectors} * kWidth<T>;
  Product<T> p = whole;
  while (p.columns > kColumns - kWidth<T>) {
    product_columns<Vectors>(p);
    if (p.columns <= kColumns) return;
    p.columns -= kColumns;
    p.b += kColumns;
    p.c += kColumns;
  }
  if constexpr (Vectors > 1) product_slice<T, Vectors / 2>(p);
}

// A slice of the depth at a time, so that the part of A which every panel reads stays in L2.
template <class T>
[[gnu::noinline]] void product_in_slices(const Product<T>& whole) {
  if (whole.depth <= kPanelDepth) return product_slice(whole);
  const Index slices = (whole.depth + kPanelDepth - 1) / kPanelDepth;
  Product<T> p = whole;
  for (Index slice = 0; slice < slices; ++slice) {
    const Index start = whole.depth * slice / slices;
    p.depth = whole.depth * (slice + 1) / slices - start;
    p.a = whole.a + start * whole.a_depth_stride;
    p.b = whole.b + start * whole.b_stride;
    p.rectify = whole.rectify && slice == slices - 1;
    product_slice(p);
    p.accumulate = true;
  }
}

// Small products have one panel, and cutting them up would be a good part of their time.
template <class T, int Vectors = kTileVectors>
void product(const Product<T>& p) {
  const Index vectors = (p.columns + kWidth<T> - 1) / kWidth<T>;
  if (vectors == Vectors && p.depth <= kPanelDepth) return product_columns<Vectors>(p);
  if constexpr (Vectors > 1) return product<T, Vectors / 2>(p);
  product_in_slices(p);
}
