#pragma once

#include <string>

namespace nnmix::torch_engine {

// Holds each record of a TorchScript file, which is a zip archive, against its checksum, and throws
// if one differs. libtorch skips that check, and its unpickler can crash on a changed byte.
void verify_archive(const std::string& bytes);

}  // namespace nnmix::torch_engine
