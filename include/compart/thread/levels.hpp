#pragma once

#include <pthread.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>

#include <compart/arch/cpu.hpp>
#include <compart/os/memory.hpp>
#include <compart/os/sync.hpp>
#include <compart/state/private_memory.hpp>
#include <compart/state/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct call_site {
  const char* library;
  const char* function;
};

class ledger;

// One depth of wrapped calls on one thread. Each has its own stack, so a call made from a callback or a
// signal handler need not know how much of the last one is in use. A thread's outermost level stands for
// the thread itself, and has none.
struct level {
  arch::stack_link stacks;  // first, for the way back from a library
  std::atomic<level*> inner;
  level* outer;
  std::atomic<const call_site*> site;
  std::atomic<const void*> pinned;  // the table slot in use, which a writer must not free
  unsigned depth;
  address_range stack;
  ledger* loans;
  void (*destroy_loans)(ledger*);
};

struct thread_record {
  level outermost;
  address_range signal_stack;
  thread_record* previous;
  thread_record* next;
};

struct thread_list {
  os::mutex mutex;
  thread_record* first;
};

inline constexpr unsigned deepest_level = 200;
inline constexpr std::size_t library_stack_size = std::size_t{8} << 20;
// Wide, so that a large frame cannot step over it.
inline constexpr std::size_t stack_guard_size = std::size_t{256} << 10;
inline constexpr std::size_t signal_stack_size = std::size_t{256} << 10;
// The top of a library's stack holds the arguments of its call.
inline constexpr std::size_t argument_area_size = 256;

inline constexpr int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};

// A thread that faults with the signal blocked dies, whatever the handler.
inline void unblock_faults() {
  word faults = 0;
  for (const int signal : fault_signals) faults |= word{1} << (signal - 1);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &faults, nullptr, sizeof faults);
}

// Arranges for the thread's records to be released when it ends.
inline void attach_thread() {
  if (this_thread().attached) return;
  this_thread().attached = true;
  pthread_setspecific(process().thread_exit, &this_thread());
  if (process().kind != backend::none) unblock_faults();
}

// So that the overflow of a library's stack can be reported.
inline address_range ensure_signal_stack() {
  stack_t present{};
  sigaltstack(nullptr, &present);
  if ((present.ss_flags & SS_DISABLE) == 0) return {};
  const address_range pages = os::map_guarded(signal_stack_size);
  const stack_t ours{.ss_sp = pages.data(), .ss_flags = 0, .ss_size = pages.size};
  sigaltstack(&ours, nullptr);
  return pages;
}

[[gnu::cold, gnu::noinline]] inline level& make_outermost_level() {
  const os::errno_keeper keeper;
  attach_thread();
  auto* record = make_private<thread_record>();
  record->signal_stack = ensure_signal_stack();
  thread_list& threads = *process().threads;
  const os::locked lock{threads.mutex};
  record->next = threads.first;
  if (threads.first != nullptr) threads.first->previous = record;
  threads.first = record;
  return *(this_thread().innermost = &record->outermost);
}

[[gnu::cold, gnu::noinline]] inline level& make_inner_level(level& outer, const call_site& site) {
  if (outer.depth == deepest_level) {
    os::die("wrapped calls are nested {} deep at {}:{}. A replacement must call next, not its own function.",
            deepest_level, site.library, site.function);
  }
  const os::errno_keeper keeper;
  auto* inner = make_private<level>();
  inner->outer = &outer;
  inner->depth = outer.depth + 1;
  inner->stack = os::map_guarded(library_stack_size, stack_guard_size);
  os::advise(inner->stack, MADV_NOHUGEPAGE);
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

// Null if the thread has made no call.
inline thread_record* record_of_this_thread() {
  level* outermost = this_thread().innermost;
  while (outermost != nullptr && outermost->outer != nullptr) outermost = outermost->outer;
  return reinterpret_cast<thread_record*>(outermost);
}

[[gnu::cold]] inline void release_levels() {
  thread_record* record = record_of_this_thread();
  if (record == nullptr) return;
  this_thread().innermost = nullptr;
  {
    const os::locked lock{process().threads->mutex};
    (record->previous != nullptr ? record->previous->next : process().threads->first) = record->next;
    if (record->next != nullptr) record->next->previous = record->previous;
  }
  for (level* next = &record->outermost; next != nullptr;) {
    level* each = next;
    next = each->inner;
    if (each->loans != nullptr) each->destroy_loans(each->loans);
    if (each->depth == 0) continue;
    os::unmap_guarded(each->stack, stack_guard_size);
    destroy_private(each);
  }
  if (record->signal_stack.size != 0) {
    const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    sigaltstack(&none, nullptr);
    os::unmap_guarded(record->signal_stack);
  }
  destroy_private(record);
}

// In the child of a fork, with the list's mutex held.
inline void forget_other_threads() {
  thread_record* own = record_of_this_thread();
  process().threads->first = own;
  if (own != nullptr) own->previous = own->next = nullptr;
}

}  // namespace compart::detail
#pragma GCC visibility pop
