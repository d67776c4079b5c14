#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <utility>

#include <compart/runtime/process.hpp>

// A signal handler may call a wrapped function, so it must not run while its thread holds a lock of ours or
// has a record half changed. Blocking signals would cost two system calls each time, so the thread only
// counts, and a signal that does arrive is queued again (fault/application_handler.hpp).

#pragma GCC visibility push(hidden)
namespace compart::detail {

[[gnu::cold, gnu::noinline]] inline void deliver_postponed_signals() {
  const word signals = std::exchange(this_thread().postponed_signals, 0);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &signals, nullptr, sizeof signals);
}

inline void postpone_handlers() {
  ++this_thread().postponements;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

[[gnu::noinline]] inline void allow_handlers() noexcept {
  thread_slot& thread = this_thread();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const unsigned left = --thread.postponements;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (thread.postponed_signals != 0 && left == 0) [[unlikely]]
    deliver_postponed_signals();
}

// The handler that is to run may be the one that would end the wait.
[[gnu::cold]] inline void run_handlers_despite_stall() {
  this_thread().is_stalled = true;
  deliver_postponed_signals();
  this_thread().is_stalled = false;
}

class handlers_postponed {
 public:
  handlers_postponed() { postpone_handlers(); }
  handlers_postponed(const handlers_postponed&) = delete;
  handlers_postponed& operator=(const handlers_postponed&) = delete;
  ~handlers_postponed() { allow_handlers(); }
};

// Suspends one handlers_postponed, round a wait or the application's own code. A longjmp that skips the
// destructors of both leaves the count right.
class handlers_allowed {
 public:
  handlers_allowed() { allow_handlers(); }
  handlers_allowed(const handlers_allowed&) = delete;
  handlers_allowed& operator=(const handlers_allowed&) = delete;
  ~handlers_allowed() { postpone_handlers(); }
};

}  // namespace compart::detail
#pragma GCC visibility pop
