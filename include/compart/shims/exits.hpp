#pragma once

#include <sys/syscall.h>

#include <compart/shims/interpose.hpp>
#include <compart/table/registry.hpp>

// The ways of ending that run no exit handler. Most forked workers take one, and their parent must not
// mistake it for a death.

#pragma GCC visibility push(hidden)
namespace compart::detail {

// It is looked up at the start, since a signal handler or a child of vfork may be the caller.
inline constinit checked<void*> next_immediate_exit;

extern "C" {

[[gnu::used, gnu::cold, gnu::noinline, noreturn]] inline void compart_posix_exit(int status) {
  if (compart_module.started) {
    const key_opened open;
    if (auto* const note = process().libraries->note_exit.load()) note(status == 0);
  }
  if (void* const next = next_immediate_exit) reinterpret_cast<void (*)(int)>(next)(status);
  while (true) arch::system_call(SYS_exit_group, static_cast<word>(status), 0, 0);
}

[[gnu::used, gnu::cold, noreturn]] inline void compart_c_exit(int status) noexcept {
  compart_posix_exit(status);
}
}

}  // namespace compart::detail
#pragma GCC visibility pop
