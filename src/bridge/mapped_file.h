#pragma once

#include <string>

#include "core/base/types.h"

namespace nnmix::bridge {

// A file's bytes, read-only. All processes that map one file share one copy of it in memory.
// On Windows the file is read instead, so each process holds its own.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const char* bytes() const { return static_cast<const char*>(memory_); }
  Index size() const { return size_; }

 private:
  void* memory_ = nullptr;
  Index size_ = 0;
};

}  // namespace nnmix::bridge
