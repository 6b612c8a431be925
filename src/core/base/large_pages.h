#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace nnmix {

// Asks for fresh memory to be given in large pages. With small ones, filling a large array is
// mostly page faults, and reading its rows at random mostly misses in the page tables.
inline void prefer_large_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kPage = std::size_t{1} << 21;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(memory) % kPage;
  if (bytes < skipped + kPage) return;
  madvise(static_cast<char*>(memory) + skipped, (bytes - skipped) / kPage * kPage, MADV_HUGEPAGE);
#endif
}

// An empty vector with room for `size`, in such pages.
template <class T>
std::vector<T> roomy_vector(std::size_t size) {
  std::vector<T> values;
  values.reserve(size);
  prefer_large_pages(values.data(), size * sizeof(T));
  return values;
}

}  // namespace nnmix
