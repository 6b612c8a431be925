#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#ifdef _WIN32
#include <malloc.h>
#endif

#include "core/base/large_pages.h"

namespace nnmix {

using Index = std::ptrdiff_t;
using Row = std::int32_t;
using RowList = std::vector<Row>;

template <class Container>
Index length(const Container& container) {
  return static_cast<Index>(container.size());
}

// A fault that the user can act on. `kind` becomes the R condition's subclass.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, const char* kind = "")
      : std::runtime_error(message), kind_(kind) {}
  const char* kind() const { return kind_; }

 private:
  const char* kind_;
};

// Specifications are checked in R, so one that fails here was edited or corrupted.
[[noreturn]] inline void damaged(const std::string& detail) {
  throw Error("The object is damaged: " + detail + ". Build or load it again.", "damaged");
}

// A batch is held one feature a line, with its rows side by side in "lanes". The lanes are padded
// to a multiple of this, so that element-wise kernels run on whole vectors.
constexpr Index kLaneGroup = 16;

constexpr Index padded(Index count) { return (count + kLaneGroup - 1) / kLaneGroup * kLaneGroup; }

// Not by C++17's aligned `new`, which macOS lacks before 10.14.
inline void* allocate_lines(std::size_t bytes) {
  constexpr std::size_t kLine = 64;
#ifdef _WIN32
  void* memory = _aligned_malloc(bytes, kLine);
  if (memory == nullptr) throw std::bad_alloc();
#else
  void* memory = nullptr;
  if (posix_memalign(&memory, kLine, bytes) != 0) throw std::bad_alloc();
#endif
  prefer_large_pages(memory, bytes);
  return memory;
}

inline void free_lines(void* memory) {
#ifdef _WIN32
  _aligned_free(memory);
#else
  std::free(memory);
#endif
}

template <class T>
struct CacheLineAllocator {
  using value_type = T;

  CacheLineAllocator() = default;
  template <class U>
  explicit CacheLineAllocator(const CacheLineAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_lines(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t /*count*/) { free_lines(memory); }
  bool operator==(const CacheLineAllocator& /*other*/) const { return true; }
  bool operator!=(const CacheLineAllocator& /*other*/) const { return false; }
};

template <class T>
using Buffer = std::vector<T, CacheLineAllocator<T>>;

template <class T>
[[gnu::noinline, gnu::cold]] void grow(Buffer<T>& buffer, Index size) {
  buffer.resize(size);
}

// Workspace grows to the largest batch it has met, so steps after the first allocate nothing.
template <class T>
inline T* workspace(Buffer<T>& buffer, Index size) {
  if (length(buffer) < size) grow(buffer, size);
  return buffer.data();
}

// Fills padded(count) numbers. Runs of a fixed length are vectorised at any level of optimisation.
template <class T>
inline void fill_lanes(T* line, Index count, T value) {
  for (Index done = 0; done < count; done += kLaneGroup) {
    for (Index i = 0; i < kLaneGroup; ++i) line[done + i] = value;
  }
}

}  // namespace nnmix
