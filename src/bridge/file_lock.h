// Locks between processes, which the system releases when their holder dies. The filelock package
// takes the same kind, but leaks a descriptor at each refusal, and needs to write to the file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace nnmix::bridge {

using LockHandle = std::intptr_t;

// Makes the empty file if need be, and does not wait. Gives nothing if another process has the
// lock. A process must not ask for one that it holds: closing either descriptor would release it.
std::optional<LockHandle> try_lock(const std::string& path);
void release_lock(LockHandle handle);

}  // namespace nnmix::bridge
