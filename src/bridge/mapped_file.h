#pragma once

#include <cstddef>
#include <string>

#include "core/base/types.h"

namespace nnmix::bridge {

// A shared data file's bytes, read-only. All processes that map one file share one copy of it in
// memory.
//
// Another program can overwrite a mapped file. Reading it then gives other bytes or zeros, and
// never a crash, so nothing that was worked out from one may be used until it has been checked. Any
// thread may read the bytes. All else is for R's thread.
class MappedFile {
 public:
  // `header` is the start of the file as R checked it, or empty to take it as it is now. The rows
  // in use end at byte `end`.
  MappedFile(std::string path, std::string header, Index end);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const char* bytes() const { return mapping_.bytes; }
  Index size() const { return mapping_.size; }

  // Each throws an Error that names an overwritten file: one that is open, or one that was closed
  // since the last call of check_closed() or forget_closed().
  static void check_open();
  static void check_closed();
  static void forget_closed();

 private:
  struct Mapping {
    explicit Mapping(const std::string& path);
    ~Mapping();
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    char* bytes = nullptr;
    Index size = 0;
  };

  bool intact() const;

  std::string path_;
  Mapping mapping_;
  std::string header_;
  Index tail_start_ = 0;
  std::string tail_;  // the last bytes in use
};

}  // namespace nnmix::bridge
