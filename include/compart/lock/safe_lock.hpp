#pragma once

#include <atomic>

#include <compart/lock/page_lock.hpp>
#include <compart/runtime/key.hpp>
#include <compart/runtime/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline bool uses_page_lock() { return process().locks_pages; }

// Whether the code that called us is a library's.
inline bool inside_library() {
  const inside mark = this_thread().library;
  return uses_keys() ? locked_by_gate(arch::read_key_rights()) || mark == inside::call : mark >= inside::call;
}

// In one step, since a signal handler may get there first.
inline bool change_from_between(inside wanted) {
  return this_thread().library == inside::between && this_thread().library.replace(inside::between, wanted);
}

// A call gives up its thread's holds meanwhile, or it would wait for itself.
[[gnu::noinline]] inline void lock_pages_for_call() {
  const handlers_postponed whole;
  if (change_from_between(inside::call)) return;
  thread_slot& thread = this_thread();
  if (thread.holds != 0) process().pages->leave(page_lock::users);
  process().pages->enter(page_lock::callers);
  thread.library = inside::call;
}

[[gnu::noinline]] inline void unlock_pages_after_call() {
  const handlers_postponed whole;
  thread_slot& thread = this_thread();
  thread.library = inside::no;
  process().pages->leave(page_lock::callers);
  if (thread.holds != 0) process().pages->enter(page_lock::users);
}

[[gnu::noinline]] inline bool end_between() {
  const handlers_postponed whole;
  if (!change_from_between(inside::no)) return false;
  unlock_pages_after_call();
  return true;
}

// For whatever a call between libraries does that may need SAFE. False if the pages were not being kept
// locked.
inline bool open_pages_between() { return this_thread().library == inside::between && end_between(); }

// Gives this thread the application's rights, whatever it had. Returns what relock needs.
inline inside unlock() {
  open_key();
  open_pages_between();
  const inside was = this_thread().library;
  if (was == inside::call) unlock_pages_after_call();
  this_thread().library = inside::no;
  return was;
}

inline void relock_key() {
  if (uses_keys()) close_key();
}

inline void relock(inside was) {
  if (was == inside::call) lock_pages_for_call();
  this_thread().library = was;
  relock_key();
}

[[gnu::noinline]] inline void hold_safe_open() {
  if (!uses_page_lock()) return;
  const handlers_postponed whole;
  open_pages_between();
  thread_slot& thread = this_thread();
  if (thread.holds == 0 && thread.library != inside::call) process().pages->enter(page_lock::users);
  thread.holds = thread.holds + 1;
}

[[gnu::noinline]] inline void release_safe() {
  if (!uses_page_lock()) return;
  const handlers_postponed whole;
  open_pages_between();
  thread_slot& thread = this_thread();
  thread.holds = thread.holds - 1;
  if (thread.holds == 0 && thread.library != inside::call) process().pages->leave(page_lock::users);
}

// Keeps SAFE open for this thread, system calls included.
class safe_hold {
 public:
  safe_hold() { hold_safe_open(); }
  safe_hold(const safe_hold&) = delete;
  safe_hold& operator=(const safe_hold&) = delete;
  ~safe_hold() { release_safe(); }

 private:
  key_opened key_;
};

}  // namespace compart::detail
#pragma GCC visibility pop
