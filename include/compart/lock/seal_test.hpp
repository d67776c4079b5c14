#pragma once

#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <climits>
#include <compart/os/rseq.hpp>
#include <compart/runtime/signal_stacks.hpp>

// Whether this CPU and kernel have what the sealed back end needs, apart from a key.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constexpr int set_system_call_dispatch = 59;  // a PR_ name that older headers lack

// In a child process, since a kernel that cannot deliver the signal kills it. It touches no memory while key
// 0 is denied.
[[noreturn, gnu::cold]] inline void try_signal_while_sealed(address_range stack, int without_dispatch) {
  syscall(SYS_prctl, PR_SET_DUMPABLE, 0L, 0L, 0L, 0L);
  if (syscall(SYS_prctl, set_system_call_dispatch, 1L, 0L, LONG_MAX, 0L) != 0)
    syscall(SYS_exit_group, without_dispatch);
  const stack_t alternate{stack.data(), 0, stack.size};
  syscall(SYS_sigaltstack, &alternate, nullptr);
  struct sigaction action {};
  action.sa_handler = [](int) { syscall(SYS_exit_group, 0); };
  action.sa_flags = SA_ONSTACK;
  __sigaction(SIGILL, &action, nullptr);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &action.sa_mask, nullptr, sizeof(word));
  os::leave_restartable_sequences();
  arch::trap_with_rights(arch::read_key_rights() | arch::access_disabled(0));
}

[[gnu::cold]] inline bool sealing_works(os::line& reason) {
  constexpr int without_dispatch = 3;
  if (!arch::can_switch_thread_pointer(getauxval(AT_HWCAP2))) {
    reason.add(
        "this CPU or kernel does not let a program switch its thread pointer (no fsgsbase in /proc/cpuinfo)");
    return false;
  }
  const address_range stack = os::map_guarded(std::size_t{64} << 10);
  // With no signal at its end, and no handlers of pthread_atfork, so the program never knows of it.
  const auto child = static_cast<pid_t>(syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L));
  if (child == 0) try_signal_while_sealed(stack, without_dispatch);
  int status = -1;
  while (child > 0 && syscall(SYS_wait4, child, &status, __WCLONE, nullptr) < 0 && errno == EINTR) {
  }
  if (status == -1) {
    reason.add("the self-test of sealing could not start a process ({})", os::error_name(errno));
  } else if (WIFEXITED(status) && status != 0) {
    reason.add("this kernel has no Syscall User Dispatch (Linux 5.11), or a seccomp profile denies prctl");
  } else if (status != 0) {
    reason.add("this kernel cannot deliver a signal while key 0 is denied (Linux 6.12 can)");
  }
  os::unmap_guarded(stack);
  return status == 0;
}

}  // namespace compart::detail
#pragma GCC visibility pop
