#pragma once

#include <memory>

#include "core/base/value.h"
#include "core/kernels/kernels.h"

namespace nnmix {

// Where a network's weights, gradients and optimiser state lie, and the arithmetic on them. It may
// be a GPU's memory, so a T* here can be offset and passed back, but never read.
template <class T>
class Space {
 public:
  virtual ~Space() = default;

  virtual std::shared_ptr<T> allocate(Index size) const = 0;
  // From and to the process's own memory.
  virtual void write(const void* from, T* to, Index size) const = 0;
  virtual void read(const T* from, void* to, Index size) const = 0;
  virtual void copy(const T* from, T* to, Index size) const = 0;
  virtual void fill(T value, T* x, Index size) const = 0;

  virtual bool all_finite(const T* x, Index size) const = 0;
  virtual T dot(const T* x, const T* y, Index size) const = 0;
  virtual void scale(T factor, T* x, Index size) const = 0;
  virtual void add_scaled(T factor, const T* x, T* y, Index size) const = 0;  // y += factor * x
  virtual void clamp(T limit, T* x, Index size) const = 0;
  // The sum of sqrt(x^2 + rounding^2) - rounding. Adds `factor` times its gradient, unless null.
  virtual double rounded_norm(const T* x, double rounding, T factor, T* gradient,
                              Index size) const = 0;
  virtual void update(const Update<T>& step) const = 0;
};

// The process's own memory, worked on by the kernels.
template <class T>
std::unique_ptr<Space<T>> host_space(const Kernels<T>& kernels);

// Numbers in a space, which must outlive them. A default one is empty, and its data() is null.
template <class T>
class Array {
 public:
  Array() = default;
  Array(const Space<T>& space, Index size, T value = 0)
      : space_(&space), size_(size), memory_(space.allocate(size)) {
    space.fill(value, data(), size);
  }
  Array(const Space<T>& space, Index size, const Value& numbers) : Array(space, size) {
    write(numbers);
  }
  Array(Array&&) noexcept = default;
  Array& operator=(Array&&) noexcept = default;

  bool empty() const { return memory_ == nullptr; }
  T* data() { return memory_.get(); }
  const T* data() const { return memory_.get(); }

  void copy_from(const Array& other) { space_->copy(other.data(), data(), size_); }

  // A value is numbers or, when `packed`, the array's own bytes, which are quicker to send.
  void write(const Value& value) {
    if (value.is_raw()) {
      if (value.bytes().size() != size_ * sizeof(T)) damaged("a part has the wrong length");
      return space_->write(value.bytes().data(), data(), size_);
    }
    const Value::Numbers& numbers = value.numbers(size_);
    space_->write(std::vector<T>(numbers.begin(), numbers.end()).data(), data(), size_);
  }
  Value read(bool packed = false) const {
    if (packed) {
      std::string bytes(size_ * sizeof(T), 0);
      space_->read(data(), bytes.data(), size_);
      return Value::raw(std::move(bytes));
    }
    std::vector<T> numbers(size_);
    space_->read(data(), numbers.data(), size_);
    return Value::of(numbers);
  }

 private:
  const Space<T>* space_ = nullptr;
  Index size_ = 0;
  std::shared_ptr<T> memory_;
};

}  // namespace nnmix
