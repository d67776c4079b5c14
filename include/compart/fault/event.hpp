#pragma once

#include <compart/arch/cpu.hpp>
#include <compart/fault/violation.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A signal as the handler receives it.
struct fault {
  int signal;
  const siginfo_t& info;
  arch::signal_context context;

  [[nodiscard]] word address() const { return address_of(info.si_addr); }
  [[nodiscard]] arch::key_rights rights() const { return context.rights(process().saved_rights_offset); }

  // For the interrupted code, once the handler returns.
  void set_key_bits(arch::key_rights bits) const {
    if (!uses_keys()) return;
    context.set_rights(process().saved_rights_offset, (rights() & ~process().anchor.key_bits) | bits);
  }

  // Whether the thread brought it on itself.
  [[nodiscard]] bool is_own_doing() const {
    return info.si_code > 0 || (signal == SIGABRT && info.si_code == SI_TKILL && info.si_pid == getpid());
  }

  [[nodiscard]] bool is_memory_access() const {
    return signal == SIGSEGV && info.si_code != SI_KERNEL;  // the kernel gives no address for a wild one
  }

  [[nodiscard]] bool is_safe_access() const {
    return is_memory_access() && in_safe(address()) &&
           context.faulting_access() != arch::memory_access::execute;
  }

  [[nodiscard]] bool in_library() const {
    const thread_slot& thread = this_thread();
    if (thread.in_page_lock) return false;
    if (thread.library == inside::call || thread.stepping_at != 0) return true;
    return uses_keys() ? locked_by_gate(rights()) : thread.library >= inside::call;
  }
};

inline bool overflowed_library_stack(const fault& event) {
  const level* innermost = this_thread().innermost;
  return innermost != nullptr && innermost->depth != 0 && overflows(innermost->stack, event.address()) &&
         event.context.faulting_access() != arch::memory_access::execute;
}

[[gnu::cold]] inline incident incident_of(const fault& event, const level* culprit) {
  constexpr const char* verbs[] = {"read", "write", "execution"};
  const char* access = verbs[static_cast<int>(event.context.faulting_access())];
  incident found{site_of(culprit), violation_kind::crash, event.is_memory_access() ? event.address() : 0, {}};
  if (event.signal == SIGABRT) {
    found.kind = violation_kind::abort;
    found.what.add("it called abort");
  } else if (!event.is_memory_access()) {
    found.what.add("crash by SIG{}", sigabbrev_np(event.signal));
  } else if (in_safe(found.address)) {
    found.kind = violation_kind::safe_access;
    found.what.add("{} of SAFE at {:#x}", access, found.address);
  } else if (overflowed_library_stack(event)) {
    found.kind = violation_kind::stack_overflow;
    found.what.add("stack overflow at {:#x}", found.address);
  } else if (event.info.si_code == SEGV_MAPERR) {
    found.what.add("crash on {} of unmapped memory at {:#x}", access, found.address);
  } else {
    found.what.add("crash on {} of a guard page or protected memory at {:#x}", access, found.address);
    if (culprit != nullptr && culprit->loans != nullptr) culprit->loans->explain(found.address, found.what);
  }
  return found;
}

}  // namespace compart::detail
#pragma GCC visibility pop
