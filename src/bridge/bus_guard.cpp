#include "bridge/bus_guard.h"

#ifndef _WIN32

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <cstdint>

namespace nnmix::bridge {
namespace {

// The handler may walk these on any thread at any moment, so they are reused and never freed.
struct Slot {
  std::atomic<char*> start{nullptr};  // null while the slot is free
  std::atomic<std::size_t> size{0};
  Slot* next = nullptr;
};

std::atomic<Slot*> slots{nullptr};
int guarded_count = 0;
struct sigaction previous_action;

Slot* slot_of(const char* start) {
  Slot* slot = slots;
  while (slot != nullptr && slot->start != start) slot = slot->next;
  return slot;
}

// On return, the read that faulted is made again.
void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  const auto address = reinterpret_cast<std::uintptr_t>(info->si_addr);
  for (const Slot* slot = slots; slot != nullptr; slot = slot->next) {
    char* start = slot->start;
    const std::size_t size = slot->size;
    if (start == nullptr || address - reinterpret_cast<std::uintptr_t>(start) >= size) continue;
    if (mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) == start) return;
  }
  sigaction(number, &previous_action, nullptr);
  // One that was sent, and is no fault, would not come again by itself.
  if (info->si_code <= 0) raise(number);
}

}  // namespace

void guard_mapping(char* start, std::size_t size) {
  Slot* slot = slot_of(nullptr);
  if (slot == nullptr) {
    slot = new Slot;
    slot->next = slots;
    slots = slot;
  }
  slot->size = size;
  slot->start = start;
  if (guarded_count++ > 0) return;
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigemptyset(&action.sa_mask);
  sigaction(SIGBUS, &action, &previous_action);
}

void release_mapping(const char* start) {
  slot_of(start)->start = nullptr;
  if (--guarded_count == 0) sigaction(SIGBUS, &previous_action, nullptr);
}

}  // namespace nnmix::bridge

#endif
