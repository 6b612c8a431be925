// The matrix product, in register tiles.
#pragma once

// Rows by Vectors sums stay in registers while the depth goes by. `p` points at the tile's corner.
template <int Rows, int Vectors, class T>
NNMIX_INLINE void product_tile(const Product<T>& p) {
  constexpr Index kStep = kWidth<T>;
  const bool whole = p.columns >= Vectors * kStep;
  Vector<T> sums[Rows][Vectors];  // NOLINT(modernize-avoid-c-arrays)
  NNMIX_UNROLL
  for (int i = 0; i < Rows; ++i) {
    const Vector<T> bias = splat(p.bias == nullptr ? T(0) : p.bias[i]);
    NNMIX_UNROLL
    for (int j = 0; j < Vectors; ++j) {
      const T* c = p.c + i * p.c_stride + j * kStep;
      const Index left = whole || j < Vectors - 1 ? kStep : p.columns - j * kStep;
      sums[i][j] = p.accumulate ? load_up_to(c, left) : bias;
    }
  }
  const T* a = p.a;
  const T* b = p.b;
  for (Index k = 0; k < p.depth; ++k, a += p.a_depth_stride, b += p.b_stride) {
    Vector<T> line[Vectors];  // NOLINT(modernize-avoid-c-arrays)
    NNMIX_UNROLL
    for (int j = 0; j < Vectors; ++j) line[j] = load(b + j * kStep);
    NNMIX_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Vector<T> factor = splat(a[i * p.a_row_stride]);
      NNMIX_UNROLL
      for (int j = 0; j < Vectors; ++j) sums[i][j] = fused(factor, line[j], sums[i][j]);
    }
  }
  NNMIX_UNROLL
  for (int i = 0; i < Rows; ++i) {
    NNMIX_UNROLL
    for (int j = 0; j < Vectors; ++j) {
      const Index left = whole || j < Vectors - 1 ? kStep : p.columns - j * kStep;
      const Vector<T> sum = p.rectify ? at_least(sums[i][j], Vector<T>{}) : sums[i][j];
      store_up_to(p.c + i * p.c_stride + j * kStep, sum, left);
    }
  }
}

// All rows of one panel of columns: tiles of `Rows`, then smaller tiles for what is left.
template <int Rows, int Vectors, class T>
void product_panel(const Product<T>& whole) {
  Product<T> p = whole;
  for (; p.rows >= Rows; p.rows -= Rows) {
    product_tile<Rows, Vectors>(p);
    p.a += Rows * p.a_row_stride;
    p.c += Rows * p.c_stride;
    if (p.bias != nullptr) p.bias += Rows;
  }
  if constexpr (Rows > 1) {
    if (p.rows > 0) product_panel<(Rows > 4 ? 4 : Rows / 2), Vectors>(p);
  }
}

// A panel of B is copied side by side when many rows will read it, so that it stays in L1.
constexpr Index kPanelDepth = 32768 / (kTileVectors * kVectorBytes);
constexpr Index kRowsWorthPacking = 48;

template <int Vectors, class T>
void product_columns(const Product<T>& p) {
  constexpr int kRows = Vectors == kTileVectors ? 6 : 8;
  constexpr Index kColumns = Index{Vectors} * kWidth<T>;
  if (p.rows < kRowsWorthPacking || p.b_stride == kColumns) return product_panel<kRows, Vectors>(p);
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
  product_panel<kRows, Vectors>(on_copy);
}

template <class T, int Vectors = kTileVectors>
void product_slice(const Product<T>& whole) {
  constexpr Index kColumns = Index{Vectors} * kWidth<T>;
  // Small products have one panel, and copying the settings would be a good part of their time.
  if (whole.columns <= kColumns) {
    if constexpr (Vectors > 1) {
      if (whole.columns <= kColumns / 2) return product_slice<T, Vectors / 2>(whole);
    }
    if (whole.columns > kColumns - kWidth<T>) return product_columns<Vectors>(whole);
  }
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
void product(const Product<T>& whole) {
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
