#pragma once

#include <pthread.h>

#include <atomic>
#include <cstddef>

#include <compart/arch/cpu.hpp>
#include <compart/os/window.hpp>
#include <compart/runtime/checked.hpp>
#include <compart/runtime/layout.hpp>
#include <compart/runtime/options.hpp>
#include <compart/runtime/policy.hpp>
#include <compart/settings.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

class private_memory;
class fork_sequence;
class page_lock;
class library_heap;
struct safe_heap;
struct violation_log;
struct thread_list;
struct signal_chain;
struct handle_registry;
struct callback_registry;
struct library_registry;
struct loaded_code_registry;
struct library_declaration;
struct wrapped_function;

// All that is read of a wrapped function until its library is bound.
struct listed_function {
  const wrapped_function* function;
  const library_declaration* declared_in;
  const char* name;
  std::uint32_t hash;  // of the name, as DT_GNU_HASH has it
};

// Every COMPART_LIBRARY and COMPART_WRAP adds an entry to one of these sections, so the lists are whole
// before any constructor runs. Each file that includes a wrapper repeats its pointers.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
[[gnu::weak, gnu::visibility("hidden")]] extern const library_declaration* const __start_compart_libraries[];
[[gnu::weak, gnu::visibility("hidden")]] extern const library_declaration* const __stop_compart_libraries[];
[[gnu::weak, gnu::visibility("hidden")]] extern const listed_function __start_compart_functions[];
[[gnu::weak, gnu::visibility("hidden")]] extern const listed_function __stop_compart_functions[];
// NOLINTEND(bugprone-reserved-identifier)
}

// The part of SAFE's window that is mapped. It only grows, and lies in a read-only page.
struct safe_extent {
  std::atomic<word> begin, end;

  [[nodiscard]] address_range range() const {
    const word last = end.load(std::memory_order_acquire), first = begin.load(std::memory_order_relaxed);
    return {first, last - first};
  }
};

// What is fixed at start. The first module to start makes it, and every other one keeps a copy.
struct process_state {
  arch::anchor anchor;
  os::window safe;
  unsigned needs_xsave;
  safe_extent* safe_mapped;
  word heap_origin;
  policy defaults;
  library_access access;
  bool locks_pages, isolates;  // for any library
  bool checks_lock_order, forbids_weakening;
  os::log_format log_format;
  int key;
  int first_sealing_key;  // negative unless the settings have chosen that back end
  unsigned saved_rights_offset;
  pthread_key_t thread_exit;
  const char* allow_ungated;
  std::int64_t helper_milliseconds, helper_mebibytes;
  const policy_table* policies;

  private_memory* memory;
  fork_sequence* forks;
  page_lock* pages;
  safe_heap* heap;
  library_heap* library_blocks;
  violation_log* violations;
  thread_list* threads;
  signal_chain* signals;
  handle_registry* handles;
  handle_registry* routes;
  callback_registry* callbacks;
  library_registry* libraries;
  loaded_code_registry* loaded_code;
};

// Read-only once started, so that no stray write can move SAFE's bounds or clear the lock's bits.
struct alignas(arch::page_size) module_page {
  process_state process{};
  std::atomic<bool> started{};
  const settings* settings_in_code = &compart_settings;
  const library_declaration* const* first_declared = __start_compart_libraries;
  const library_declaration* const* last_declared = __stop_compart_libraries;
  const listed_function* first_described = __start_compart_functions;
  const listed_function* last_described = __stop_compart_functions;
};

extern "C" {
[[gnu::used]] inline constinit module_page compart_module;
}

inline const process_state& process() { return compart_module.process; }
inline bool protects_any_library() {
  return process().anchor.key_bits != 0 || process().locks_pages || process().isolates;
}

inline bool in_safe_heap(word address) {
  return process().safe.contains(address) && process().safe_mapped->range().contains(address);
}

// For an address in SAFE's window, which nothing keeps the application from mapping.
[[gnu::noinline]] inline bool is_applications_mapping(word address) {
  return !in_safe_heap(address) && !process().safe.is_reserved && os::is_mapped(address);
}

// What SAFE may yet grow into counts too, since a library's pointer may be followed later.
inline bool in_safe(word address) {
  return process().safe.contains(address) && !is_applications_mapping(address);
}

[[gnu::noinline]] inline bool overlaps_safe(address_range range) {
  return process().safe.overlaps(range) &&
         (!process().safe.contains(range.begin) || !is_applications_mapping(range.begin) ||
          process().safe_mapped->range().overlaps(range));
}

struct level;
struct thread_cache;

// `between` is in the gate, on the way from one library to another, with the pages still locked.
enum class inside : std::uint8_t { no, between, call, library_thread };

// Whose system calls the kernel traps on a thread.
enum class system_call_dispatch : std::uint8_t { off, sealed, applications };

// The state of one thread. Every module uses the first module's variable, by its offset. A library can
// write it, so all that decides what is locked, or where a call goes on, is checked.
struct thread_slot {
  checked<level*> innermost;  // first, for the way back from a library; null until the thread's first call
  bool has_fresh_handler;  // second, for a plain call: a signal handler has begun, and has made no call yet
  bool in_handler;
  bool handler_interrupts_us;  // it could not be postponed
  bool is_stalled;             // it has waited too long to keep its handlers waiting too
  unsigned interruptions;      // counts the handlers that would have ended a system call with EINTR
  checked<thread_cache*> cache;
  bool attached;
  bool dying;                    // after a report, on the way to abort
  checked<void**> fault_escape;  // where to resume if until_fault meets one
  bool in_hook;
  bool has_fibers;  // its calls have been seen out of turn
  bool serves_control;
  system_call_dispatch dispatch;
  bool looks_at_modules;      // so a lookup is compart's own
  checked<unsigned> sharing;  // scopes in which operator new gives SHARED memory
  bool in_allocator;          // a lock of malloc's or ours may be held
  std::uint32_t held_locks;   // a bit for each rank
  unsigned postponements;     // scopes in which the application's signal handlers wait
  word postponed_signals;
  checked<word> stepping_at;  // while `log` mode lets one instruction through
  word mask_before_step;
  // The rest is for the mprotect back end. With keys, the thread's rights say the same.
  checked<inside> library;
  checked<bool> in_page_lock;
  checked<unsigned> holds;  // open safe_access scopes
  unsigned round;
  std::uint64_t retried_after;
};

#ifdef COMPART_DETAIL_PATCH_FILE
// The loader has room for only a few modules with the faster model.
inline constinit thread_local thread_slot own_thread_slot{};
#else
[[gnu::tls_model("initial-exec")]] inline constinit thread_local thread_slot own_thread_slot{};
#endif

inline thread_slot& this_thread() {
  return *reinterpret_cast<thread_slot*>(arch::thread_pointer() + process().anchor.thread_slot);
}

#define COMPART_DETAIL_TEXT(number) COMPART_DETAIL_TEXT_NOW(number)
#define COMPART_DETAIL_TEXT_NOW(number) #number

}  // namespace compart::detail
#pragma GCC visibility pop

// Modules find each other by this note, which holds the distance to compart_module. Symbols would not do:
// hidden visibility and RTLD_LOCAL keep them apart.
// clang-format off
asm(R"(
.ifndef compart_note
.pushsection .note.compart,"aGR",@note,compart_note,comdat
.weak compart_note
.hidden compart_note
.p2align 2
compart_note:
.long 8, 4, )" COMPART_DETAIL_TEXT(COMPART_DETAIL_LAYOUT_VERSION) R"(
.asciz "compart"
.long compart_module - .
.popsection
.endif
)");
// clang-format on
