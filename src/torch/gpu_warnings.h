#pragma once

#include <c10/core/Device.h>
#include <c10/util/Exception.h>
#include <torch/version.h>
#include <string>

#include "core/base/types.h"

namespace nnmix::torch_engine {

#if TORCH_VERSION_MAJOR >= 2
namespace warnings = c10::WarningUtils;
#else
namespace warnings = c10::Warning;
#endif

// While it lives, sifts the warnings that libtorch gives this thread. An operation whose result
// varies on a GPU becomes an error.
class GpuWarnings : public c10::WarningHandler {
 public:
  explicit GpuWarnings(c10::Device device) : on_gpu_(!device.is_cpu()), guard_(this) {}

#if TORCH_VERSION_MAJOR >= 2
  void process(const c10::Warning& warning) override {
    if (worth_showing(warning.msg())) WarningHandler::process(warning);
  }
#else
  void process(const c10::SourceLocation& place, const std::string& text, bool verbatim) override {
    if (worth_showing(text)) WarningHandler::process(place, text, verbatim);
  }
#endif

 private:
  bool worth_showing(const std::string& text) const {
    const std::size_t varies = text.find(" does not have a deterministic implementation");
    if (varies != std::string::npos && on_gpu_) {
      throw Error("A TorchScript module needs " + text.substr(0, varies) +
                      ", which does not give the same result twice on a GPU. Use another "
                      "operation, or `device = \"cpu\"`.",
                  "engine");
    }
    // cuBLAS varies only across several streams, and nnmix uses one. A recurrent layer's weights
    // lie apart by design, and cuDNN would say so at every step.
    return varies == std::string::npos &&
           text.find("CUBLAS_WORKSPACE_CONFIG") == std::string::npos &&
           text.find("flatten_parameters") == std::string::npos;
  }

  bool on_gpu_;
  warnings::WarningHandlerGuard guard_;
};

}  // namespace nnmix::torch_engine
