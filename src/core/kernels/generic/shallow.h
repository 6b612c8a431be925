// One hidden layer and the narrow linear layer above it, which is all of most experts. As a matrix
// product, the upper layer would be too narrow to hide its loads and stores.
#pragma once

// Activates the units, and adds each to the outputs while it is in a register.
template <Activation Kind, int Outputs = 1, class T>
void activate_into(const Shallow<T> p, T* y) {
  if constexpr (Outputs < kMostShallowOutputs) {
    if (p.outputs > Outputs) return activate_into<Kind, Outputs + 1>(p, y);
  }
  for (Index at = 0; at < Outputs * p.lanes; at += p.lanes) {
    const Vector<T> bias = splat(p.output_bias[at / p.lanes]);
    for (Index lane = 0; lane < p.lanes; lane += kWidth<T>) store(y + at + lane, bias);
  }
  for (Index unit = 0; unit < p.units; ++unit) {
    T* values = p.values + unit * p.lanes;
    T* slopes = p.slopes + unit * p.lanes;
    Vector<T> weights[Outputs];  // NOLINT(modernize-avoid-c-arrays)
    NNMIX_UNROLL
    for (int o = 0; o < Outputs; ++o) weights[o] = splat(p.output_kernel[o * p.units + unit]);
    for (Index lane = 0; lane < p.lanes; lane += kWidth<T>) {
      Vector<T> slope;
      const Vector<T> value = activation<Kind>(load(values + lane), slope);
      store(values + lane, value);
      store(slopes + lane, slope);
      NNMIX_UNROLL
      for (int o = 0; o < Outputs; ++o) {
        T* sum = y + o * p.lanes + lane;
        store(sum, fused(weights[o], value, load(sum)));
      }
    }
  }
}

template <class T>
void shallow_forward(const Shallow<T>& p, const T* x, T* y) {
  product<T>(
      {p.units, p.lanes, p.inputs, p.kernel, p.inputs, 1, x, p.lanes, p.values, p.lanes, p.bias});
  if (p.activation == Activation::quick_gelu) return activate_into<Activation::quick_gelu>(p, y);
  activate_into<Activation::quick_tanh>(p, y);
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
