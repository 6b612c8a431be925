// Both gradients of a small dense layer at once. Apart, each waits on loads; together, every number
// that is loaded serves twice.
#pragma once

// Some rows' inputs and their gradients stay in registers while the outputs go by. The `First` tile
// starts the sums over the rows.
template <int Rows, int Vectors, bool First, class T>
NNMIX_INLINE void backward_tile(const Backward<T>& p, Index row, Index column) {
  constexpr int kStep = kWidth<T>;
  Tile<Rows, Vectors, T> x;
  Tile<Rows, Vectors, T> dx;
  T* values = opaque(p.values + row * p.inputs + column);
  x.template read<false>(values, p.inputs, kStep);
  dx.fill(nullptr);
  const T* dy = p.dy + row * p.dy_row_stride;
  for (Index at = column; at < p.outputs * p.inputs; at += p.inputs) {
    Tile<1, Vectors, T> sums;
    Vector<T> weights[Vectors];  // NOLINT(modernize-avoid-c-arrays)
    NNMIX_UNROLL
    for (int j = 0; j < Vectors; ++j) weights[j] = load_once(p.weights + at + j * kStep);
    First ? sums.fill(nullptr) : sums.template read<false>(p.weight_gradient + at, 0, kStep);
    NNMIX_UNROLL
    for (int k = 0; k < Rows * Vectors; ++k) {
      const Vector<T> slope = splat(dy[k / Vectors * p.dy_row_stride]);
      sums.at(k % Vectors) = fused(slope, x.at(k), sums.at(k % Vectors));
      dx.at(k) = fused(slope, weights[k % Vectors], dx.at(k));
    }
    sums.template write<false>(p.weight_gradient + at, 0, kStep);
    dy = opaque(dy + p.dy_output_stride);
  }
  Tile<1, Vectors, T> sums;
  First ? sums.fill(nullptr) : sums.template read<false>(p.bias_gradient + column, 0, kStep);
  NNMIX_UNROLL
  for (int k = 0; k < Rows * Vectors; ++k) {
    dx.at(k) = x.at(k) > Vector<T>{} ? dx.at(k) : Vector<T>{};
    sums.at(k % Vectors) += dx.at(k);
  }
  dx.template write<false>(values, p.inputs, kStep);
  sums.template write<false>(p.bias_gradient + column, 0, kStep);
}

// The rows that whole tiles would leave over go first.
template <int Vectors, int FirstRows = 6, class T>
void backward_panel(const Backward<T> p, Index column) {
  constexpr int kRows = 6;
  if constexpr (FirstRows > 1) {
    if ((p.rows - FirstRows) % kRows != 0) return backward_panel<Vectors, FirstRows - 1>(p, column);
  }
  backward_tile<FirstRows, Vectors, true>(p, 0, column);
  for (Index row = FirstRows; row < p.rows; row += kRows) {
    backward_tile<kRows, Vectors, false>(p, row, column);
  }
}

template <class T>
void backward(const Backward<T>& p) {
  constexpr int kVectors = kTileVectors / 2;
  Index column = 0;
  for (; column + kVectors * kWidth<T> <= p.inputs; column += kVectors * kWidth<T>) {
    backward_panel<kVectors>(p, column);
  }
  if (column < p.inputs) backward_panel<1>(p, column);
}

// Half a square of lines at a time, since each gives two totals.
template <class T>
void backward_from_one(const Backward<T>& settings) {
  constexpr int kLines = kWidth<T> / 2;
  const Backward<T> p = settings;
  T* line = p.values;
  for (Index first = 0; first < p.inputs; first += kLines) {
    Vector<T> square[2 * kLines];  // NOLINT(modernize-avoid-c-arrays)
    NNMIX_UNROLL
    for (int i = 0; i < kLines; ++i) {
      const Vector<T> weight = splat(p.weights[first + i]);
      PartialSums<T> products{};
      PartialSums<T> sums{};
      for (Index start = 0; start < p.rows; start += kParts * kWidth<T>) {
        NNMIX_UNROLL
        for (int part = 0; part < kParts; ++part) {
          const Index at = start + part * kWidth<T>;
          const Vector<T> x = load_once(line + at);
          const Vector<T> slope = x > Vector<T>{} ? load(p.dy + at) : Vector<T>{};
          products.parts[part] = fused(slope, x, products.parts[part]);
          sums.parts[part] = fused(slope, weight, sums.parts[part]);
          store(line + at, slope * weight);
        }
      }
      square[i] = joined(products);
      square[kLines + i] = joined(sums);
      line += p.rows;
    }
    T totals[2 * kLines];  // NOLINT(modernize-avoid-c-arrays)
    store(totals, fold_together<kLines>(square, std::make_integer_sequence<int, 2 * kLines>{}));
    __builtin_memcpy(p.weight_gradient + first, totals, sizeof totals / 2);
    __builtin_memcpy(p.bias_gradient + first, totals + kLines, sizeof totals / 2);
  }
}
