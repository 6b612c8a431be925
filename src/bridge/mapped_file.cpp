#include "bridge/mapped_file.h"

#ifdef _WIN32
#include <fstream>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace nnmix::bridge {
namespace {

[[noreturn]] void unreadable(const std::string& path) {
  throw Error("The shared data file " + path +
              " is missing or cannot be read. Every worker must find it at that path.");
}

}  // namespace

#ifdef _WIN32

MappedFile::MappedFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) unreadable(path);
  size_ = file.tellg();
  memory_ = ::operator new(size_);
  size_ = file.seekg(0).read(static_cast<char*>(memory_), size_).gcount();
}

MappedFile::~MappedFile() { ::operator delete(memory_); }

#else

MappedFile::MappedFile(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) unreadable(path);
  size_ = lseek(descriptor, 0, SEEK_END);
  memory_ = size_ > 0 ? mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  close(descriptor);
  if (memory_ == MAP_FAILED) unreadable(path);
}

MappedFile::~MappedFile() { munmap(memory_, size_); }

#endif

}  // namespace nnmix::bridge
