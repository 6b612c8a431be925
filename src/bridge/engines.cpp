#include "bridge/engines.h"

#include <cstdlib>

#ifndef _WIN32
#include <dlfcn.h>
#include <sys/stat.h>
#endif
#if defined(__APPLE__)
#include <mach-o/dyld.h>
#elif !defined(_WIN32)
#include <link.h>
#endif

namespace nnmix::bridge {
namespace {

const TorchEngine* torch_engine = nullptr;

#ifndef _WIN32
std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
#ifdef __APPLE__
  for (std::uint32_t i = 0; i < _dyld_image_count(); ++i) {
    paths.emplace_back(_dyld_get_image_name(i));
  }
#else
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
#endif
  return paths;
}

bool same_file(const std::string& first, const std::string& second) {
  struct stat a {};
  struct stat b {};
  return stat(first.c_str(), &a) == 0 && stat(second.c_str(), &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

// Two builds of libtorch in one process share names but not layouts, and crash as they start.
void refuse_other_libtorch(const std::string& folder) {
  for (const std::string& path : loaded_libraries()) {
    const std::size_t name = path.rfind("/libc10.");
    if (name == std::string::npos || same_file(path, folder + path.substr(name))) continue;
    std::string message = "Another libtorch is already loaded, from " + path.substr(0, name);
    message += ", perhaps by torch for R. nnmix was built with the one in " + folder;
    throw Error(message +
                    ", and one process cannot hold both. Use a new R session, or install "
                    "nnmix again with LIBTORCH_HOME set to the other one.",
                "engine");
  }
}
#endif

}  // namespace

const KernelSet& chosen_kernels() {
  const char* wanted = std::getenv("NNMIX_KERNELS");
  return wanted == nullptr || *wanted == '\0' ? *available_kernels().front() : find_kernels(wanted);
}

Engines engines() { return {chosen_kernels(), torch_engine}; }

#ifdef _WIN32
const TorchEngine& load_torch(const std::string& /*library*/) {
  throw Error("The libtorch engine is not available on Windows.", "engine");
}
#else
const TorchEngine& load_torch(const std::string& library) {
  if (torch_engine != nullptr) return *torch_engine;
  refuse_other_libtorch(NNMIX_TORCH_FOLDER);
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle == nullptr ? nullptr : dlsym(handle, "nnmix_torch_engine");
  if (entry == nullptr) {
    const std::string cause = dlerror();
    const bool old_runtime = cause.find("libstdc++") != std::string::npos;
    const char* advice =
        old_runtime ? "That libtorch needs a newer C++ library than R has loaded. Start R with "
                      "LD_PRELOAD=" NNMIX_TORCH_FOLDER
                      "/libstdc++.so.6, or use an R from the same source."
                    : "If libtorch has moved or changed, install nnmix again.";
    throw Error("Cannot load the libtorch engine: " + cause + ". " + advice, "engine");
  }
  torch_engine = reinterpret_cast<const TorchEngine* (*)()>(entry)();
  return *torch_engine;
}
#endif

}  // namespace nnmix::bridge
