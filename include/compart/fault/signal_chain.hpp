#pragma once

#include <algorithm>
#include <atomic>
#include <csignal>

#include <compart/lock/fork.hpp>
#include <compart/runtime/key.hpp>
#include <compart/runtime/levels.hpp>

// compart needs to see faults first, since it grants keys and makes threads wait there, and every other
// signal too, since it may have to wait. The application's handlers, set before or after ours, are kept here.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// SIGABRT is how a library gives up. It may be blocked, since abort() unblocks it.
inline constexpr int handled_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};

inline bool is_handled_signal(int signal) {
  return std::find(std::begin(handled_signals), std::end(handled_signals), signal) !=
             std::end(handled_signals) ||
         (signal == SIGSYS && traps_system_calls());
}

using signal_handler = void (*)(int, siginfo_t*, void*);

struct signal_chain {
  // Two copies, so that a handler can read one while the other is being written.
  struct entry {
    struct sigaction actions[2];
    std::atomic<unsigned> current;
  };

  signal_handler for_faults, for_others;  // what the kernel has in place of the application's handlers
  std::atomic<pid_t>* owner;              // in a page that every fork wipes
  entry entries[NSIG];
  std::atomic<void (*)(sigval)> timer_functions[64];
};

inline bool handles_faults() { return compart_module.started && process().signals != nullptr; }

// A child of vfork has handlers of its own, but its parent's memory.
[[gnu::cold, gnu::noinline]] inline bool borrows_parents_memory() {
  const key_opened open;
  const pid_t self = getpid();
  pid_t owner = 0;
  return !process().signals->owner->compare_exchange_strong(owner, self) && owner != self;
}

[[gnu::cold, gnu::noinline]] inline struct sigaction application_action(int signal) {
  const key_opened open;
  const signal_chain::entry& entry = process().signals->entries[signal];
  return entry.actions[entry.current % 2];
}

[[gnu::cold, gnu::noinline]] inline void set_application_action(int signal, const struct sigaction& action) {
  const key_opened open;
  signal_chain::entry& entry = process().signals->entries[signal];
  const unsigned next = entry.current + 1;
  entry.actions[next % 2] = action;
  entry.current = next;
}

inline bool has_handler(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

[[gnu::cold, gnu::noinline]] inline bool is_ours(const struct sigaction& action) {
  const key_opened open;
  return action.sa_sigaction == process().signals->for_faults ||
         action.sa_sigaction == process().signals->for_others;
}

[[gnu::cold, gnu::noinline]] inline void remove_faults(sigset_t& signals) {
  for (const int signal : fault_signals) sigdelset(&signals, signal);
  if (traps_system_calls()) sigdelset(&signals, SIGSYS);
}

// Records the application's action, and returns the one for the kernel.
[[gnu::cold, gnu::noinline]] inline struct sigaction stand_in_for(int signal,
                                                                  const struct sigaction& wanted) {
  const key_opened open;
  struct sigaction given = wanted;
  remove_faults(given.sa_mask);
  if (is_handled_signal(signal)) {
    given = {};
    given.sa_sigaction = process().signals->for_faults;
    given.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    given.sa_flags |= has_handler(wanted) ? wanted.sa_flags & SA_RESTART : SA_RESTART;
  } else if (has_handler(wanted) && !os::has_thread_sanitizer()) {  // that postpones handlers by itself
    given.sa_sigaction = process().signals->for_others;
    // A signal that is postponed comes twice, so the handler is reset only when it runs.
    given.sa_flags = (wanted.sa_flags | SA_SIGINFO) & static_cast<int>(~SA_RESETHAND);
  } else {
    return given;
  }
  set_application_action(signal, wanted);
  return given;
}

// For a handler that was set before our start, or round our sigaction, as a sanitizer's runtime sets its own.
[[gnu::cold]] inline void stand_before_handler(int signal) {
  struct sigaction present {};
  if (__sigaction(signal, nullptr, &present) != 0 || is_ours(present) ||
      !(has_handler(present) || is_handled_signal(signal)))
    return;
  present = stand_in_for(signal, present);
  __sigaction(signal, &present, nullptr);
}

[[gnu::cold]] inline void take_over_signals(signal_handler for_faults, signal_handler for_others) {
  signal_chain& chain = *process().signals;
  chain.for_faults = for_faults;
  chain.for_others = for_others;
  const address_range page = map_private(sizeof *chain.owner);
  os::advise(page, MADV_WIPEONFORK);
  chain.owner = new (page.data()) std::atomic<pid_t>{getpid()};
  process().forks->add({lock_rank::fork, [] {}, [] {}, [] { *process().signals->owner = getpid(); }});
  for (int signal = 1; signal < NSIG; ++signal) stand_before_handler(signal);
  unblock_faults();
}

}  // namespace compart::detail
#pragma GCC visibility pop
