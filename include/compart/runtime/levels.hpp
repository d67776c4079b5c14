#pragma once

#include <pthread.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>

#include <compart/arch/cpu.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/sync.hpp>
#include <compart/runtime/counters.hpp>
#include <compart/runtime/key.hpp>
#include <compart/runtime/library_stack.hpp>
#include <compart/runtime/private_memory.hpp>
#include <compart/runtime/process.hpp>
#include <compart/runtime/signal_stacks.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

enum class gating : std::uint8_t {
  described,
  by_name,
  exempt,        // by name, and COMPART_ALLOW_UNGATED leaves SAFE open for it
  returns_twice  // not the library's: setjmp or its kin, which an export may end in
};

struct call_site {
  const char* library;
  const char* function;
  const std::atomic<const struct compartment*>* home;  // filled in before the library's first call
  gating is = gating::described;

  [[nodiscard]] const struct compartment& compartment() const {
    return *home->load(std::memory_order_relaxed);
  }
};

class call_guard;
struct recovery_point;
struct route;

// What the marshaller has open for a call.
class call_records {
 public:
  // For a call that will not return.
  virtual void abandon() = 0;
  // Names the argument whose copy ends just before the address, if one does.
  virtual void explain(word address, os::text<320>& report) const = 0;
  virtual void destroy() = 0;

 protected:
  ~call_records() = default;
};

// Hears of each handle that a call makes for an earlier one, which no argument or result shows.
class handle_listener {
 public:
  virtual void note_late_handle(word address) = 0;

 protected:
  ~handle_listener() = default;
};

// A call by name runs on its caller's stack, where the library could change all of this.
struct named_call {
  // All zero if only a key was closed, and has to be opened again.
  struct alignas(word) lock_state {
    bool is_unusual, was_locked, stays_open;
    inside mark_before, mark_during;
    bool has_access = false;
  } lock;
  arch::caller_registers caller;
  word arguments[arch::integer_argument_registers];
  // While it has_access: the frame of a callback's safe_access, and the thread's holds before it.
  word access_at;
  unsigned holds_before;
};

// One wrapped call on one thread. Each has its own stack, so a call made from a callback, a signal handler or
// another fiber need not know how much of the last one is in use. A thread's outermost level stands for the
// thread itself, and has none. Those in use come first in the thread's list, and the running one last of
// them.
struct level {
  arch::stack_link stacks;  // first, for the way back from a library
  std::atomic<level*> inner;
  level* outer;
  std::atomic<const call_site*> site;
  std::atomic<const void*> pinned;  // the table slot in use, which a writer must not free
  checked<level*> self;             // as the thread's slot holds it
  unsigned depth;                   // its place in the list
  bool calls_library;               // the next level is its library's call to another
  call_guard* guard;                // null while the call takes the short cut
  address_range stack;
  call_records* loans;
  recovery_point* recovery;  // null unless the call is in `fail` mode
  const level* suspect;      // whom to blame if compart's own code faults now
  route* ending;             // of the handle that the call destroys
  named_call named;
  handle_listener* router;       // null unless the library has several copies
  address_range spare_pages[8];  // for copies; each ends at a guard page
  counter_table counters;

  [[nodiscard]] bool is_by_name() const {
    const call_site* call = site.load(std::memory_order_relaxed);
    return depth != 0 && call != nullptr && call->is != gating::described;
  }

  library_counters& counters_of(const call_site& call) {
    return counters[call.home != nullptr ? call.compartment().index : most_libraries];
  }
};

// The last call of a function that sets something, which a new instance of its library has to get too.
struct remembered_call {
  const struct wrapped_function* function;
  word values[20];
  word applied_in;  // an instance
  remembered_call* next;
};

struct thread_record {
  level outermost;
  signal_stacks alternate;
  remembered_call* settings;
  thread_record* previous;
  thread_record* next;
};

