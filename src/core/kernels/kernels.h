#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "core/base/types.h"

namespace nnmix {

// An unsigned integer of the same width as T, for work on the bits.
template <class T>
using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

// The words that hold a flag for each of `size` numbers.
constexpr Index kFlagsInWord = 32;
constexpr Index flag_words(Index size) { return padded((size + kFlagsInWord - 1) / kFlagsInWord); }

// In single precision the quick ones are within 3e-6 of their namesakes, and take half the work.
enum class Activation {
  relu,
  leaky_relu,
  elu,
  gelu,
  quick_gelu,
  silu,
  tanh,
  quick_tanh,
  sigmoid,
  softplus,
  exponential
};

// C = A B, plus either what C held or one bias for each row. A may have any strides. Each line of
// B must be readable up to a multiple of kLaneGroup columns. Every element is summed in the order
// of `depth`, so the result does not depend on tiling or on the width of the vectors.
template <class T>
struct Product {
  Index rows, columns, depth;
  const T* a;
  Index a_row_stride, a_depth_stride;
  const T* b;
  Index b_stride;
  T* c;
  Index c_stride;
  const T* bias = nullptr;
  bool accumulate = false;
  bool rectify = false;  // whether to apply ReLU to the result
};

// The longest lines that cross_products() takes. A few dozen of them fit the L1 cache.
constexpr Index kCrossLanes = 128;

// The length of the lines of a SparseProduct's B.
template <class T>
constexpr Index kSparseColumns = 256 / sizeof(T);

// C = A B, where row i of A is zero but at the `places` from starts[i] to starts[i + 1]. For a
// finite B, the sums are those of Product.
template <class T>
struct SparseProduct {
  Index rows, columns;
  const T* a;
  Index a_stride;
  const Index* starts;
  const std::uint16_t* places;
  const T* b;
  T* c;
  Index c_stride;
};

// C[i, j] is (or gains) the dot product of line i of A and line j of B. The lines lie `lanes`
// apart, a multiple of kLaneGroup. This beats Product when C is narrow.
template <class T>
struct Dots {
  Index a_lines, b_lines, lanes;
  const T* a;
  const T* b;
  T* c;
  Index c_stride;
  bool accumulate = false;
};

// out[j * out_stride + i] is element j of line i, for `count` lines of `size`, and zero for further
// i up to `width`. Line i starts at lines + i * stride, or at lines + picks[i] * stride.
template <class T>
struct Transpose {
  Index count, size;
  const T* lines;
  Index stride;
  T* out;
  Index out_stride, width;
  const Row* picks = nullptr;
};

// The whole way back through a small dense layer and the ReLU before it. `values` holds the layer's
// inputs, a multiple of kLaneGroup for each row, and is overwritten with the gradient before the
// ReLU. The sums of that over the rows go to `bias_gradient`, for the layer below.
template <class T>
struct Backward {
  Index rows, inputs, outputs;
  const T* dy;
  Index dy_row_stride, dy_output_stride;
  const T* weights;
  T* weight_gradient;
  T* values;
  T* bias_gradient;
};

// Hidden `units` with a quick activation, under a linear layer. Each kernel has a run of weights
// for each of its layer's outputs. `lanes` is a multiple of kLaneGroup.
template <class T>
struct Shallow {
  Activation activation;
  Index lanes, inputs, units, outputs;
  const T* kernel;
  const T* bias;
  const T* output_kernel;
  const T* output_bias;
  T* values;
  T* slopes;  // backwards, these become the gradient before the activation
};
constexpr Index kMostShallowOutputs = 4;

// The starts of runs of numbers that will soon be read.
template <class T>
struct Upcoming {
  const T* const* runs = nullptr;
  Index count = 0;
};

enum class UpdateRule { sgd, rmsprop, adam, adagrad };

// One optimiser step on `lines` runs of weights, `stride` apart. The gradient's lines are only
// padded(size) apart. Slots that the rule does not use are null.
template <class T>
struct Update {
  UpdateRule rule;
  Index size, lines, stride;
  T* weights;
  const T* gradient;
  T* momentum;
  T* square;  // running mean or sum of squared gradients
  T* extra;   // AMSGrad's maximum, or centred RMSprop's mean gradient
  T rate, shrink, epsilon;
  T momentum_decay, momentum_gain, square_decay, square_gain;
  bool nesterov;
};

// The loops that take the time, compiled once for each instruction set. Sizes are free unless a
// comment says otherwise, and an output may be the same array as an input.
template <class T>
struct Kernels {
  Index panel_columns;  // product() is fastest on a B whose lines are this long
  void (*product)(const Product<T>&);
  void (*sparse_product)(const SparseProduct<T>&);
  void (*dots)(const Dots<T>&);
  void (*transpose)(const Transpose<T>&);
  void (*backward)(const Backward<T>&);  // each row of the values in one piece
  // For one output, with the values and `dy` in lines of `rows` lanes, a multiple of kLaneGroup.
  void (*backward_from_one)(const Backward<T>&);
  void (*shallow_forward)(const Shallow<T>&, const T* x, T* y);
  // Sets the gradients of the units' biases and of the output kernel.
  void (*shallow_backward)(const Shallow<T>&, const T* dy, T* bias_gradient, T* output_gradient);
  // sums[i] is the sum of line i; `lanes` is a multiple of kLaneGroup.
  void (*sum_lines)(const T* lines, Index count, Index lanes, T* sums);
  // sums[i * count + j] gains the sum of weights * lines[i] * lines[j], for every j <= i. `lanes`
  // is a multiple of kLaneGroup, up to kCrossLanes. Meanwhile it fetches runs of that length from
  // the end of `upcoming`, as many as it has time for, and takes them off.
  void (*cross_products)(const T* const* lines, Index count, const T* weights, Index lanes, T* sums,
                         Upcoming<T>& upcoming);
  T (*dot)(const T* x, const T* y, Index size);
  void (*add_scaled)(T scale, const T* x, T* y, Index size);  // y += scale * x
  void (*affine)(T scale, T shift, const T* x, T* out, Index size);
  void (*multiply)(const T* x, const T* y, T* out, Index size);
  void (*raise_to)(const T* x, T* top, Index size);  // top = max(top, x)
  // Where x equals `top`, moves `from` into `to`: adds it there and clears it here.
  void (*move_at_top)(const T* x, const T* top, T* from, T* to, Index size);
  // A round of a contest, on a multiple of kLaneGroup: top = max(x, best), where a null `best` is
  // `floor`. `flags` has flag_words(size) for each round, and is left marking where each leads.
  void (*challenge)(const T* x, const T* best, T floor, T* top, Word<T>* flags, Index round,
                    Index size);
  void (*where_flagged)(const Word<T>* flags, const T* x, T* out, Index size);  // else 0
  void (*where_positive)(const T* test, T* x, Index size);                      // else 0
  // out = (x - center) * factor, worked out in double precision.
  void (*convert)(const double* x, double center, double factor, T* out, Index size);
  bool (*all_within)(const T* x, T lowest, T highest, Index size);  // false for NaN
  void (*exp)(const T* x, T* out, Index size);
  void (*log)(const T* x, T* out, Index size);
  // Also writes the derivative, unless `slope` is null.
  void (*activate)(Activation, const T* x, T* out, T* slope, Index size);
  // Across the lines of each lane. `log_total` (or null) gets the log of the normalising sum.
  void (*softmax)(const T* x, Index lines, Index lanes, T* out, T* log_total);
  // `factor` times Huber's loss of x - y: its sum across the lines of each lane, and its slopes.
  void (*huber)(const T* x, const T* y, T delta, T factor, Index lines, Index lanes, T* sums,
                T* slopes);
  // 0 with probability `rate`, else 1 / (1 - rate). Element i depends on `key` and i alone.
  void (*dropout_mask)(std::uint64_t key, double rate, T* mask, Index size);
  void (*update)(const Update<T>&);
};

struct KernelSet {
  const char* name;
  Kernels<float> for_float;
  Kernels<double> for_double;

  template <class T>
  const Kernels<T>& get() const {
    if constexpr (std::is_same_v<T, float>) {
      return for_float;
    } else {
      return for_double;
    }
  }
};

#if defined(__x86_64__)
#define NNMIX_X86_KERNELS
extern const KernelSet kAvx512Kernels;
extern const KernelSet kAvx2Kernels;
#endif
extern const KernelSet kPortableKernels;

// The sets that this processor can run, fastest first.
std::vector<const KernelSet*> available_kernels();

// Throws if there is no such set or this processor cannot run it.
const KernelSet& find_kernels(const std::string& name);

}  // namespace nnmix
