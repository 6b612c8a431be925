#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

namespace nnmix::bridge {

// Two lanes of multiply-and-shift mixing. It tells data apart; it is no defence against forgery.
// Stored files hold its results, so it must never change.
class Fingerprint {
 public:
  void add_word(std::uint64_t word) {
    first_ = (first_ ^ word) * 0x9e3779b97f4a7c15ULL;
    first_ ^= first_ >> 32;
    second_ = (second_ + first_) * 0xbf58476d1ce4e5b9ULL;
    second_ ^= second_ >> 29;
  }

  // The last word is padded with zeros.
  void add_bytes(const void* bytes, std::size_t size) {
    const char* next = static_cast<const char*>(bytes);
    std::uint64_t word = 0;
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
      std::memcpy(&word, next, sizeof word);
      add_word(word);
    }
    if (size == 0) return;
    word = 0;
    std::memcpy(&word, next, size);
    add_word(word);
  }

  // Each step is invertible, so a change within any one word always changes this.
  std::uint64_t checksum() const { return first_; }

  std::string hex() {
    add_word(0);
    std::string digits;
    for (const std::uint64_t lane : {first_, second_}) {
      for (int shift = 0; shift < 64; shift += 4) digits += "0123456789abcdef"[lane >> shift & 15];
    }
    return digits;
  }

 private:
  std::uint64_t first_ = 1;
  std::uint64_t second_ = 2;
};

}  // namespace nnmix::bridge
