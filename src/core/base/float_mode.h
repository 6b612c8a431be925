#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace nnmix {

// Sets the thread's floating-point mode, and puts the old one back when it goes out of scope.
// The core works with denormal numbers flushed to zero: optimiser moments decay into that range,
// where arithmetic can be a hundred times as slow.
class FloatMode {
 public:
  enum class Denormals { flush, keep };

  explicit FloatMode(Denormals denormals = Denormals::flush) : saved_(read()) {
    write(denormals == Denormals::flush ? saved_ | kFlushBits : saved_ & ~kFlushBits);
  }
  ~FloatMode() { write(saved_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kFlushBits = 0x8040;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlushBits = std::uint64_t{1} << 24;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr std::uint64_t kFlushBits = 0;
  static std::uint64_t read() { return 0; }
  static void write(std::uint64_t /*mode*/) {}
#endif

  std::uint64_t saved_;
};

}  // namespace nnmix
