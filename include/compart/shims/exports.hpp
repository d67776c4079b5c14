#pragma once

#include <compart/shims/confinement.hpp>
#include <compart/shims/exits.hpp>
#include <compart/shims/older_signals.hpp>
#include <compart/shims/signals.hpp>
#include <compart/shims/timers.hpp>

// ThreadSanitizer calls sigaltstack before it can run instrumented code, and sets the status in its _exit.
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define COMPART_DETAIL_HAS_TSAN
#endif
#endif
#if defined(__SANITIZE_THREAD__) || defined(COMPART_DETAIL_HAS_TSAN)
#define COMPART_DETAIL_UNLESS_TSAN(...)
#else
#define COMPART_DETAIL_UNLESS_TSAN(...) __VA_ARGS__
#endif

// Every function of the C library that the application gets from us.
// clang-format off
#define COMPART_DETAIL_SHIMS(shim)                                   \
  shim(sigaction, compart_sigaction)                                 \
  COMPART_DETAIL_UNLESS_TSAN(shim(sigaltstack, compart_sigaltstack)) \
  shim(sigprocmask, compart_sigprocmask)                             \
  shim(pthread_sigmask, compart_pthread_sigmask)                     \
  shim(pthread_attr_setsigmask_np, compart_set_attribute_mask)       \
  shim(signal, compart_signal)                                       \
  shim(bsd_signal, compart_signal)                                   \
  shim(ssignal, compart_signal)                                      \
  shim(sysv_signal, compart_sysv_signal)                             \
  shim(__sysv_signal, compart_sysv_signal)                           \
  shim(siginterrupt, compart_siginterrupt)                           \
  shim(sigignore, compart_sigignore)                                 \
  shim(sigset, compart_sigset)                                       \
  shim(sighold, compart_sighold)                                     \
  shim(sigblock, compart_sigblock)                                   \
  shim(sigsetmask, compart_sigsetmask)                               \
  shim(timer_create, compart_timer_create)                           \
  COMPART_DETAIL_UNLESS_TSAN(shim(_exit, compart_posix_exit))        \
  COMPART_DETAIL_UNLESS_TSAN(shim(_Exit, compart_c_exit))            \
  shim(chroot, compart_chroot)                                       \
  shim(unshare, compart_unshare)                                     \
  shim(setns, compart_setns)                                         \
  shim(prctl, compart_prctl)                                         \
  shim(mlockall, compart_mlockall)
// clang-format on

// glibc exports it, but declares it only for old standards.
extern "C" decltype(signal) bsd_signal;

#pragma GCC visibility push(hidden)
namespace compart::detail {

// The definitions of a plug-in come too late for the modules that are loaded already.
[[gnu::cold]] inline void rebind_shims() {
#define COMPART_DETAIL_SUBSTITUTE(name, definition) {#name, definition},
  os::for_each_module([](const os::elf_module& module) {
    os::dynamic_symbols{module}.rebind({COMPART_DETAIL_SHIMS(COMPART_DETAIL_SUBSTITUTE)});
  });
}

}  // namespace compart::detail
#pragma GCC visibility pop

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmissing-attributes"  // the definitions are cold, and their callers are not
#endif
COMPART_DETAIL_SHIMS(COMPART_DETAIL_INTERPOSE)
#pragma GCC diagnostic pop
