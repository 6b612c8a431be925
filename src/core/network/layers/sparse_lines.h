#pragma once

#include <cstdint>
#include <cstring>

#include "core/kernels/kernels.h"

namespace nnmix {

// Where the lines of a batch are not zero, for a SparseProduct.
class SparseLines {
 public:
  // Whether under a third are, which pays. It gives up as soon as that looks unlikely.
  template <class T>
  bool read(const T* values, Index lines, Index rows, Index lanes) {
    constexpr Index kMostRows = 512;  // beyond which a panel leaves the nearer caches
    constexpr Index kGraceLines = 4;
    if (rows > kMostRows) return false;
    Index* starts = workspace(starts_, lines + 1);
    std::uint16_t* places = workspace(places_, (lines / 3 + kGraceLines + 1) * rows);
    Index count = 0;
    for (Index line = 0; line < lines; ++line, values += lanes) {
      starts[line] = count;
#pragma GCC unroll 4
      for (Index i = 0; i < rows; ++i) {
        Word<T> bits = 0;
        std::memcpy(&bits, values + i, sizeof bits);
        places[count] = static_cast<std::uint16_t>(i);
        count += bits << 1 != 0 ? 1 : 0;  // whatever the sign
      }
      if (count > (line / 3 + kGraceLines) * rows) return false;
    }
    starts[lines] = count;
    return true;
  }

  const Index* starts() const { return starts_.data(); }
  const std::uint16_t* places() const { return places_.data(); }

 private:
  Buffer<Index> starts_;
  Buffer<std::uint16_t> places_;
};

}  // namespace nnmix
