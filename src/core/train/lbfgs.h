#pragma once

#include <functional>
#include <vector>

#include "core/train/space.h"

namespace nnmix {

// Limited-memory BFGS with a line search for the weak Wolfe conditions (Nocedal and Wright, 2006,
// chapters 3 and 7). Its curvature pairs outlast a call, which warms up the next M-step.
template <class T>
class Lbfgs {
 public:
  // Returns the objective at the current weights, and writes its gradient.
  using Function = std::function<double(T* gradient)>;

  Lbfgs(const Value& settings, const Value& state, const Space<T>& space, Index size);

  // Takes up to `iterations` steps, fewer if none can lower the objective, which it returns.
  double minimize(const Function& function, Array<T>& weights, Index iterations);

  Value state() const;

 private:
  struct Pair {
    Array<T> step;
    Array<T> change;  // in the gradient
    T curvature = 0;  // step . change
    T share = 0;
  };

  T dot(const Array<T>& x, const Array<T>& y) const {
    return space_.dot(x.data(), y.data(), size_);
  }
  void choose_direction();
  bool search_line(const Function& function, Array<T>& weights, double& value);
  void remember_step(const Array<T>& weights);

  const Space<T>& space_;
  Index size_;
  Index memory_;
  double tolerance_;
  std::vector<Pair> pairs_;  // oldest first
  Pair spare_;
  Array<T> gradient_;
  Array<T> direction_;
  Array<T> start_;
  Array<T> start_gradient_;
};

extern template class Lbfgs<float>;
extern template class Lbfgs<double>;

}  // namespace nnmix
