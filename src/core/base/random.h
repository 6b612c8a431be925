#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <utility>

#include "core/base/value.h"

namespace nnmix {

// A random stream: the xoshiro256++ generator, seeded by SplitMix64 (Blackman and Vigna, 2021).
// It uses integer arithmetic only, so it is the same on every platform.
class Random {
 public:
  // Streams with one seed and different numbers are independent.
  explicit Random(std::int64_t seed, std::uint64_t stream = 0) {
    std::uint64_t counter = scramble(static_cast<std::uint64_t>(seed)) + scramble(~stream) * 3;
    for (std::uint64_t& word : words_) {
      counter += 0x9e3779b97f4a7c15ULL;
      word = scramble(counter);
    }
  }

  static Random from_seed(const Value& seed, std::uint64_t stream = 0) {
    return Random(seed.count(-Value::kLargestCount), stream);
  }

  // The state is stored as 32-bit halves, which doubles hold exactly.
  static Random from_state(const Value& state) {
    const Value::Numbers& halves = state.numbers(8);
    Random random(0);
    for (std::size_t i = 0; i < 8; ++i) {
      if (!(halves[i] >= 0 && halves[i] < 0x1p32)) damaged("the random state is out of range");
      random.words_[i / 2] = random.words_[i / 2] << 32 | static_cast<std::uint64_t>(halves[i]);
    }
    return random;
  }

  Value state() const {
    Value::Numbers halves;
    for (const std::uint64_t word : words_) {
      halves.push_back(static_cast<double>(word >> 32));
      halves.push_back(static_cast<double>(word & 0xffffffffULL));
    }
    return Value(std::move(halves));
  }

  std::uint64_t next() {
    const std::uint64_t result = rotate(words_[0] + words_[3], 23) + words_[0];
    const std::uint64_t shifted = words_[1] << 17;
    words_[2] ^= words_[0];
    words_[3] ^= words_[1];
    words_[1] ^= words_[2];
    words_[0] ^= words_[3];
    words_[2] ^= shifted;
    words_[3] = rotate(words_[3], 45);
    return result;
  }

  // Uniform on the open interval (0, 1).
  double uniform() { return (static_cast<double>(next() >> 12) + 0.5) * 0x1p-52; }

  // The whole part of uniform() * bound, for a bound under 2^32.
  Index below(Index bound) {
    const std::uint64_t draw = next();
    const auto factor = static_cast<std::uint64_t>(bound);
    return static_cast<Index>(((draw >> 32) * factor + ((draw & 0xffffffff) * factor >> 32)) >> 32);
  }

  // A seed for another stream, small enough for a double.
  std::int64_t next_seed() { return static_cast<std::int64_t>(next() >> 34); }

  // The numbers below `count`, in the order that `seed` gives them.
  static void permutation(std::int64_t seed, Row* order, Index count) {
    constexpr Index kRowsInCache = 1 << 16;
    Random random(seed);
    std::iota(order, order + count, 0);
    Index top = count - 1;
    // Far partners are drawn a little ahead, so that they can be fetched meanwhile.
    for (std::array<Row, 64> partners{}; top > kRowsInCache; top -= length(partners)) {
      for (Index i = 0; i < length(partners); ++i) {
        partners[i] = static_cast<Row>(random.below(top - i + 1));
        __builtin_prefetch(order + partners[i]);
      }
      for (Index i = 0; i < length(partners); ++i) std::swap(order[top - i], order[partners[i]]);
    }
    for (; top > 0; --top) std::swap(order[top], order[random.below(top + 1)]);
  }

 private:
  static std::uint64_t rotate(std::uint64_t x, int bits) { return x << bits | x >> (64 - bits); }

  static std::uint64_t scramble(std::uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
    return x ^ x >> 31;
  }

  std::array<std::uint64_t, 4> words_{};
};

}  // namespace nnmix