struct thread_list {
  ordered_mutex mutex{lock_rank::threads};
  thread_record* first;
  counter_table of_ended_threads;
  std::atomic<int> library_threads;  // the control server's counts as one
  // Why the process may have one application thread only, and which that is. Null if it may have more.
  std::atomic<const char*> sole_thread_for;
  const thread_slot* sole_thread;
  bool creation_is_watched;
  std::atomic<bool> traps_system_calls;  // a sealed library's, so SIGSYS counts as a fault
};

inline constexpr unsigned deepest_nesting = 200, most_open_calls = 10'000;
// The top of a library's stack holds the arguments of its call.
inline constexpr std::size_t argument_area_size = 256;

inline constexpr int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};

constexpr word fault_mask() {
  word faults = 0;
  for (const int signal : fault_signals) faults |= word{1} << (signal - 1);
  return faults;
}

[[gnu::cold, gnu::noinline]] inline bool traps_system_calls() {
  const key_opened open;
  return process().threads->traps_system_calls;
}

// A thread that faults with the signal blocked dies, whatever the handler.
inline void unblock_faults() {
  const word faults = fault_mask() | (traps_system_calls() ? word{1} << (SIGSYS - 1) : 0);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &faults, nullptr, sizeof faults);
}

[[gnu::cold]] inline os::text<256> second_thread_refusal(const char* in_safe) {
  os::text<256> message;
  message.add(
      "with {} in SAFE, the mprotect back end serves one application thread and refuses a second. "
      "Threads need the pkey or process back end.",
      in_safe);
  return message;
}

// For a thread that was started in some way that compart did not see.
[[gnu::cold]] inline void refuse_second_thread() {
  const key_opened open;
  const char* reason = process().threads->sole_thread_for;
  if (reason != nullptr && process().threads->sole_thread != &this_thread() &&
      this_thread().library != inside::library_thread && !this_thread().serves_control) {
    os::die("{}", second_thread_refusal(reason).c_str());
  }
}

// Arranges for the thread's records to be released when it ends.
inline void attach_thread() {
  if (this_thread().attached) return;
  this_thread().attached = true;
  pthread_setspecific(process().thread_exit, &this_thread());
  if (protects_any_library()) unblock_faults();
  if (process().locks_pages) refuse_second_thread();
}

[[gnu::cold, gnu::noinline]] inline level& make_outermost_level() {
  const os::errno_keeper keeper;
  const handlers_postponed whole;
  if (level* made_by_handler = this_thread().innermost) return *made_by_handler;
  attach_thread();
  auto* record = make_private<thread_record>();
  record->outermost.self = &record->outermost;
  if (protects_any_library()) record->alternate.ensure_room();
  thread_list& threads = *process().threads;
  const os::locked lock{threads.mutex};
  record->next = threads.first;
  if (threads.first != nullptr) threads.first->previous = record;
  threads.first = record;
  return *(this_thread().innermost = &record->outermost);
}

// How many described calls lie close together on the running stack, unlike those of fibers.
[[gnu::cold]] inline unsigned nesting_of(const level& innermost) {
  constexpr word largest_step = 16 << 10;
  unsigned count = 0;
  word below = address_of(innermost.guard);
  for (const level* each = &innermost; each->depth != 0; each = each->outer) {
    if (each->is_by_name()) continue;
    ++count;
    if (each->guard == nullptr) continue;
    if (below != 0 && address_of(each->guard) - below > largest_step) return count - 1;
    below = address_of(each->guard);
  }
  return count;
}

