#include "bridge/file_lock.h"

#include <system_error>

#include "core/base/types.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#endif

namespace nnmix::bridge {
namespace {

[[noreturn]] void fail(int code) { throw Error(std::system_category().message(code)); }

}  // namespace

#ifdef _WIN32

std::optional<LockHandle> try_lock(const std::string& path) {
  const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  HANDLE file = CreateFileA(path.c_str(), GENERIC_READ, sharing, nullptr, OPEN_ALWAYS,
                            FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) fail(static_cast<int>(GetLastError()));
  OVERLAPPED start{};
  if (LockFileEx(file, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &start)) {
    return reinterpret_cast<LockHandle>(file);
  }
  const DWORD code = GetLastError();
  CloseHandle(file);
  if (code != ERROR_LOCK_VIOLATION) fail(static_cast<int>(code));
  return std::nullopt;
}

void release_lock(LockHandle handle) {
  OVERLAPPED start{};
  UnlockFileEx(reinterpret_cast<HANDLE>(handle), 0, 1, 0, &start);
  CloseHandle(reinterpret_cast<HANDLE>(handle));
}

#else

namespace {

constexpr mode_t kEveryone = 0666;
// Opening a named pipe must not hang.
constexpr int kFlags = O_CLOEXEC | O_NONBLOCK;

// A new file is open to everyone, whatever the umask: the folder decides who can reach it.
int open_lock_file(const char* path) {
  int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | kFlags, kEveryone);
  if (descriptor >= 0) {
    fchmod(descriptor, kEveryone);
  } else if (errno == EEXIST) {
    descriptor = open(path, O_RDWR | kFlags);
    if (descriptor < 0 && errno == EACCES) descriptor = open(path, O_RDONLY | kFlags);
  }
  if (descriptor < 0) fail(errno);
  return descriptor;
}

}  // namespace

// A file that can only be read takes only a shared lock. That is as good as an exclusive one if no
// other process holds any, since whoever comes later sees it and gives way.
std::optional<LockHandle> try_lock(const std::string& path) {
  const int descriptor = open_lock_file(path.c_str());
  const bool writable = (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDWR;
  struct flock other = {};
  other.l_whence = SEEK_SET;
  other.l_type = F_WRLCK;
  struct flock own = other;
  if (!writable) own.l_type = F_RDLCK;
  const bool taken = fcntl(descriptor, F_SETLK, &own) == 0 &&
                     (writable || fcntl(descriptor, F_GETLK, &other) == 0);
  const int code = errno;
  if (taken && (writable || other.l_type == F_UNLCK)) return descriptor;
  close(descriptor);
  if (!taken && code != EAGAIN && code != EACCES) fail(code);
  return std::nullopt;
}

void release_lock(LockHandle handle) { close(static_cast<int>(handle)); }

#endif

}  // namespace nnmix::bridge
