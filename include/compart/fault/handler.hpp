#pragma once

#include <unistd.h>

#include <csignal>
#include <cstring>

#include <compart/arch/cpu.hpp>
#include <compart/fault/signal_chain.hpp>
#include <compart/fault/violation.hpp>
#include <compart/lock/safe_lock.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

struct fault {
  int signal;
  const siginfo_t& info;
  arch::signal_context context;

  [[nodiscard]] word address() const { return address_of(info.si_addr); }
  [[nodiscard]] arch::key_rights rights() const { return context.rights(process().saved_rights_offset); }
  [[nodiscard]] bool is_memory_access() const {
    return signal == SIGSEGV && info.si_code != SI_KERNEL;  // the kernel gives no address for a wild one
  }
  [[nodiscard]] bool in_library() const {
    return uses_keys() ? locked_by_gate(rights()) : this_thread().library != inside::no;
  }
};

inline bool overflowed_library_stack(word address) {
  const level* innermost = this_thread().innermost;
  return innermost != nullptr && innermost->depth != 0 &&
         address_range{innermost->stack.begin - stack_guard_size, stack_guard_size}.contains(address);
}

[[gnu::cold]] inline void describe_fault(os::line& text, const fault& event) {
  constexpr const char* verbs[] = {"read", "write", "execution"};
  const char* access = verbs[static_cast<int>(event.context.faulting_access())];
  if (!event.is_memory_access()) {
    text.add("crash by SIG{}", sigabbrev_np(event.signal));
  } else if (in_safe(event.address())) {
    text.add("{} of SAFE at {:#x}", access, event.address());
    describe_safe_address(text, event.address());
  } else if (overflowed_library_stack(event.address())) {
    text.add("stack overflow at {:#x}", event.address());
  } else if (event.info.si_code == SEGV_MAPERR) {
    text.add("crash on {} of unmapped memory at {:#x}", access, event.address());
  } else {
    text.add("crash on {} of a guard page or protected memory at {:#x}", access, event.address());
  }
}

// Lets application code at SAFE. False if the lock did not cause the fault.
inline bool admit_application(const fault& event) {
  if (!event.is_memory_access()) return false;
  if (uses_keys()) {
    // Signal handlers, and threads older than the key, start with it denied.
    if (event.info.si_code != SEGV_PKUERR || static_cast<int>(event.info.si_pkey) != process().key) {
      return false;
    }
    event.context.set_rights(process().saved_rights_offset, event.rights() & ~process().anchor.key_bits);
    return true;
  }
  return event.context.faulting_access() != arch::memory_access::execute && in_safe(event.address()) &&
         process().pages->wait_after_fault(event.address());
}

inline void on_fault(int signal, siginfo_t* info, void* context) {
  open_key();
  if (this_thread().dying) {
    // Either the backtrace faulted, or we are PID 1, where SIGABRT does nothing and abort() ends in a fault.
    const struct sigaction by_default {};
    __sigaction(SIGABRT, &by_default, nullptr);
    (void)raise(SIGABRT);
    _exit(128 + SIGABRT);
  }
  const fault event{signal, *info, arch::signal_context{context}};
  if (info->si_code > 0) {
    const os::errno_keeper keeper;
    if (event.in_library()) {
      unlock();
      os::line what;
      describe_fault(what, event);
      report_violation(current_site(), what.c_str(), event.context.native());
    }
    if (admit_application(event)) return;
  }
  pass_to_application(signal, info, context);
}

[[gnu::cold]] inline void install_fault_handler() {
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
  for (const int signal : fault_signals) __sigaction(signal, &action, &chain_entry(signal)->actions[0]);
  unblock_faults();
}

}  // namespace compart::detail
#pragma GCC visibility pop