[[gnu::cold, gnu::noinline]] inline level& make_inner_level(level& outer, const call_site& site) {
  if (outer.depth >= deepest_nesting && nesting_of(outer) >= deepest_nesting) {
    os::die("wrapped calls are nested {} deep at {}:{}. A replacement must call next, not its own function.",
            deepest_nesting, site.library, site.function);
  }
  if (outer.depth == most_open_calls)
    os::die("one thread has {} wrapped calls open at {}:{}.", most_open_calls, site.library, site.function);
  const os::errno_keeper keeper;
  const handlers_postponed whole;
  if (level* made_by_handler = outer.inner) return *made_by_handler;
  auto* inner = make_private<level>();
  inner->outer = &outer;
  inner->self = inner;
  inner->depth = outer.depth + 1;
  inner->stack = map_library_stack(outer.depth == 0);
  inner->stacks.library = bytes_at(inner->stack.end() - argument_area_size);
  outer.inner.store(inner, std::memory_order_release);
  return *inner;
}

inline level& innermost_level() {
  level* innermost = this_thread().innermost;
  return innermost != nullptr ? *innermost : make_outermost_level();
}

inline void push_level(level& inner, const call_site& site) {
  this_thread().innermost = &inner;
  // A signal handler that calls a library must find the level taken before it is filled in.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  inner.site.store(&site, std::memory_order_relaxed);
}

inline void pop_level(level& innermost) {
  innermost.pinned.store(nullptr, std::memory_order_release);
  innermost.site.store(nullptr, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  this_thread().innermost = innermost.outer;
}

// Visits the levels of all threads, in use or not.
template <class Visit>
void for_each_level(Visit visit) {
  const os::locked lock{process().threads->mutex};
  for (const thread_record* thread = process().threads->first; thread != nullptr; thread = thread->next) {
    for (const level* each = &thread->outermost; each != nullptr; each = each->inner.load()) visit(*each);
  }
}

[[gnu::cold]] inline bool has_been_called(const compartment& library) {
  bool found = false;
  for_each_level([&](const level& each) { found |= each.counters[library.index].calls.value() != 0; });
  return found || process().threads->of_ended_threads[library.index].calls.value() != 0;
}

// Null if the thread has made no call.
inline thread_record* record_of_this_thread() {
  level* outermost = this_thread().innermost;
  while (outermost != nullptr && outermost->outer != nullptr) outermost = outermost->outer;
  return reinterpret_cast<thread_record*>(outermost);
}

// Needs the list's mutex.
[[gnu::cold]] inline void keep_counts_of(const thread_record& ended) {
  for (const level* each = &ended.outermost; each != nullptr; each = each->inner.load()) {
    for (std::size_t index = 0; index < std::size(each->counters); ++index) {
      process().threads->of_ended_threads[index].add(each->counters[index]);
    }
  }
}

[[gnu::cold]] inline void release_levels() {
  const handlers_postponed whole;
  thread_record* record = record_of_this_thread();
  if (record == nullptr) return;
  this_thread().innermost = nullptr;
  {
    const os::locked lock{process().threads->mutex};
    (record->previous != nullptr ? record->previous->next : process().threads->first) = record->next;
    if (record->next != nullptr) record->next->previous = record->previous;
    keep_counts_of(*record);
  }
  for (level* next = &record->outermost; next != nullptr;) {
    level* each = next;
    next = each->inner;
    if (each->loans != nullptr) each->loans->destroy();
    for (const address_range pages : each->spare_pages) {
      if (pages.size != 0) os::unmap_guarded(pages);
    }
    if (each->depth == 0) continue;
    unmap_library_stack(each->stack);
    destroy_private(each);
  }
  while (record->settings != nullptr)
    destroy_private(std::exchange(record->settings, record->settings->next));
  record->alternate.release();
  destroy_private(record);
}

// In the child of a fork, with the list's mutex held.
inline void forget_other_threads() {
  thread_record* own = record_of_this_thread();
  thread_list& threads = *process().threads;
  for (const thread_record* each = threads.first; each != nullptr; each = each->next) {
    if (each != own) keep_counts_of(*each);
  }
  threads.library_threads = 0;
  threads.first = own;
  if (own != nullptr) own->previous = own->next = nullptr;
}

}  // namespace compart::detail
#pragma GCC visibility pop
