// Elementary functions on vectors, accurate to a few units in the last place.
#pragma once

template <class T>
constexpr bool kSingle = sizeof(T) == 4;
template <class T>
constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T>
constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
// Adding this to a small whole number leaves that number in the lowest bits.
template <class T>
constexpr T kRounder = T(1.5) * T(std::uint64_t{1} << kFractionBits<T>);

// log(2) in two parts, of which the first times any exponent is exact.
constexpr double kLogTwoHigh = 355.0 / 512;
constexpr double kLogTwoLow = -2.1219444005469058277e-4;

// A lane's value, wherever in the array it lies: the last vector of an array may be partial.
template <class T>
NNMIX_INLINE Vector<T> load_up_to(const T* x, Index left) {
  return left >= kWidth<T> ? load(x) : load_some(x, left);
}

template <class T>
NNMIX_INLINE void store_up_to(T* x, Vector<T> v, Index left) {
  if (left >= kWidth<T>) {
    store(x, v);
  } else {
    store_some(x, v, left);
  }
}

template <class V>
NNMIX_INLINE V magnitude(V x) {
  return at_least(x, -x);
}

constexpr double inverse_factorial(int n) { return n <= 1 ? 1 : inverse_factorial(n - 1) / n; }

// The sum of r^(n - From) / n! for n from `From` to the last that the precision needs.
template <int From, class V, class T = Element<V>>
NNMIX_INLINE V taylor_tail(V r) {
  constexpr T kTerm = static_cast<T>(inverse_factorial(From));
  if constexpr (From == (kSingle<T> ? 7 : 13)) {
    return splat(kTerm);
  } else {
    return fused(taylor_tail<From + 1>(r), r, splat(kTerm));
  }
}

// Writes exp(x) as power * (1 + result), where `power` is a power of two.
template <class V, class T = Element<V>>
NNMIX_INLINE V reduce_exp(V x, V& power) {
  const V shifted = fused(x, splat(T(1.4426950408889634)), splat(kRounder<T>));
  const V n = shifted - kRounder<T>;
  const V r = fused(n, splat(T(-kLogTwoLow)), fused(n, splat(T(-kLogTwoHigh)), x));
  power = same_bits<V>((same_bits<Bits<T>>(shifted) + kExponentBias<T>) << kFractionBits<T>);
  return fused(taylor_tail<2>(r), r * r, r);
}

template <class V, class T = Element<V>>
NNMIX_INLINE V vector_exp(V x) {
  // At these bounds the power's exponent field is all zeros or all ones: zero or infinity.
  const V lowest = splat(T(-kExponentBias<T> * 0.6931471805599453));
  const V highest = splat(T((kExponentBias<T> + 1) * 0.6931471805599453));
  V power;
  const V fraction = reduce_exp(at_most(at_least(x, lowest), highest), power);
  return power * (fraction + T(1));
}

// exp(x) - 1, for x <= 0.
template <class V, class T = Element<V>>
NNMIX_INLINE V vector_expm1(V x) {
  V power;
  const V fraction = reduce_exp(at_least(x, splat(T(-60))), power);
  return fused(power, fraction, power - T(1));
}

// 1 / sqrt(x), finite at zero, as `guess` times the result. Halving the exponent's bits gives the
// guess within 4%, and a polynomial fitted to 1 / sqrt(1 - miss) on that range corrects it. That is
// several times as fast as the processor's root and division, and its own estimate differs from
// one maker to another.
template <class V, class T = Element<V>>
NNMIX_INLINE V inverse_root_factor(V x, V& guess) {
  constexpr auto kStart = static_cast<Word<T>>(kSingle<T> ? 0x5f375a86 : 0x5fe6eb50c7b537a9);
  guess = same_bits<V>(kStart - (same_bits<Bits<T>>(x) >> 1));
  const V miss = fused(-(x * guess), guess, splat(T(1)));
  V factor =
      kSingle<T> ? splat(T(0.27377287)) : fused(miss, splat(T(0.24648915)), splat(T(0.27502009)));
  factor = fused(factor, miss, splat(T(kSingle<T> ? 0.31393824 : 0.3125024646)));
  factor = fused(factor, miss, splat(T(kSingle<T> ? 0.37500193 : 0.3749972320)));
  factor = fused(factor, miss, splat(T(kSingle<T> ? 0.49999832 : 0.4999999962)));
  factor = fused(factor, miss, splat(T(kSingle<T> ? 1 : 1.0000000007)));
  if constexpr (kSingle<T>) return factor;
  guess *= factor;  // one Newton step squares the error
  return fused(x * T(-0.5) * guess, guess, splat(T(1.5)));
}

