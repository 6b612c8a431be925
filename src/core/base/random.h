#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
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

  Index below(Index bound) { return static_cast<Index>(uniform() * static_cast<double>(bound)); }

  // A seed for another stream, small enough for a double.
  std::int64_t next_seed() { return static_cast<std::int64_t>(next() >> 34); }

  template <class Container>
  void shuffle(Container& items) {
    // The partners are drawn a little ahead, so that a long list's can be fetched meanwhile.
    std::array<Index, 64> partners{};
    for (Index top = length(items) - 1; top > 0; top -= length(partners)) {
      const Index count = std::min(top, length(partners));
      for (Index i = 0; i < count; ++i)
        __builtin_prefetch(&items[partners[i] = below(top - i + 1)]);
      for (Index i = 0; i < count; ++i) std::swap(items[top - i], items[partners[i]]);
    }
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
