#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bridge/fingerprint.h"
#include "core/base/types.h"

namespace nnmix::bridge {

// The checksum that ends a row's record. It covers the row's number and the file's description too,
// so a sound record in the wrong place fails.
class RowChecksum {
 public:
  static constexpr Index kBytes = 8;

  // `header` is the start of the file.
  explicit RowChecksum(const std::string& header);
  std::uint64_t operator()(Index row, const char* record, Index size) const;

 private:
  Fingerprint start_;
};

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

  // Says which records are in use: the first `rows`, of `record` bytes each.
  void expect_rows(Index rows, Index record);
  Index block_rows() const { return block_rows_; }
  // Throws unless the rows of this one's block match their checksums, if the file has any. Returns
  // whether it had to read them: a process remembers the sound blocks until forget_verified().
  bool verify_block_of(Index row);
  static void forget_verified(const std::string& path);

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
  Index start_ = 0;   // of the records
  Index rows_ = 0;
  Index record_ = 0;
  Index block_rows_ = 1;
  std::shared_ptr<std::vector<bool>> verified_;  // by block; null if there are no checksums
};

}  // namespace nnmix::bridge
