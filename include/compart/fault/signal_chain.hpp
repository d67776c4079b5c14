#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>

#include <compart/lock/key_lock.hpp>
#include <compart/os/dynamic_symbols.hpp>
#include <compart/thread/levels.hpp>

// compart needs to see faults first: it grants keys and makes threads wait there. So it defines sigaction
// and its kin. The application's handlers, set before or after ours, are kept here and get every fault that
// is not ours, and the fault signals are never blocked.

// glibc's other name for sigaction, which reaches the kernel whoever defines the first.
extern "C" int __sigaction(int, const struct sigaction*, struct sigaction*) noexcept;  // NOLINT

#pragma GCC visibility push(hidden)
namespace compart::detail {

// SIGABRT is how a library gives up. It may be blocked, since abort() unblocks it.
inline constexpr int handled_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};

struct signal_chain {
  // Two copies, so that a handler can read one while the other is being written.
  struct entry {
    struct sigaction actions[2];
    std::atomic<unsigned> current;
  };
  entry entries[std::size(handled_signals)];
};

inline bool handles_faults() { return compart_module.started && process().signals != nullptr; }

inline signal_chain::entry* chain_entry(int signal) {
  const int* found = std::find(std::begin(handled_signals), std::end(handled_signals), signal);
  return found == std::end(handled_signals) ? nullptr : &process().signals->entries[found - handled_signals];
}

inline struct sigaction application_action(const signal_chain::entry& entry) {
  const key_opened open;
  return entry.actions[entry.current % 2];
}

inline void set_application_action(signal_chain::entry& entry, const struct sigaction& action) {
  const key_opened open;
  const unsigned next = entry.current + 1;
  entry.actions[next % 2] = action;
  entry.current = next;
}

// Does what the kernel would have done without us.
[[gnu::cold]] inline void pass_to_application(int signal, siginfo_t* info, void* context) {
  signal_chain::entry& entry = *chain_entry(signal);
  struct sigaction action = application_action(entry);
  const bool sent = info->si_code <= 0;
  const struct sigaction by_default {};
  if (action.sa_handler == SIG_IGN && sent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    // A fault comes again when we return, so the core dump shows it.
    __sigaction(signal, &by_default, nullptr);
    if (sent || signal == SIGTRAP) (void)raise(signal);
    return;
  }
  if ((static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0) set_application_action(entry, by_default);
  if ((action.sa_flags & SA_NODEFER) == 0) sigaddset(&action.sa_mask, signal);
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &action.sa_mask, nullptr, sizeof(word));
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(signal, info, context);
  } else {
    action.sa_handler(signal);
  }
}

template <class Function>
Function* next_definition(std::atomic<void*>& known, const char* name) {
  if (known.load() == nullptr) known = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<Function*>(known.load());
}

inline constinit std::atomic<void*> next_sigaction, next_sigmask;

inline void remove_faults(sigset_t& signals) {
  for (const int signal : fault_signals) sigdelset(&signals, signal);
}

extern "C" {

[[gnu::used]] inline int compart_sigaction(int signal, const struct sigaction* action,
                                           struct sigaction* previous) noexcept {
  auto* next = next_definition<decltype(compart_sigaction)>(next_sigaction, "sigaction");
  if (!handles_faults()) return next(signal, action, previous);
  struct sigaction wanted {};
  if (action != nullptr) wanted = *action;
  if (signal_chain::entry* entry = chain_entry(signal)) {
    if (previous != nullptr) *previous = application_action(*entry);
    if (action != nullptr) set_application_action(*entry, wanted);
    return 0;
  }
  remove_faults(wanted.sa_mask);
  return next(signal, action != nullptr ? &wanted : nullptr, previous);
}

[[gnu::used]] inline sighandler_t compart_signal(int signal, sighandler_t handler) noexcept {
  struct sigaction action {
  }, previous{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  return compart_sigaction(signal, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

[[gnu::used]] inline int compart_pthread_sigmask(int how, const sigset_t* signals,
                                                 sigset_t* previous) noexcept {
  auto* next = next_definition<decltype(compart_pthread_sigmask)>(next_sigmask, "pthread_sigmask");
  if (!handles_faults() || signals == nullptr || how == SIG_UNBLOCK) return next(how, signals, previous);
  sigset_t wanted = *signals;
  remove_faults(wanted);
  return next(how, &wanted, previous);
}

[[gnu::used]] inline int compart_sigprocmask(int how, const sigset_t* signals, sigset_t* previous) noexcept {
  const int error = compart_pthread_sigmask(how, signals, previous);
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}
}

// dlsym may not be called from a signal handler, and these functions may.
[[gnu::cold]] inline void resolve_signal_functions() {
  compart_sigaction(SIGINT, nullptr, nullptr);
  compart_pthread_sigmask(SIG_BLOCK, nullptr, nullptr);
}

// The definitions of a plug-in come too late for the modules that are loaded already.
[[gnu::cold]] inline void rebind_signal_functions() {
  os::for_each_module([](const os::elf_module& module) {
    os::dynamic_symbols{module}.rebind({{"sigaction", compart_sigaction},
                                        {"signal", compart_signal},
                                        {"pthread_sigmask", compart_pthread_sigmask},
                                        {"sigprocmask", compart_sigprocmask}});
  });
}

}  // namespace compart::detail
#pragma GCC visibility pop

// clang links AddressSanitizer into the executable, where its weak definitions would come before ours.
#if defined(__clang__) && defined(__has_feature)
#if __has_feature(address_sanitizer)
#define COMPART_DETAIL_INTERPOSE(name) COMPART_DETAIL_STRONG_ALIAS(name, compart_##name)
#endif
#endif
#ifndef COMPART_DETAIL_INTERPOSE
#define COMPART_DETAIL_INTERPOSE(name) COMPART_DETAIL_EXPORT(name, compart_##name)
#endif

COMPART_DETAIL_INTERPOSE(sigaction);
COMPART_DETAIL_INTERPOSE(signal);
COMPART_DETAIL_INTERPOSE(pthread_sigmask);
COMPART_DETAIL_INTERPOSE(sigprocmask);
