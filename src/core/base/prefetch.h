#pragma once

#include "core/base/types.h"

namespace nnmix {

// Starts a number on its way to the L2 cache. GCC takes a function that only prefetches for one
// that does nothing, and drops the calls to it, unless it holds this empty statement.
inline void fetch_ahead(const void* place) {
  __builtin_prefetch(place, 0, 2);
  asm volatile("");
}

template <class T>
void fetch_ahead(const T* values, Index size) {
  for (Index i = 0; i < size; i += 64 / sizeof(T)) fetch_ahead(values + i);
}

}  // namespace nnmix
