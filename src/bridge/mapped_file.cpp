#include "bridge/mapped_file.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <map>
#include <utility>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bridge/bus_guard.h"
#endif

namespace nnmix::bridge {
namespace {

// Places in the header; see docs/formats.md. An append changes the count of rows and their running
// fingerprint, and nothing else.
constexpr Index kVersionAt = 8;
constexpr Index kDescriptionBytesAt = 12;
constexpr Index kRowsAt = 16;
constexpr Index kContentAt = 24;
constexpr Index kDescriptionAt = 32;
constexpr Index kHeaderBytes = 64;
constexpr Index kTailBytes = 1024;
constexpr Index kBlockBytes = 1 << 16;
constexpr std::size_t kMostRemembered = 256;

// The blocks that were found sound, among so many rows of the file with this header.
struct Verified {
  std::string header;
  Index rows = 0;
  std::shared_ptr<std::vector<bool>> blocks;
};
std::map<std::string, Verified> verified_files;  // by path

std::list<const MappedFile*> open_files;
std::string closed_overwritten;  // a path, or empty

[[noreturn]] void unreadable(const std::string& path) {
  throw Error("The shared data file " + path +
              " is missing or cannot be read. Every worker must find it at that path.");
}

[[noreturn]] void overwritten(const std::string& path) {
  throw Error("The shared data file " + path +
                  " was overwritten or truncated while it was in use. Leave it as it is until the "
                  "call ends. To use the new rows, reopen it with `shared_data(path = )`.",
              "shared_data");
}

template <class Number>
Number number_at(const char* bytes) {
  Number number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

}  // namespace

RowChecksum::RowChecksum(const std::string& header) {
  if (length(header) < kHeaderBytes) damaged("its shared data have no header");
  start_.add_bytes(header.data() + kDescriptionAt, kHeaderBytes - kDescriptionAt);
}

std::uint64_t RowChecksum::operator()(Index row, const char* record, Index size) const {
  Fingerprint fingerprint = start_;
  fingerprint.add_word(row);
  fingerprint.add_bytes(record, size);
  return fingerprint.checksum();
}

#ifdef _WIN32

// Other processes may append to the file. Windows lets none of them shorten it while it is mapped.
MappedFile::Mapping::Mapping(const std::string& path) {
  const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  HANDLE file = CreateFileA(path.c_str(), GENERIC_READ, sharing, nullptr, OPEN_EXISTING,
                            FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) unreadable(path);
  LARGE_INTEGER length{};
  GetFileSizeEx(file, &length);
  size = length.QuadPart;
  HANDLE section = CreateFileMappingA(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  CloseHandle(file);
  if (size == 0) overwritten(path);
  if (section == nullptr) unreadable(path);
  bytes = static_cast<char*>(MapViewOfFile(section, FILE_MAP_READ, 0, 0, size));
  CloseHandle(section);
  if (bytes == nullptr) unreadable(path);
}

MappedFile::Mapping::~Mapping() { UnmapViewOfFile(bytes); }

#else

MappedFile::Mapping::Mapping(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) unreadable(path);
  size = lseek(descriptor, 0, SEEK_END);
  void* memory = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  close(descriptor);
  if (size == 0) overwritten(path);
  if (memory == MAP_FAILED) unreadable(path);
  bytes = static_cast<char*>(memory);
  guard_mapping(bytes, size);
}

MappedFile::Mapping::~Mapping() {
  release_mapping(bytes);
  munmap(bytes, size);
}

#endif

MappedFile::MappedFile(std::string path, std::string header, Index end)
    : path_(std::move(path)), mapping_(path_), header_(std::move(header)) {
  if (end < kHeaderBytes || size() < end) overwritten(path_);
  if (length(header_) != kHeaderBytes) header_.assign(bytes(), kHeaderBytes);
  tail_start_ = std::max(kHeaderBytes, end - kTailBytes);
  tail_.assign(bytes() + tail_start_, end - tail_start_);
  if (!intact()) overwritten(path_);
  open_files.push_back(this);
}

MappedFile::~MappedFile() {
  open_files.remove(this);
  if (!intact()) closed_overwritten = std::move(path_);
}

// The header fingerprints every row, and a copy starts by emptying the file.
bool MappedFile::intact() const {
  const auto same = [this](Index from, Index to) {
    return std::memcmp(bytes() + from, header_.data() + from, to - from) == 0;
  };
  // An append raises the count before it changes the fingerprint, so they are read the other way.
  const bool same_content = same(kContentAt, kDescriptionAt);
  std::atomic_thread_fence(std::memory_order_acquire);
  // In either version, the count's eight bytes grow with it when they are read as one integer.
  const auto now = number_at<std::int64_t>(bytes() + kRowsAt);
  const auto before = number_at<std::int64_t>(header_.data() + kRowsAt);
  return (now > before || (now == before && same_content)) && same(0, kRowsAt) &&
         same(kDescriptionAt, kHeaderBytes) &&
         std::memcmp(bytes() + tail_start_, tail_.data(), tail_.size()) == 0;
}

void MappedFile::expect_rows(Index rows, Index record) {
  start_ = kHeaderBytes + number_at<std::uint32_t>(header_.data() + kDescriptionBytesAt);
  rows_ = rows;
  record_ = record;
  block_rows_ = std::max<Index>(1, kBlockBytes / record);
  if (number_at<std::int32_t>(header_.data() + kVersionAt) == 1) return;
  if (record <= RowChecksum::kBytes || rows > (size() - start_) / record) overwritten(path_);
  if (verified_files.size() > kMostRemembered) verified_files.clear();
  Verified& known = verified_files[path_];
  const Index blocks = rows / block_rows_ + 1;
  if (known.header != header_ || known.rows != rows || length(*known.blocks) != blocks) {
    known = {header_, rows, std::make_shared<std::vector<bool>>(blocks)};
  }
  verified_ = known.blocks;
}

bool MappedFile::verify_block_of(Index row) {
  const Index block = row / block_rows_;
  if (verified_ == nullptr || (*verified_)[block]) return false;
  const RowChecksum checksum(header_);
  const Index values = record_ - RowChecksum::kBytes;
  for (Index i = block * block_rows_; i < std::min((block + 1) * block_rows_, rows_); ++i) {
    const char* record = bytes() + start_ + i * record_;
    if (checksum(i, record, values) == number_at<std::uint64_t>(record + values)) continue;
    if (!intact()) overwritten(path_);
    throw Error("The shared data file " + path_ + " is damaged: row " + std::to_string(i + 1) +
                    " does not match its checksum. Write it again, or restore it from a copy.",
                "shared_data");
  }
  (*verified_)[block] = true;
  return true;
}

void MappedFile::forget_verified(const std::string& path) { verified_files.erase(path); }

void MappedFile::check_closed() {
  if (!closed_overwritten.empty()) overwritten(std::exchange(closed_overwritten, {}));
}

void MappedFile::check_open() {
  for (const MappedFile* file : open_files) {
    if (!file->intact()) overwritten(file->path_);
  }
}

void MappedFile::forget_closed() { closed_overwritten.clear(); }

}  // namespace nnmix::bridge
