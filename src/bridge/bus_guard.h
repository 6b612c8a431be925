// Reading a mapped file beyond its end raises SIGBUS, which kills R, or hangs it if the reader is
// another thread. A guarded mapping turns to zeros instead. The signal's handler is ours only while
// some mapping is guarded. Not for Windows, where a mapped file cannot be shortened.
#pragma once

#include <cstddef>

namespace nnmix::bridge {

// Both are for R's thread.
void guard_mapping(char* start, std::size_t size);
void release_mapping(const char* start);

}  // namespace nnmix::bridge
