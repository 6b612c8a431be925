// Loops over arrays: arithmetic, activations and dropout masks.
#pragma once

template <class T>
void add_scaled(T scale, const T* x, T* y, Index size) {
  Index i = 0;
  NNMIX_UNROLL_LOOP
  for (; i + kWidth<T> <= size; i += kWidth<T>)
    store(y + i, fused(splat(scale), load(x + i), load(y + i)));
  if (const Index left = size - i; left > 0) {
    store_some(y + i, fused(splat(scale), load_some(x + i, left), load_some(y + i, left)), left);
  }
}

template <class T>
void affine(T scale, T shift, const T* x, T* out, Index size) {
  Index i = 0;
  NNMIX_UNROLL_LOOP
  for (; i + kWidth<T> <= size; i += kWidth<T>)
    store(out + i, fused(splat(scale), load(x + i), splat(shift)));
  if (const Index left = size - i; left > 0) {
    store_some(out + i, fused(splat(scale), load_some(x + i, left), splat(shift)), left);
  }
}

template <class T>
void multiply(const T* x, const T* y, T* out, Index size) {
  Index i = 0;
  NNMIX_UNROLL_LOOP
  for (; i + kWidth<T> <= size; i += kWidth<T>) store(out + i, load(x + i) * load(y + i));
  if (const Index left = size - i; left > 0) {
    store_some(out + i, load_some(x + i, left) * load_some(y + i, left), left);
  }
}

template <class T>
void raise_to(const T* x, T* top, Index size) {
  for (Index i = 0; i < size; i += kWidth<T>) {
    const Index left = size - i;
    store_up_to(top + i, at_least(load_up_to(top + i, left), load_up_to(x + i, left)), left);
  }
}

template <class T>
void move_at_top(const T* x, const T* top, T* from, T* to, Index size) {
  for (Index i = 0; i < size; i += kWidth<T>) {
    const Index left = size - i;
    const auto at_top = load_up_to(x + i, left) == load_up_to(top + i, left);
    const Vector<T> amount = load_up_to(from + i, left);
    store_up_to(to + i, load_up_to(to + i, left) + (at_top ? amount : Vector<T>{}), left);
    store_up_to(from + i, at_top ? Vector<T>{} : amount, left);
  }
}

// A vector of flags holds a bit for each lane of kFlagsInWord vectors.
template <class T>
void challenge(const T* x, const T* best, T floor, T* top, Word<T>* flags, Index number,
               Index size) {
  const Index words = flag_words(size);
  for (Index i = 0; i < size; flags += kWidth<T>) {
    Bits<T> won{};
    Bits<T> flag = won + 1;
    for (const Index end = smaller(size, i + kFlagsInWord * kWidth<T>); i < end; i += kWidth<T>) {
      const Vector<T> rival = load(x + i);
      const Vector<T> held = best == nullptr ? splat(floor) : load(best + i);
      won = rival > held ? won | flag : won;
      flag += flag;
      store(top + i, at_least(rival, held));
    }
    store(flags + number * words, won);
    for (Word<T>* earlier = flags; earlier < flags + number * words; earlier += words) {
      store(earlier, load(earlier) & ~won);
    }
  }
}

template <class T>
void where_flagged(const Word<T>* flags, const T* x, T* out, Index size) {
  for (Index i = 0; i < size; flags += kWidth<T>) {
    Bits<T> bits = load(flags);
    for (const Index end = smaller(size, i + kFlagsInWord * kWidth<T>); i < end; i += kWidth<T>) {
      store(out + i, same_bits<Vector<T>>(same_bits<Bits<T>>(load(x + i)) & -(bits & 1)));
      bits >>= 1;
    }
  }
}

template <class T>
void where_positive(const T* test, T* x, Index size) {
  for (Index i = 0; i < size; i += kWidth<T>) {
    const Index left = size - i;
    const auto wanted = load_up_to(test + i, left) > Vector<T>{};
    store_up_to(x + i, wanted ? load_up_to(x + i, left) : Vector<T>{}, left);
  }
}

template <class T>
void convert(const double* x, double center, double factor, T* out, Index size) {
  using Narrow = typename VectorOf<T, kWidth<double> * sizeof(T)>::Type;
  Index i = 0;
  for (; i + kWidth<double> <= size; i += kWidth<double>) {
    const Narrow values = __builtin_convertvector((load(x + i) - center) * factor, Narrow);
    __builtin_memcpy(out + i, &values, sizeof values);
  }
  for (; i < size; ++i) out[i] = static_cast<T>((x[i] - center) * factor);
}

template <class T>
bool all_within(const T* x, T lowest, T highest, Index size) {
  Vector<T> faults{};
  Index i = 0;
  for (; i + kWidth<T> <= size; i += kWidth<T>) {
    const Vector<T> values = load(x + i);
    faults = values >= splat(lowest) ? faults : splat(T(1));
    faults = values <= splat(highest) ? faults : splat(T(1));
  }
  bool within = true;
  for (int lane = 0; lane < kWidth<T>; ++lane) within = within && faults[lane] == 0;
  for (; i < size; ++i) within = within && x[i] >= lowest && x[i] <= highest;
  return within;
}

template <class T>
void exp_each(const T* x, T* out, Index size) {
  for (Index i = 0; i < size; i += kWidth<T>) {
    store_up_to(out + i, vector_exp(load_up_to(x + i, size - i)), size - i);
  }
}

template <class T>
void log_each(const T* x, T* out, Index size) {
  for (Index i = 0; i < size; i += kWidth<T>) {
    store_up_to(out + i, vector_log(load_up_to(x + i, size - i)), size - i);
  }
}

