// One hidden layer and the narrow linear layer above it, which is all of most experts. Apart, their
// products are too shallow to hide their loads and stores.
#pragma once

// Some units at one cache line of lanes.
template <Activation Kind, int Units, class T>
NNMIX_INLINE void shallow_tile(const Shallow<T>& p, const T* x, Index unit, Index lane, T* y) {
  Tile<Units, kParts, T> tile;
  tile.fill(p.bias + unit);
  tile.add_products(p.kernel + unit * p.inputs,
                    {Units, 0, p.inputs, nullptr, p.inputs, 1, x + lane, p.lanes, nullptr, 0});
  NNMIX_UNROLL
  for (int k = 0; k < Units * kParts; ++k) {
    const Index at = (unit + k / kParts) * p.lanes + lane + Index{k % kParts} * kWidth<T>;
    Vector<T> slope;
    tile.at(k) = activation<Kind>(tile.at(k), slope);
    store(p.values + at, tile.at(k));
    store(p.slopes + at, slope);
  }
  for (Index output = 0; output < p.outputs; ++output, y += p.lanes) {
    Tile<1, kParts, T> sums;
    if (unit == 0) {
      sums.fill(p.output_bias + output);
    } else {
      sums.template read<false>(y + lane, 0, kWidth<T>);
    }
    NNMIX_UNROLL
    for (int k = 0; k < Units * kParts; ++k) {
      const Vector<T> weight = splat(p.output_kernel[output * p.units + unit + k / kParts]);
      sums.at(k % kParts) = fused(weight, tile.at(k), sums.at(k % kParts));
    }
    sums.template write<false>(y + lane, 0, kWidth<T>);
  }
}

// The units from `unit` on, with enough at a time to keep the processor busy.
template <Activation Kind, int Units = 4 / kParts, class T>
void shallow_units(const Shallow<T> p, const T* x, T* y, Index unit) {
  for (; unit + Units <= p.units; unit += Units) {
    for (Index lane = 0; lane < p.lanes; lane += kParts * kWidth<T>) {
      shallow_tile<Kind, Units>(p, x, unit, lane, y);
    }
  }
  if constexpr (Units > 1) shallow_units<Kind, Units / 2>(p, x, y, unit);
}

template <class T>
void shallow_forward(const Shallow<T>& p, const T* x, T* y) {
  if (p.activation == Activation::quick_gelu) return shallow_units<Activation::quick_gelu>(p, x, y, 0);
  shallow_units<Activation::quick_tanh>(p, x, y, 0);
}

template <class T, int Outputs = 1>
void shallow_backward(const Shallow<T>& settings, const T* dy, T* bias_gradient,
                      T* output_gradient) {
  if constexpr (Outputs < kMostShallowOutputs) {
    if (settings.outputs > Outputs) {
      return shallow_backward<T, Outputs + 1>(settings, dy, bias_gradient, output_gradient);
    }
  }
  const Shallow<T> p = settings;
  for (Index unit = 0; unit < p.units; ++unit) {
    const T* values = p.values + unit * p.lanes;
    T* slopes = p.slopes + unit * p.lanes;
    Vector<T> weights[Outputs];             // NOLINT(modernize-avoid-c-arrays)
    PartialSums<T> products[Outputs] = {};  // NOLINT(modernize-avoid-c-arrays)
    PartialSums<T> sums{};
    NNMIX_UNROLL
    for (int o = 0; o < Outputs; ++o) weights[o] = splat(p.output_kernel[o * p.units + unit]);
    for (Index start = 0; start < p.lanes; start += kParts * kWidth<T>) {
      NNMIX_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const Index at = start + Index{part} * kWidth<T>;
        const Vector<T> value = load_once(values + at);
        Vector<T> pull{};
        NNMIX_UNROLL
        for (int o = 0; o < Outputs; ++o) {
          const Vector<T> above = load_once(dy + o * p.lanes + at);
          products[o].parts[part] = fused(above, value, products[o].parts[part]);
          pull = o == 0 ? above * weights[o] : fused(above, weights[o], pull);
        }
        const Vector<T> slope = load_once(slopes + at);
        sums.parts[part] = fused(pull, slope, sums.parts[part]);
        store(slopes + at, pull * slope);
      }
    }
    bias_gradient[unit] = total(sums);
    NNMIX_UNROLL
    for (int o = 0; o < Outputs; ++o) output_gradient[o * p.units + unit] = total(products[o]);
  }
}
