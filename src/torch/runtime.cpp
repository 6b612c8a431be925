#include "torch/runtime.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <dlfcn.h>
#include <torch/version.h>
#include <unistd.h>
#include <atomic>
#include <mutex>

namespace nnmix::torch_engine {
namespace {

// Looks among the libraries that this one depends on, whichever they turned out to be.
template <class Function>
Function* find_function(const char* name) {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&blas_library), &own);
  void* library = dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(library == nullptr ? nullptr : dlsym(library, name));
}

// OpenMP and MKL have a count for each thread. OpenBLAS has one for the process, which is held at
// one while any thread is inside libtorch.
struct Pools {
  int (*openmp_get)() = find_function<int()>("omp_get_max_threads");
  void (*openmp_set)(int) = find_function<void(int)>("omp_set_num_threads");
  int (*mkl_swap)(int) = find_function<int(int)>("MKL_Set_Num_Threads_Local");
  int (*openblas_get)() = find_function<int()>("openblas_get_num_threads");
  void (*openblas_set)(int) = find_function<void(int)>("openblas_set_num_threads");
  std::mutex mutex;
  int inside = 0;
  int openblas_threads = 1;

  Pools() {
#if !AT_PARALLEL_OPENMP
    at::set_num_threads(1);  // libtorch's own pool can be sized only once
#endif
  }
};

Pools& pools() {
  static Pools found;
  return found;
}

// The interpreter's tracebacks end with their cause. Other messages begin with it.
std::string gist(const std::string& text) {
  const std::size_t end = text.find_last_not_of(" \n.") + 1;
  const bool traceback = text.find("Traceback of TorchScript") != std::string::npos;
  const std::size_t start =
      traceback ? text.rfind('\n', end - 1) + 1 : std::min(text.find_first_not_of(" \n"), end);
  const std::string line = text.substr(start, std::min(text.find('\n', start), end) - start);
  return line.substr(0, line.find_last_not_of(" .:") + 1);
}

// By default a GPU rounds some products to TF32's ten bits, and sums some gradients in any order.
void ask_for_repeatable_arithmetic() {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuDNN(false);
  context.setAllowTF32CuBLAS(false);
  context.setDeterministicCuDNN(true);
  context.setDeterministicAlgorithms(true, /*warn_only=*/true);  // see GpuWarnings
#if TORCH_VERSION_MAJOR >= 2
  context.setSDPUseMemEfficient(false);  // an attention whose gradient varies
#endif
#if 100 * TORCH_VERSION_MAJOR + TORCH_VERSION_MINOR >= 202
  context.setDeterministicFillUninitializedMemory(false);
#endif
}

}  // namespace

OneThread::OneThread() {
  Pools& all = pools();
  if (all.openmp_get != nullptr) openmp_threads_ = all.openmp_get();
  at::get_num_threads();  // a thread's first call sets the counts to libtorch's defaults
  if (all.openmp_set != nullptr) all.openmp_set(1);
  if (all.mkl_swap != nullptr) mkl_threads_ = all.mkl_swap(1);
  if (all.openblas_get == nullptr) return;
  const std::lock_guard<std::mutex> lock(all.mutex);
  if (all.inside++ > 0) return;
  all.openblas_threads = all.openblas_get();
  if (all.openblas_threads > 1) all.openblas_set(1);
}

OneThread::~OneThread() {
  Pools& all = pools();
  if (all.openblas_get != nullptr) {
    const std::lock_guard<std::mutex> lock(all.mutex);
    if (--all.inside == 0 && all.openblas_threads > 1) all.openblas_set(all.openblas_threads);
  }
  if (all.mkl_swap != nullptr) all.mkl_swap(mkl_threads_);
  if (all.openmp_set != nullptr) all.openmp_set(openmp_threads_);
}

std::string blas_library() {
  Dl_info found{};
  void* product = find_function<void>("sgemm_");
  return product != nullptr && dladdr(product, &found) != 0 ? found.dli_fname : "";
}

at::Device open_device(const std::string& name) {
  static std::atomic<pid_t> cuda_process{0};
  const at::Device device = in_torch([&] { return at::Device(name); });
  if (device.is_cpu()) return device;
  if (cuda_process != 0 && cuda_process != getpid()) {
    throw Error(
        "This process was forked after CUDA started in its parent, so it cannot use the GPU. Use "
        "threads or a socket cluster as workers.",
        "engine");
  }
  const Index count = in_torch([] { return Index(at::detail::getCUDAHooks().getNumGPUs()); });
  if (count > 0) cuda_process = getpid();
  if (std::max<Index>(device.index(), 0) >= count) {
    throw Error("`device` is \"" + name + "\", but libtorch finds " +
                    (count == 0 ? "no GPU. It needs a CUDA build of libtorch and an NVIDIA driver."
                                : "only " + std::to_string(count) + ", numbered from 0."),
                "engine");
  }
  static std::once_flag once;
  std::call_once(once, ask_for_repeatable_arithmetic);
  return {at::kCUDA, std::max<at::DeviceIndex>(device.index(), 0)};
}

void rethrow_as_ours(const std::string& context) {
  std::string cause;
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const c10::Error& error) {
    cause = error.what_without_backtrace();
  } catch (const std::exception& error) {
    cause = error.what();
  }
  const auto says = [&](const char* words) { return cause.find(words) != std::string::npos; };
  if (says("CUDA out of memory") || says("CUDA error: out of memory") || says("_ALLOC_FAILED")) {
    throw Error(
        "The GPU has too little free memory for this network, batch size and data. Use smaller "
        "batches, fewer workers, or `shared_data()`, which goes there a batch at a time.",
        "memory");
  }
  if (says("device-side assert")) {
    throw Error(
        "A check failed on the GPU, as when a TorchScript module is given an index out of range. "
        "`device = \"cpu\"` will say which. Only a new R session can use the GPU again.",
        "engine");
  }
  const bool memory = says("allocate memory") || says("out of memory");
  throw Error(context + ": " + gist(cause) + ".", memory ? "memory" : "engine");
}

at::Tensor tensor_over(const void* memory, at::IntArrayRef sizes,
                       const at::TensorOptions& options) {
  return at::from_blob(const_cast<void*>(memory), sizes, options);
}

std::vector<std::int64_t> batch_sizes(Index rows, const Shape& shape) {
  std::vector<std::int64_t> sizes{rows};
  sizes.insert(sizes.end(), shape.begin(), shape.end());
  return sizes;
}

}  // namespace nnmix::torch_engine
