#pragma once

#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/base/value.h"

namespace nnmix {

// One of a network's weight arrays. All lie end to end in one vector, in Keras's order and each in
// R's column-major layout, so that the vector equals unlist(get_weights()).
struct WeightBlock {
  enum class Role { kernel, shortcut, other };

  Index offset = 0;
  Index size = 0;
  Index fan_in = 1;
  Index fan_out = 1;
  Role role = Role::other;
  std::string initializer;
  double l1 = 0;
  double l2 = 0;
  bool trainable = true;
  bool given = false;  // whether it starts from values that its layer brings
};

class WeightLayout {
 public:
  // Reads `<name>_initializer`, `<name>_regularizer` and `trainable` from the layer's
  // specification. Returns the block's offset.
  Index add(const Value& layer, const std::string& name, WeightBlock block);

  Index size() const { return size_; }
  const std::vector<WeightBlock>& blocks() const { return blocks_; }

  std::vector<double> draw_initial_weights(Random& random) const;

 private:
  std::vector<WeightBlock> blocks_;
  Index size_ = 0;
};

// a * b, refusing sizes that no machine could hold.
inline Index checked_product(Index a, Index b) {
  if (static_cast<double>(a) * static_cast<double>(b) > 0x1p31) {
    throw Error("A layer is too large: it would hold more than 2^31 numbers.");
  }
  return a * b;
}

}  // namespace nnmix
