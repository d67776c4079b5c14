#pragma once

#include <atomic>
#include <cstring>
#include <span>

#include <compart/args/shape.hpp>
#include <compart/os/memory.hpp>
#include <compart/thread/levels.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct continuation;

// A function of the application's that runs in place of a library's.
struct replacement {
  void* closure;
  result_words (*run)(void* closure, const continuation& next, const word* arguments);
  void (*destroy)(void* closure);
  replacement* next_reverted;
};

struct slot {
  void* direct;  // the target, if nothing replaces it
  void* target;  // null if the installed library lacks the function
  word gate;
  const char* name;
  std::span<replacement* const> replacements;  // outermost first
};

// Read-only. A change makes a new one, so a call sees all of the change or none of it.
struct table {
  address_range pages;
  std::span<slot> slots;  // they follow this header, and the lists of replacements follow them

  static std::size_t offset_of(std::size_t index) { return sizeof(table) + index * sizeof(slot); }
  [[nodiscard]] const slot* slot_at(std::size_t index) const {
    return reinterpret_cast<const slot*>(address_of(this) + offset_of(index));
  }
};

// A loaded library. It has a read-only page to itself.
struct library {
  std::atomic<const table*> current;
  const char* name;
  const char* soname;
  compartment rules;
  library* next;
};

// Keeps a slot, and all that it refers to, alive until the level is popped. There is no fence here: the
// writer runs one on every thread before it looks at what is pinned.
inline const slot& pin(level& user, const library& owner, std::size_t index) {
  for (const table* seen = owner.current.load(std::memory_order_acquire);;) {
    user.pinned.store(seen->slot_at(index), std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const table* now = owner.current.load(std::memory_order_acquire);
    if (now == seen) [[likely]]
      return *seen->slot_at(index);
    seen = now;
  }
}

}  // namespace compart::detail
#pragma GCC visibility pop