// With x = 2^n m and m within a factor of sqrt(2) of 1, log(m) = 2 atanh((m - 1) / (m + 1)).
template <class V, class T = Element<V>>
NNMIX_INLINE V vector_log(V x) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  const Bits<T> low = same_bits<Bits<T>>(splat(T(0.7071067811865476)));
  const Bits<T> moved = same_bits<Bits<T>>(x) + (same_bits<Bits<T>>(splat(T(1))) - low);
  const V n = same_bits<V>((moved >> kFractionBits<T>)+same_bits<Bits<T>>(splat(kRounder<T>))) -
              (kRounder<T> + kExponentBias<T>);
  const V m = same_bits<V>((moved & ((Word<T>{1} << kFractionBits<T>)-1)) + low);
  const V s = (m - T(1)) / (m + T(1));
  const V square = s * s;
  V series{};
  NNMIX_UNROLL
  for (int term = kSingle<T> ? 4 : 10; term >= 0; --term) {
    series = fused(series, square, splat(T(2.0 / (2 * term + 1))));
  }
  const V result = fused(n, splat(T(kLogTwoHigh)), fused(s, series, n * T(kLogTwoLow)));
  const V special = x == V{} ? splat(-kInfinity) : splat(kNan);
  return x > V{} ? (x < splat(kInfinity) ? result : x) : special;
}

template <class V, class T = Element<V>>
NNMIX_INLINE V vector_tanh(V x) {
  const V e = vector_expm1(magnitude(x) * T(-2));
  const V negative = e / (e + T(2));
  return x < V{} ? negative : -negative;
}

// The polynomial in u with these coefficients, lowest first.
template <class V, class... Higher>
NNMIX_INLINE V polynomial(V u, double lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(Element<V>(lowest));
  } else {
    return fused(polynomial(u, higher...), u, splat(Element<V>(lowest)));
  }
}

// The ratio of cubics with the least relative error up to 6.8, beyond which it stays as it is.
template <class V, class T = Element<V>>
NNMIX_INLINE V vector_quick_tanh(V x) {
  if constexpr (!kSingle<T>) return vector_tanh(x);
  x = at_most(at_least(x, splat(T(-6.8))), splat(T(6.8)));
  return x * polynomial(x * x, 1, 0.123542675, 0.00232190021, 4.13306598e-06) /
         polynomial(x * x, 1, 0.45687172, 0.021285725, 0.00014712509);
}

// The normal tail is half a polynomial to the power -16 (Abramowitz and Stegun, 1964, 26.2.19).
template <class V, class T = Element<V>>
NNMIX_INLINE V vector_quick_gelu(V x, V& slope) {
  constexpr double kD[] = {0.0498673470, 0.0211410061, 0.0032776263,  // NOLINT(*-c-arrays)
                           0.0000380036, 0.0000488906, 0.0000053830};
  const V z = at_most(magnitude(x), splat(T(12)));
  const V inverse = T(1) / polynomial(z, 1, kD[0], kD[1], kD[2], kD[3], kD[4], kD[5]);
  V power = inverse;
  NNMIX_UNROLL
  for (int squarings = 0; squarings < 4; ++squarings) power *= power;
  const V rate =
      polynomial(z, 8 * kD[0], 16 * kD[1], 24 * kD[2], 32 * kD[3], 40 * kD[4], 48 * kD[5]);
  const V below = power * fused(-(z * inverse), rate, splat(T(0.5)));  // the slope at -z
  slope = x < V{} ? below : T(1) - below;
  return fused(z * T(-0.5), power, at_least(x, V{}));
}

template <class V, class T = Element<V>>
NNMIX_INLINE V vector_sigmoid(V x) {
  return T(1) / (T(1) + vector_exp(-x));
}

template <class V, class T = Element<V>>
NNMIX_INLINE V vector_softplus(V x) {
  const V e = vector_exp(-magnitude(x));
  const V sum = e + T(1);
  // The quotient restores what rounding took from 1 + e.
  return at_least(x, V{}) + (vector_log(sum) + (e - (sum - T(1))) / sum);
}

// Chebyshev coefficients of exp(z^2 / 2) P(Z > z) in t = (z - 4) / (z + 4), for z >= 0.
// NOLINTNEXTLINE(modernize-avoid-c-arrays)
constexpr double kNormalTail[] = {
    0.1682882016232327,      -0.22915709990540908,   0.07778835509065742,   -0.020384686418274105,
    0.003918137045458075,    -0.0004666606283379171, 6.287520132139339e-06, 8.58398579912788e-06,
    -1.0167576108636199e-06, -1.397526759521329e-07, 3.669280791486882e-08, 2.8041788924924713e-09,
    -1.2584224132220847e-09, -8.950222407260244e-11, 4.536086530984231e-11, 4.474287656506267e-12,
    -1.671687905185684e-12,  -2.683781469553837e-13, 5.721760333130976e-14, 1.621048267715444e-14,
    -1.3744940820337785e-15, -9.10143893328047e-16};

// The standard normal distribution function, given `bell` = exp(-x^2 / 2).
template <class V, class T = Element<V>>
NNMIX_INLINE V vector_normal_cdf(V x, V bell) {
  const V t = T(1) - T(8) / (magnitude(x) + T(4));
  V current{};
  V previous{};
  NNMIX_UNROLL
  for (int term = kSingle<T> ? 10 : 21; term > 0; --term) {
    const V next = fused(t + t, current, T(kNormalTail[term]) - previous);
    previous = current;
    current = next;
  }
  const V tail = fused(t, current, T(kNormalTail[0]) - previous);
  return x < V{} ? bell * tail : fused(-bell, tail, splat(T(1)));
}