template <Activation Kind, class V, class T = Element<V>>
NNMIX_INLINE V activation(V x, V& slope) {
  const V one = splat(T(1));
  if constexpr (Kind == Activation::relu) {
    slope = x > V{} ? one : V{};
    return at_least(x, V{});
  } else if constexpr (Kind == Activation::leaky_relu) {
    slope = x > V{} ? one : splat(T(0.2));
    return x * slope;
  } else if constexpr (Kind == Activation::elu) {
    const V below = vector_expm1(at_most(x, V{}));
    slope = below + one;
    return x > V{} ? x : below;
  } else if constexpr (Kind == Activation::quick_gelu && kSingle<T>) {
    return vector_quick_gelu(x, slope);
  } else if constexpr (Kind == Activation::gelu || Kind == Activation::quick_gelu) {
    const V bell = vector_exp(x * x * T(-0.5));
    const V cdf = vector_normal_cdf(x, bell);
    slope = fused(x * T(0.3989422804014327), bell, cdf);
    return x * cdf;
  } else if constexpr (Kind == Activation::silu) {
    const V gate = vector_sigmoid(x);
    slope = fused(x * gate, one - gate, gate);
    return x * gate;
  } else if constexpr (Kind == Activation::tanh || Kind == Activation::quick_tanh) {
    const V y = Kind == Activation::tanh ? vector_tanh(x) : vector_quick_tanh(x);
    slope = fused(-y, y, one);
    return y;
  } else if constexpr (Kind == Activation::sigmoid) {
    const V y = vector_sigmoid(x);
    slope = y * (one - y);
    return y;
  } else if constexpr (Kind == Activation::softplus) {
    slope = vector_sigmoid(x);
    return vector_softplus(x);
  } else {
    slope = vector_exp(x);
    return slope;
  }
}

// Steps through the enumeration until it meets `kind`, so that each has a loop of its own.
template <class T, Activation Kind = Activation::relu>
void activate(Activation kind, const T* x, T* out, T* slope, Index size) {
  if constexpr (Kind != Activation::exponential) {
    constexpr auto kNext = static_cast<Activation>(static_cast<int>(Kind) + 1);
    if (kind != Kind) return activate<T, kNext>(kind, x, out, slope, size);
  }
  for (Index i = 0; i < size; i += kWidth<T>) {
    Vector<T> derivative;
    store_up_to(out + i, activation<Kind>(load_up_to(x + i, size - i), derivative), size - i);
    if (slope != nullptr) store_up_to(slope + i, derivative, size - i);
  }
}

// Each stage goes over many lanes before the next begins, or it would wait on the one before.
template <class T>
void softmax(const T* x, Index lines, Index lanes, T* out, T* log_total) {
  constexpr Index kVectors = 8;
  const Index size = lines * lanes;
  for (Index first = 0; first < lanes; first += kVectors * kWidth<T>) {
    const Index end = smaller(first + kVectors * kWidth<T>, lanes);
    Vector<T> tops[kVectors];  // NOLINT(modernize-avoid-c-arrays)
    Vector<T> sums[kVectors];  // NOLINT(modernize-avoid-c-arrays)
    for (Index lane = first, v = 0; lane < end; lane += kWidth<T>, ++v) {
      Vector<T> top = load(x + lane);
      for (Index i = lane + lanes; i < size; i += lanes) top = at_least(top, load(x + i));
      tops[v] = top;
    }
    for (Index lane = first, v = 0; lane < end; lane += kWidth<T>, ++v) {
      Vector<T> sum{};
      for (Index i = lane; i < size; i += lanes) {
        store(out + i, vector_exp(load(x + i) - tops[v]));
        sum += load(out + i);
      }
      sums[v] = sum;
    }
    for (Index lane = first, v = 0; lane < end; lane += kWidth<T>, ++v) {
      const Vector<T> inverse = T(1) / sums[v];
      for (Index i = lane; i < size; i += lanes) store(out + i, load(out + i) * inverse);
      if (log_total != nullptr) store(log_total + lane, tops[v] + vector_log(sums[v]));
    }
  }
}

template <class T>
void huber(const T* x, const T* y, T delta, T factor, Index lines, Index lanes, T* sums,
           T* slopes) {
  for (Index lane = 0; lane < lanes; lane += kWidth<T>) {
    Vector<T> sum{};
    for (Index i = lane; i < lines * lanes; i += lanes) {
      const Vector<T> error = load(x + i) - load(y + i);
      const Vector<T> slope = at_most(at_least(error, splat(-delta)), splat(delta));
      sum = fused(slope * factor, fused(slope, splat(T(-0.5)), error), sum);
      store(slopes + i, slope * factor);
    }
    store(sums + lane, sum);
  }
}

// Hashes each element's position under the key, by rounds of xor-shift and multiplication.
template <class T>
void dropout_mask(std::uint64_t key, double rate, T* mask, Index size) {
  using Words = typename VectorOf<std::uint32_t, 4 * kWidth<T>>::Type;
  using Integers = typename VectorOf<std::int32_t, 4 * kWidth<T>>::Type;
  const Vector<T> threshold = splat(static_cast<T>(static_cast<std::int32_t>(rate * 0x1p24)));
  const Vector<T> kept = splat(static_cast<T>(1 / (1 - rate)));
  Words position{};
  for (int i = 0; i < kWidth<T>; ++i) position[i] = static_cast<std::uint32_t>(key) + i;
  for (Index i = 0; i < size; i += kWidth<T>, position += kWidth<T>) {
    Words hash = position * 0x9e3779b1U;
    hash = (hash ^ hash >> 16 ^ static_cast<std::uint32_t>(key >> 32)) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    const Vector<T> draw = __builtin_convertvector(same_bits<Integers>(hash >> 8), Vector<T>);
    store_up_to(mask + i, draw < threshold ? Vector<T>{} : kept, size - i);
  }
}
