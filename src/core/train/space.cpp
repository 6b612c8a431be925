#include "core/train/space.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace nnmix {
namespace {

template <class T>
class HostSpace : public Space<T> {
 public:
  explicit HostSpace(const Kernels<T>& kernels) : kernels_(kernels) {}

  std::shared_ptr<T> allocate(Index size) const override {
    return {CacheLineAllocator<T>().allocate(size),
            [](T* memory) { CacheLineAllocator<T>().deallocate(memory, 0); }};
  }
  void write(const void* from, T* to, Index size) const override {
    std::memcpy(to, from, size * sizeof(T));
  }
  void read(const T* from, void* to, Index size) const override {
    std::memcpy(to, from, size * sizeof(T));
  }
  void copy(const T* from, T* to, Index size) const override { std::copy_n(from, size, to); }
  void fill(T value, T* x, Index size) const override { std::fill_n(x, size, value); }

  bool all_finite(const T* x, Index size) const override {
    return std::isfinite(dot(x, x, size)) ||
           std::all_of(x, x + size, [](T value) { return std::isfinite(value); });
  }
  T dot(const T* x, const T* y, Index size) const override { return kernels_.dot(x, y, size); }
  void scale(T factor, T* x, Index size) const override { kernels_.affine(factor, 0, x, x, size); }
  void add_scaled(T factor, const T* x, T* y, Index size) const override {
    kernels_.add_scaled(factor, x, y, size);
  }
  void clamp(T limit, T* x, Index size) const override {
    for (Index i = 0; i < size; ++i) x[i] = std::clamp(x[i], -limit, limit);
  }

  double rounded_norm(const T* x, double rounding, T factor, T* gradient,
                      Index size) const override {
    const auto floor = static_cast<T>(rounding * rounding);
    double sum = 0;
    for (Index i = 0; i < size; ++i) {
      const T magnitude = std::sqrt(x[i] * x[i] + floor);
      sum += magnitude - rounding;
      if (gradient != nullptr && magnitude > 0) gradient[i] += factor * x[i] / magnitude;
    }
    return sum;
  }

  void update(const Update<T>& step) const override { kernels_.update(step); }

 private:
  const Kernels<T>& kernels_;
};

}  // namespace

template <class T>
std::unique_ptr<Space<T>> host_space(const Kernels<T>& kernels) {
  return std::make_unique<HostSpace<T>>(kernels);
}

template std::unique_ptr<Space<float>> host_space(const Kernels<float>&);
template std::unique_ptr<Space<double>> host_space(const Kernels<double>&);

}  // namespace nnmix
