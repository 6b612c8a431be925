#include "core/network/parameters.h"

#include <algorithm>
#include <cmath>

#include "core/kernels/scalar.h"

namespace nnmix {
namespace {

// The standard deviation of a standard normal cut off at two.
constexpr double kTruncatedSpread = 0.87962566103423978;

double truncated_normal(Random& random) {
  double draw = 0;
  do {
    draw = scalar::standard_normal(random);
  } while (std::abs(draw) > 2);
  return draw;
}

// Gram-Schmidt on normal draws, along the shorter side of the fan_in by outputs matrix.
void draw_orthogonal(const WeightBlock& block, Random& random, double* weights) {
  const Index outputs = block.size / block.fan_in;
  const bool by_output = outputs <= block.fan_in;
  const Index vectors = by_output ? outputs : block.fan_in;
  const Index size = block.size / vectors;
  const auto at = [&](Index vector, Index i) -> double& {
    return weights[by_output ? vector * size + i : i * vectors + vector];
  };
  for (Index v = 0; v < vectors; ++v) {
    for (Index i = 0; i < size; ++i) at(v, i) = scalar::standard_normal(random);
    for (Index earlier = 0; earlier <= v; ++earlier) {
      double overlap = 0;
      for (Index i = 0; i < size; ++i) overlap += at(v, i) * at(earlier, i);
      for (Index i = 0; i < size; ++i) {
        at(v, i) =
            earlier < v ? at(v, i) - overlap * at(earlier, i) : at(v, i) / std::sqrt(overlap);
      }
    }
  }
}

void draw_block(const WeightBlock& block, Random& random, double* weights) {
  const std::string& name = block.initializer;
  const auto fill = [&](auto draw) { std::generate_n(weights, block.size, draw); };
  const auto uniform = [&](double limit) {
    fill([&] { return limit * (2 * random.uniform() - 1); });
  };
  const auto truncated = [&](double scale) {
    fill([&] { return scale * truncated_normal(random); });
  };
  if (name == "zeros" || name == "ones") {
    return void(std::fill_n(weights, block.size, name == "ones" ? 1 : 0));
  }
  if (name == "random_uniform") return uniform(0.05);
  if (name == "truncated_normal") return truncated(0.05);
  if (name == "random_normal") return fill([&] { return 0.05 * scalar::standard_normal(random); });
  if (name == "orthogonal") return draw_orthogonal(block, random, weights);

  const auto fan_in = static_cast<double>(block.fan_in);
  const std::string scheme = name.substr(0, name.find('_'));
  double variance = 1 / fan_in;
  if (scheme == "he") {
    variance = 2 / fan_in;
  } else if (scheme == "glorot") {
    variance = 2 / (fan_in + static_cast<double>(block.fan_out));
  } else if (scheme != "lecun") {
    damaged("there is no initialiser \"" + name + "\"");
  }
  if (name == scheme + "_uniform") return uniform(std::sqrt(3 * variance));
  truncated(std::sqrt(variance) / kTruncatedSpread);
}

}  // namespace

Index WeightLayout::add(const Value& layer, const std::string& name, WeightBlock block) {
  const Value& initializer = layer[name + "_initializer"];
  const Value& regularizer = layer[name + "_regularizer"];
  if (!initializer.is_null()) block.initializer = initializer.text();
  block.l1 = regularizer["l1"].number_or(0);
  block.l2 = regularizer["l2"].number_or(0);
  block.trainable = block.trainable && layer["trainable"].number_or(1) != 0;
  block.offset = size_;
  size_ += block.size;
  blocks_.push_back(std::move(block));
  return blocks_.back().offset;
}

std::vector<double> WeightLayout::draw_initial_weights(Random& random) const {
  std::vector<double> weights(size_);
  for (const WeightBlock& block : blocks_) draw_block(block, random, weights.data() + block.offset);
  return weights;
}

}  // namespace nnmix
