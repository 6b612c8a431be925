// The product with a matrix that is mostly zero, as gradients are after ReLU and dropout.
#pragma once

template <class T>
void sparse_product(const SparseProduct<T>& settings) {
  constexpr int kVectors = kSparseColumns<T> / kWidth<T>;
  const SparseProduct<T> p = settings;
  for (Index row = 0; row < p.rows; ++row) {
    T* c = p.c + row * p.c_stride;
    Tile<1, kVectors, T> sums;
    sums.fill(nullptr);
    const T* a = opaque(p.a + row * p.a_stride);
    for (Index entry = p.starts[row]; entry < p.starts[row + 1]; ++entry) {
      const Index place = p.places[entry];
      const Vector<T> factor = splat(a[place]);
      const T* b = opaque(p.b + place * kSparseColumns<T>);
      NNMIX_UNROLL
      for (int j = 0; j < kVectors; ++j)
        sums.at(j) = fused(factor, load(b + j * kWidth<T>), sums.at(j));
    }
    NNMIX_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const Index at = Index{j} * kWidth<T>;
      if (at < p.columns) store_up_to(c + at, sums.at(j), p.columns - at);
    }
  }
}
