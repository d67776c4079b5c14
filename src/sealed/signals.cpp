// Every signal passes here first, since it may have found its thread in a compartment.

#include <compart/fault/application_handler.hpp>
#include <compart/fault/event.hpp>

#include "threads.hpp"

namespace compart::detail::remote::sealed {
namespace {

signal_handler runtime_for_faults, runtime_for_others;
unsigned rights_offset;

void pass_on(int signal, siginfo_t* info, void* context) {
  if (signal != SIGSYS)
    return (is_handled_signal(signal) ? runtime_for_faults : runtime_for_others)(signal, info, context);
  open_key();
  pass_to_application(signal, info, context);
}

// The handler may call a library, or never return. It gets a copy of the context, so that it neither follows
// the library's stack nor changes its rights.
void pass_on_from_compartment(crossing_thread& own, int signal, siginfo_t* info, ucontext_t& context) {
  const arch::signal_context interrupted{&context};
  const arch::key_rights rights = interrupted.rights(rights_offset);
  ucontext_t shown{};
  std::memcpy(&shown, &context, offsetof(ucontext_t, uc_sigmask) + sizeof(word));
  if ((interrupted.stack() ^ own.guest_pointer) >> compartment_bits == 0) show_as_outside(shown, own);
  siginfo_t told = *info;
  const word guest_pointer = std::exchange(own.guest_pointer, 0);
  pass_on(signal, &told, &shown);
  if (!is_armed(&own)) {
    try {
      arm_this_thread();
    } catch (const unsupported& error) {
      os::die("a sealed call cannot go on in a forked child: {}.", error.why);
    }
  }
  own.guest_pointer = guest_pointer;
  context.uc_stack = shown.uc_stack;
  interrupted.exchange_signal_mask(arch::signal_context{&shown}.exchange_signal_mask(0));
  interrupted.set_rights(rights_offset, rights);
}

bool is_trapped_system_call(int signal, const siginfo_t& info) {
  constexpr int user_dispatch = 2;  // a SYS_ name that older headers lack
  return signal == SIGSYS && info.si_code == user_dispatch && is_armed(own_crossing);
}

// Only on a kernel that traps all below the window, or for code that has been mapped in it.
void let_application_call(const siginfo_t& info, const arch::signal_context& context) {
  const int number = info.si_syscall;
  if (number == SYS_clone || number == SYS_clone3 || number == SYS_vfork || number == SYS_rt_sigreturn) {
    os::die(
        "the program makes system call {} from its own code at {:#x}, where the sealed back end traps it. "
        "Build "
        "it with PIE, or use Linux 6.17 or the process back end.",
        number, context.instruction());
  }
  redo_system_call(context);
}

// For a thread that is older than the key, and for a signal handler.
bool admit_to_compartment(const fault& event) {
  if (event.signal != SIGSEGV || event.info.si_code != SEGV_PKUERR || !is_sealing_key(event.info.si_pkey))
    return false;
  const key_opened open;
  if (event.in_library()) return false;
  const int key = static_cast<int>(event.info.si_pkey);
  event.context.set_rights(rights_offset, event.context.rights(rights_offset) &
                                              ~(arch::access_disabled(key) | arch::write_disabled(key)));
  return true;
}

}  // namespace

// A handler that was installed behind compart's back, as glibc's for setuid is, starts with the library's
// thread pointer, and the library goes on with the application's. Each faults when it first uses the wrong
// one, and is given its own.
word compart_sealed_on_signal(int signal, siginfo_t* info, void* context, word thread_pointer) {
  const fault event{signal, *info, arch::signal_context{context}};
  crossing_thread* const own = own_crossing;
  const word guest_pointer = own != nullptr ? own->guest_pointer : 0;
  const bool is_library =
      guest_pointer != 0 && (event.context.rights(rights_offset) & arch::access_disabled(0)) != 0;
  const word resumed_pointer = is_library ? guest_pointer : thread_pointer;

  if (is_trapped_system_call(signal, *info)) {
    is_library ? event.context.jump_to(reinterpret_cast<word>(compart_sealed_system_call))
               : let_application_call(*info, event.context);
  } else if (is_library && info->si_code > 0 &&
             (signal == SIGSYS || (fault_mask() >> (signal - 1) & 1) != 0)) {
    if (thread_pointer != guest_pointer && info->si_code == SEGV_PKUERR) return guest_pointer;
    own->fault = {signal, info->si_code, event.address(), event.context.faulting_access(),
                  registers_in(event.context)};
    leave_after_fault(event.context, *own);
    event.context.set_rights(rights_offset, static_cast<arch::key_rights>(own->own_rights));
    return own->own_pointer;
  } else if (admit_to_compartment(event)) {
    return address_of(arch::thread_pointer());
  } else {
    guest_pointer != 0 ? pass_on_from_compartment(*own, signal, info, *event.context.native())
                       : pass_on(signal, info, context);
  }
  return resumed_pointer;
}

void take_signals_first() {
  const key_opened open;
  signal_chain& chain = *process().signals;
  rights_offset = arch::saved_key_rights_offset();
  runtime_for_faults = std::exchange(chain.for_faults, compart_sealed_signal);
  runtime_for_others = std::exchange(chain.for_others, compart_sealed_signal);
  process().threads->traps_system_calls = true;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction present {};
    if (__sigaction(signal, nullptr, &present) != 0) continue;
    const bool is_runtimes =
        present.sa_sigaction == runtime_for_faults || present.sa_sigaction == runtime_for_others;
    if (!is_runtimes && signal != SIGSYS) continue;
    present = stand_in_for(signal, is_runtimes ? application_action(signal) : present);
    __sigaction(signal, &present, nullptr);
  }
}

}  // namespace compart::detail::remote::sealed
