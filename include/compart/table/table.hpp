#pragma once

#include <atomic>
#include <cstring>
#include <span>

#include <compart/describe/signature.hpp>
#include <compart/os/memory.hpp>
#include <compart/runtime/levels.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A function of the application's that runs in place of a library's.
struct replacement {
  void* closure;
  result_words (*run)(void* closure, const continuation& next, const word* arguments);
  void (*destroy)(void* closure);
  replacement* next_reverted;
  std::size_t slot_index;
};

// One copy of a library, which serves the handles that it made. It lies in private memory.
struct library_copy {
  struct compartment compartment;
  std::atomic<std::size_t> handles;       // the first copy's are not all counted
  std::atomic<os::nanoseconds> deadline;  // from when its handles are poisoned; zero for never

  [[nodiscard]] bool has_expired() const {
    const os::nanoseconds limit = deadline.load(std::memory_order_relaxed);
    return limit != 0 && os::now() >= limit;
  }
};

struct destination {
  library_copy* copy;
  void* target;  // the outermost patch, or else the copy's own function; null if it lacks that
};

struct slot {
  void* direct;    // the target, if nothing else is needed to reach it
  void* target;    // in the copy that takes new handles
  void* original;  // in the first copy, with no patch
  word gate;
  const char* name;
  const signature* type;
  router chooses_copy;                         // null if the target will do for every call
  std::span<replacement* const> replacements;  // outermost first
  std::span<destination> destinations;         // the first takes new handles

  [[nodiscard]] void* target_in(const library_copy& copy) const {
    const auto found = std::find_if(destinations.begin(), destinations.end(),
                                    [&](const destination& each) { return each.copy == &copy; });
    return found != destinations.end() ? found->target : nullptr;
  }
};

// Read-only. A change makes a new one, so a call sees all of the change or none of it.
struct table {
  address_range pages;
  const struct library* owner;
  std::uint64_t generation;
  std::span<library_copy* const> copies;
  std::span<slot> slots;  // they follow this header, and the lists follow them

  static std::size_t offset_of(std::size_t index) { return sizeof(table) + index * sizeof(slot); }
  [[nodiscard]] const slot* slot_at(std::size_t index) const {
    return reinterpret_cast<const slot*>(address_of(this) + offset_of(index));
  }
};

// What the application has set for all of a library. It lies in private memory.
struct setting_log {
  std::atomic<bool> is_used;  // by any thread, too
  remembered_call* first;     // under the registry's mutex
};

// A loaded library. It has a read-only page to itself.
struct library {
  std::atomic<const table*> current;
  const char* name;
  const char* soname;  // null for the application's own functions
  const char* version_function;
  const char* system_calls;
  struct compartment compartment;
  library_copy* first_copy;  // the one that the loader gave
  setting_log* settings;
  library* next;
  std::atomic<const struct compartment*> home = &compartment;  // for the sites of calls by name
  const struct named_exports* named = nullptr;                 // null until it has stubs
  bool is_described = false;                                   // in part, at least
  bool is_linked = false;                                      // a module names it that is no preload library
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
