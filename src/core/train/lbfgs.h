#pragma once

#include <functional>
#include <vector>

#include "core/base/value.h"
#include "core/kernels/kernels.h"

namespace nnmix {

// Limited-memory BFGS with a line search for the weak Wolfe conditions (Nocedal and Wright, 2006,
// chapters 3 and 7). Its curvature pairs outlast a call, which warms up the next M-step.
template <class T>
class Lbfgs {
 public:
  // Returns the objective at the current weights, and writes its gradient.
  using Function = std::function<double(T* gradient)>;

  Lbfgs(const Value& settings, const Value& state, const Kernels<T>& kernels, Index size);

  // Takes up to `iterations` steps, fewer if none can lower the objective, which it returns.
  double minimize(const Function& function, Buffer<T>& weights, Index iterations);

  Value state() const;

 private:
  struct Pair {
    Buffer<T> step;
    Buffer<T> change;  // in the gradient
    T curvature = 0;   // step . change
    T share = 0;
  };

  T dot(const Buffer<T>& x, const Buffer<T>& y) const {
    return kernels_.dot(x.data(), y.data(), size_);
  }
  void choose_direction();
  bool search_line(const Function& function, Buffer<T>& weights, double& value);
  void remember_step(const Buffer<T>& weights);

  const Kernels<T>& kernels_;
  Index size_;
  Index memory_;
  double tolerance_;
  std::vector<Pair> pairs_;  // oldest first
  Pair spare_;
  Buffer<T> gradient_;
  Buffer<T> direction_;
  Buffer<T> start_;
  Buffer<T> start_gradient_;
};

extern template class Lbfgs<float>;
extern template class Lbfgs<double>;

}  // namespace nnmix
