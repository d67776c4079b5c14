#pragma once

#include <atomic>

#include <compart/lock/key_lock.hpp>
#include <compart/lock/page_lock.hpp>
#include <compart/state/process.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline bool uses_page_lock() { return process().locks_pages; }

// Whether the code that called us is a library's.
inline bool inside_library() {
  const inside mark = this_thread().library;
  return uses_keys() ? locked_by_gate(arch::read_key_rights()) || mark == inside::call : mark != inside::no;
}

// A call gives up its thread's holds meanwhile, or it would wait for itself.
inline void lock_pages_for_call() {
  thread_slot& thread = this_thread();
  if (thread.holds != 0) process().pages->leave(page_lock::users);
  process().pages->enter(page_lock::callers);
  thread.library = inside::call;
}

inline void unlock_pages_after_call() {
  thread_slot& thread = this_thread();
  thread.library = inside::no;
  process().pages->leave(page_lock::callers);
  if (thread.holds != 0) process().pages->enter(page_lock::users);
}

// Gives this thread the application's rights, whatever it had. Returns what relock needs.
inline inside unlock() {
  open_key();
  const inside was = this_thread().library;
  if (was == inside::call) unlock_pages_after_call();
  this_thread().library = inside::no;
  return was;
}

inline void relock(inside was) {
  if (was == inside::call) lock_pages_for_call();
  this_thread().library = was;
  if (uses_keys()) close_key();
}

inline void hold_safe_open() {
  if (!uses_page_lock()) return;
  thread_slot& thread = this_thread();
  if (thread.holds == 0 && thread.library != inside::call) process().pages->enter(page_lock::users);
  ++thread.holds;
}

inline void release_safe() {
  if (!uses_page_lock()) return;
  thread_slot& thread = this_thread();
  if (--thread.holds == 0 && thread.library != inside::call) process().pages->leave(page_lock::users);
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
