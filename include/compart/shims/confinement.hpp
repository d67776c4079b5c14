#pragma once

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdarg>

#include <compart/backend/remote.hpp>
#include <compart/lock/seal_test.hpp>
#include <compart/shims/interpose.hpp>
#include <compart/table/registry.hpp>

// The ways in which a program narrows what it, and so compart, can do from then on.

#pragma GCC visibility push(hidden)
namespace compart::detail {

inline constinit checked<void*> next_chroot, next_mlockall, next_unshare, next_setns, next_prctl;

inline bool is_own_process() {
  return compart_module.started && !(handles_faults() && borrows_parents_memory());
}

[[gnu::cold, gnu::noinline]] inline void start_helpers_beforehand() {
  if (!is_own_process()) return;
  const key_opened open;
  if (const remote_services* services = process().libraries->remote) services->start_helpers();
}

// Only compart run's library has it.
[[gnu::weak]] void keep_late_files_open();

// After Landlock or a seccomp filter, the program may not be able to start a helper or to open a file.
[[gnu::cold, gnu::noinline]] inline void prepare_for_sandbox() {
  start_helpers_beforehand();
  if (&keep_late_files_open != nullptr && is_own_process()) keep_late_files_open();
}

// For what the kernel or the C library allows only to a process with one thread, or with threads that are all
// alike.
class control_paused {
 public:
  [[gnu::cold, gnu::noinline]] explicit control_paused(pause_reason why) : why_{why} {
    if (!is_own_process() || this_thread().serves_control) return;
    const key_opened open;
    auto* const pause = process().libraries->pause_control.load();
    is_paused_ = pause != nullptr && pause(why);
  }
  control_paused(const control_paused&) = delete;
  control_paused& operator=(const control_paused&) = delete;
  ~control_paused() {
    if (!is_paused_) return;
    const os::errno_keeper keeper;
    const key_opened open;
    process().libraries->resume_control(why_);
  }

 private:
  pause_reason why_;
  bool is_paused_ = false;
};

// `kinds` are CLONE_ flags, and zero stands for any.
template <class Change>
[[gnu::cold, gnu::noinline]] int change_namespaces(int kinds, Change change) {
  // A helper would otherwise be the first process of the new PID namespace, in place of the program's child.
  if (kinds == 0 || (kinds & CLONE_NEWPID) != 0) start_helpers_beforehand();
  if (const int result = change(); result == 0 || errno != EINVAL) return result;
  const control_paused alone{pause_reason::change_of_namespace};
  return change();
}

extern "C" {

// No helper can be started from the new root, and a descriptor for the old one would be a way out of it.
[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_chroot(const char* folder) noexcept {
  start_helpers_beforehand();
  return next_definition<decltype(compart_chroot)>(next_chroot, "chroot")(folder);
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_unshare(int kinds) noexcept {
  return change_namespaces(
      kinds, [&] { return next_definition<decltype(compart_unshare)>(next_unshare, "unshare")(kinds); });
}

[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_setns(int file, int kinds) noexcept {
  return change_namespaces(
      kinds, [&] { return next_definition<decltype(compart_setns)>(next_setns, "setns")(file, kinds); });
}

// A thread has one setting of Syscall User Dispatch, which the kernel does not tell, and the sealed back end
// needs.
[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_prctl(int option, ...) noexcept {
  std::va_list list;
  va_start(list, option);
  word more[4];
  for (word& each : more) each = va_arg(list, word);
  va_end(list);
  // Both kinds of sandbox need this first, and Landlock's own calls pass no function.
  if (option == PR_SET_NO_NEW_PRIVS) prepare_for_sandbox();
  const int result = next_definition<decltype(compart_prctl)>(next_prctl, "prctl")(option, more[0], more[1],
                                                                                   more[2], more[3]);
  if (option == set_system_call_dispatch && result == 0 && compart_module.started)
    this_thread().dispatch = more[0] != 0 ? system_call_dispatch::applications : system_call_dispatch::off;
  return result;
}

// The kernel weighs all that is mapped against the limit, whoever mapped it.
[[gnu::used, gnu::cold, gnu::noinline]] inline int compart_mlockall(int flags) noexcept {
  const int result = next_definition<decltype(compart_mlockall)>(next_mlockall, "mlockall")(flags);
  const bool is_tight = (flags & MCL_CURRENT) != 0 && (flags & MCL_FUTURE) != 0 && geteuid() != 0 &&
                        os::limit_on(RLIMIT_MEMLOCK).rlim_cur < rlim_t{32} << 20;
  if (compart_module.started && (result != 0 ? errno == ENOMEM : is_tight)) {
    os::say(
        "{}, and compart's own code and records count against RLIMIT_MEMLOCK too. Raise that limit (ulimit "
        "-l), "
        "or give the program CAP_IPC_LOCK.",
        result != 0 ? "mlockall failed" : "mlockall leaves the program little room to allocate");
  }
  return result;
}
}

}  // namespace compart::detail
#pragma GCC visibility pop
