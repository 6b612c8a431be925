// How libtorch is entered: on one thread, on a checked device, and with its errors made ours.
#pragma once

#include <ATen/core/Tensor.h>
#include <string>

#include "core/network/layer.h"

namespace nnmix::torch_engine {

// Keeps libtorch and the BLAS beneath it on the calling thread, and then puts their settings back,
// since R and other packages share them. A pool that was used before a fork hangs after it.
class OneThread {
 public:
  OneThread();
  ~OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  int openmp_threads_ = 0;
  int mkl_threads_ = 0;
};

// The path of the library that multiplies libtorch's matrices, or "" if that is not known.
std::string blas_library();

// Throws unless this process can use it.
at::Device open_device(const std::string& name);

// Raises the exception that is being handled as an Error, after `context`, without its traceback.
[[noreturn]] void rethrow_as_ours(const std::string& context);

template <class Body>
auto in_torch(Body body) {
  const OneThread one_thread;
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_as_ours("libtorch failed");
  }
}

template <class T>
at::TensorOptions options_for(at::Device device = at::kCPU) {
  return at::TensorOptions().dtype<T>().device(device);
}

// A tensor over memory that someone else owns.
at::Tensor tensor_over(const void* memory, at::IntArrayRef sizes, const at::TensorOptions& options);

// A batch in the process's memory, seen as rows by features.
template <class T>
at::Tensor rows_over(const T* lines, Index features, const Pass<T>& pass) {
  return tensor_over(lines, {features, pass.lanes}, options_for<T>()).narrow(1, 0, pass.rows).t();
}

// `rows`, then the extents of `shape`.
std::vector<std::int64_t> batch_sizes(Index rows, const Shape& shape);

}  // namespace nnmix::torch_engine
